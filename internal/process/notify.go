package process

import (
	"fmt"
	"os"

	"github.com/coreos/go-systemd/v22/daemon"
)

// These do nothing outside a systemd unit of Type=notify, which notices a failure by its timeout.

// notifyReady names the main process too, since a daemon or a successor is not the one that systemd started.
func notifyReady() {
	_, _ = daemon.SdNotify(false, fmt.Sprintf("MAINPID=%d\n%s", os.Getpid(), daemon.SdNotifyReady))
}

func notifyReloading() {
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReloading+"\n"+daemon.SdNotifyMonotonicUsec())
}

func notifyStopping() { _, _ = daemon.SdNotify(false, daemon.SdNotifyStopping) }

// nameProcess sets what ps and start-stop-daemon call the process, whichever path started it.
func nameProcess(name string) {
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // it serves just as well without
}
