package switchover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/status/control"
)

const (
	startTimeout = time.Minute
	// exitTimeout is how long a server gets to obey a signal.
	exitTimeout = 10 * time.Second
	// drainWait is how long the old server's last requests are waited for. Later ones end by themselves.
	drainWait = 3 * time.Second
	poll      = 20 * time.Millisecond
)

// A handover is a binary upgrade. Until its last step, the old server can take the listeners back.
type handover struct {
	old *server
	traits
	next kind
	// program is what the successor must turn out to run.
	program   string
	trial     time.Duration
	successor pid
	// paused tells that the old server has been told to stop its workers.
	paused bool
	log    logTail
}

func newHandover(old *server, next kind, program string, trial time.Duration) (*handover, error) {
	h := &handover{old: old, traits: old.traits(), next: next, program: program, trial: trial}
	switch {
	case h.foreground:
		return nil, fmt.Errorf(`process %d has "daemon off", so whatever started it would take a handover for its end; `+
			"stop it, run this again, and start it", old.pid)
	case filepath.Base(old.command) != "nginx":
		return nil, fmt.Errorf(`process %d was started as %q, and warmline stands in only under the name "nginx"`, old.pid, old.command)
	case h.needsLauncher() && exists(h.launcher()):
		return nil, fmt.Errorf("nginx was started without its path, so it would run %s as its successor; restart it by its full path", h.launcher())
	}
	return h, nil
}

func (h *handover) steps() []step {
	trial := fmt.Sprintf("Let it serve alone for %v, and go back unless it stays healthy", h.trial)
	if h.reusePort {
		trial = strings.Replace(trial, "alone", "beside the old server", 1)
	}
	return []step{
		{what: fmt.Sprintf("Start %s on the listeners of process %d", h.next, h.old.pid), do: ignoringContext(h.start), undo: h.abort},
		{what: trial, do: h.try},
		{what: fmt.Sprintf("Let process %d finish its requests and exit", h.old.pid), do: ignoringContext(h.finish), settles: true},
	}
}

// await tells whether the condition came to hold in time.
func await(timeout time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(poll) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// needsLauncher tells that the server would not find its successor: nginx does not search the PATH, but its own folder.
func (h *handover) needsLauncher() bool { return h.old.kind == nginx && h.old.command == "nginx" }

func (h *handover) launcher() string { return filepath.Join(h.old.folder(), "nginx") }

func (h *handover) writeLauncher() error {
	f, err := os.OpenFile(h.launcher(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return fmt.Errorf("%w; restart nginx by its full path, and try again", err)
	}
	path := strings.TrimSuffix(h.old.pid.program(), keptSuffix)
	_, err = fmt.Fprintf(f, "#!/bin/sh\nexec '%s' \"$@\"\n", strings.ReplaceAll(path, "'", `'\''`))
	return errors.Join(err, f.Close())
}

// start is not cut short by an interrupt, since abort must know the successor.
func (h *handover) start() error {
	old := h.old
	// nginx ignores the signal for as long as the server that started it lives.
	if old.kind == nginx && !await(exitTimeout, func() bool { return old.pid.parent().field("Name") != "nginx" }) {
		return fmt.Errorf("process %d, the server before this one, is still finishing requests; try again once it has", old.pid.parent())
	}
	if h.needsLauncher() {
		launcher := h.launcher()
		if err := h.writeLauncher(); err != nil {
			return err
		}
		defer func() { _ = os.Remove(launcher) }()
	}
	h.log = tailOf(old.pid.path("fd/2"))
	earlier := old.pid.children()
	began := changeTime(old.pidFile)
	if err := old.pid.signal(unix.SIGUSR2); err != nil {
		return fmt.Errorf("cannot signal process %d: %w", old.pid, err)
	}
	await(startTimeout, func() bool {
		changed := changeTime(old.pidFile)
		named := readPid(old.pidFile)
		if named != 0 && named != old.pid {
			h.successor = named
			return true
		}
		movedBack := named == old.pid && changed != began && changed == changeTime(old.pidFile) && !exists(old.pidFile+oldSuffix)
		return movedBack || !old.pid.alive()
	})
	if h.successor != 0 {
		return nil
	}
	for _, child := range old.pid.children() {
		if !slices.Contains(earlier, child) && child.runs(h.program) {
			h.successor = child // it hangs
		}
	}
	return fmt.Errorf("%s did not start. %s", h.next, h.log.news())
}

// changeTime returns when a file was last written or renamed, or zero if there is none.
func changeTime(path string) unix.Timespec {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	return stat.Ctim
}

func (h *handover) try(ctx context.Context) error {
	// nginx writes its pid file before it starts its workers.
	await(exitTimeout, func() bool { return !h.successor.alive() || len(h.successor.children()) > 0 })
	err := h.health()
	// With reuseport, nginx has sockets that only its own workers accept from.
	if err == nil && !h.reusePort {
		h.paused = true
		err = h.old.pid.signal(unix.SIGWINCH)
	}
	for end := time.Now().Add(h.trial); err == nil && time.Now().Before(end); {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(healthPoll):
			err = h.health()
		}
	}
	if err != nil {
		return fmt.Errorf("%s is not healthy: %w. %s", h.next, err, h.log.news())
	}
	return nil
}

func (h *handover) finish() error {
	old := h.old
	if h.reusePort {
		defer migrateConnections()()
	}
	if err := old.pid.signal(unix.SIGQUIT); err != nil && old.pid.alive() {
		return err
	}
	if await(drainWait, func() bool { return !old.pid.alive() }) || old.kind != nginx {
		return nil
	}
	// nginx's workers finish their requests without their master. Left alive, that would block
	// the next handover for as long as a WebSocket lasts, and remove a later server's pid file.
	working := func(child pid) bool {
		return child != h.successor && !strings.HasSuffix(child.title(), "is shutting down")
	}
	if await(exitTimeout, func() bool { return !slices.ContainsFunc(old.pid.children(), working) }) && old.pid.alive() {
		_ = old.pid.signal(unix.SIGKILL) // it may have just ended
		await(exitTimeout, func() bool { return !old.pid.alive() })
		_ = os.Remove(old.pidFile + oldSuffix) // a stale one does no harm
	}
	return nil
}

// migrateConnections has the kernel move the connections that wait on a closing reuseport socket to another, until restore is called.
func migrateConnections() (restore func()) {
	const setting = "/proc/sys/net/ipv4/tcp_migrate_req"
	before, err := os.ReadFile(setting)
	if err != nil || os.WriteFile(setting, []byte("1"), 0) != nil {
		return func() {} // before Linux 5.14, or in a container
	}
	return func() { _ = os.WriteFile(setting, before, 0) }
}

// abort leaves the old server as the only one.
func (h *handover) abort() error {
	old := h.old
	if !old.pid.alive() {
		return fmt.Errorf("process %d has ended; start the service again", old.pid)
	}
	if h.successor == 0 {
		return nil
	}
	// Once the successor has ended, the old server resumes by itself.
	if h.paused && h.successor.alive() {
		earlier := old.pid.children()
		_ = old.pid.signal(unix.SIGHUP) // a failure shows below
		await(exitTimeout, func() bool {
			return slices.ContainsFunc(old.pid.children(), func(child pid) bool { return !slices.Contains(earlier, child) })
		})
	}
	if h.next == warmline && !h.successor.alive() {
		// Its worker would serve on alone. One that still has a supervisor refuses this.
		_, _ = control.Ask(old.control, control.Request{Action: control.Quit}, time.Second)
	}
	for _, sig := range []unix.Signal{unix.SIGQUIT, unix.SIGTERM, unix.SIGKILL} {
		if h.successor.alive() {
			_ = h.successor.signal(sig) // it may have just ended
			await(exitTimeout, func() bool { return !h.successor.alive() })
		}
	}
	if !await(exitTimeout, func() bool { return readPid(old.pidFile) == old.pid }) {
		return fmt.Errorf("%s does not name process %d again", old.pidFile, old.pid)
	}
	return nil
}
