package process

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/logging"
	"warmline/internal/status/control"
	"warmline/internal/status/monitor"
)

// A worker whose supervisor was killed is an orphan. It serves on, as nginx's
// workers do, for as long as the control socket leads to it. Through that,
// "-s stop" and "-s quit" end it, and a new start takes over its listeners.

const (
	// orphanCheck is how often an orphan looks whether the control socket is still its own.
	orphanCheck = time.Second
	// quickAnswer is how long to wait for an answer that needs nothing of the loops.
	quickAnswer = 2 * time.Second
	// maxHandedOver limits the descriptors that an orphan may send.
	maxHandedOver = 1 << 16
)

var errSupervised = errors.New("the worker has a supervisor, which takes the signals")

// serveAlone is called when the supervisor is gone. It tells whether the worker goes on.
func (w *worker) serveAlone() bool {
	if !w.serving() || w.drained != nil || w.control == nil || w.spec.EndsWithSupervisor {
		return false
	}
	m := monitor.Of(w.rt)
	supervision := m.Supervision()
	supervision.SupervisorGone = true
	m.SetSupervision(supervision)
	w.rt.ErrorLog().Printf(logging.Alert, `the supervisor is gone, and worker process %d serves on alone; `+
		`start the server again to replace it, or end it with "-s quit"`, os.Getpid())
	go func(c *controlListener) {
		for !c.replaced() {
			time.Sleep(orphanCheck)
		}
		w.stops <- stopRequest{graceful: true, grace: handoverGrace}
	}(w.control)
	return true
}

func (w *worker) alone() bool { return monitor.Of(w.rt).Supervision().SupervisorGone }

// Stop implements [control.Worker].
func (c controlled) Stop(how control.Action) error {
	if !c.worker.alone() {
		return errSupervised
	}
	c.worker.stops <- stopRequest{graceful: how == control.Quit}
	return nil
}

// HandOver implements [control.Worker]. It sends a count and as many descriptors: the
// carried file, then the listeners. A byte comes back once the new worker serves.
func (c controlled) HandOver(conn *net.UnixConn) {
	w := c.worker
	if !w.alone() || w.sendListeners(conn) != nil {
		return
	}
	_ = conn.SetDeadline(time.Now().Add(upgradeTimeout))
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		w.stops <- stopRequest{graceful: true, grace: handoverGrace}
	}
}

func (w *worker) sendListeners(conn *net.UnixConn) error {
	w.listenersMu.Lock()
	defer w.listenersMu.Unlock()
	fds := append([]int{carriedFD}, w.listeners...)
	if err := binary.Write(conn, binary.BigEndian, uint32(len(fds))); err != nil {
		return err
	}
	return sendDescriptors(conn, fds)
}

// An orphan is such a worker, as a new supervisor sees it.
type orphan struct {
	conn    *net.UnixConn
	sockets listeners
	carried *os.File
}

// findOrphan returns nil unless one answers at the control socket.
func findOrphan(path string) *orphan {
	conn, err := control.Send(path, control.Request{Action: control.HandOver}, quickAnswer)
	if err != nil {
		return nil
	}
	var count uint32
	var fds []int
	if boundByUs(conn) && binary.Read(conn, binary.BigEndian, &count) == nil && count <= maxHandedOver {
		fds, err = receiveDescriptors(conn, int(count))
	}
	if err != nil || len(fds) == 0 {
		closeAll(fds)
		_ = conn.Close()
		return nil
	}
	return &orphan{conn: conn, carried: os.NewFile(uintptr(fds[0]), "carried"), sockets: identifyListeners(fds[1:])}
}

// boundByUs tells that the socket is not another user's, in a folder that anyone may write to.
func boundByUs(conn *net.UnixConn) (ours bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		ours = err == nil && int(peer.Uid) == os.Geteuid()
	})
	return ours
}

// askToQuit tells the orphan to finish its requests and exit.
func (o *orphan) askToQuit() {
	_ = o.conn.SetDeadline(time.Now().Add(quickAnswer))
	_, _ = o.conn.Write([]byte{0}) // it also notices that the control socket is no longer its own
	_ = o.conn.Close()
}
