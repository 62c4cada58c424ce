package process

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
	"warmline/internal/status/control"
	"warmline/internal/status/monitor"
)

// controlPath returns the place of the control socket: beside the pid file, and named after it.
func controlPath(s *snapshot, pidFile string) string {
	if pidFile == "" || strings.HasPrefix(pidFile, "/dev/") && !strings.HasPrefix(pidFile, "/dev/shm/") {
		pidFile = defaultPidFile(s)
	}
	return pidFile + ".sock"
}

// ControlPath finds the control socket of the server with the same options. It
// looks only for the pid directive, so other faults in the configuration do not matter.
func ControlPath(o *Options) (string, error) {
	s := newSnapshot(o)
	tree, errs := conf.Parse(recorder{s}, s.Paths.ConfFile, s.Globals)
	if len(tree.Files) == 0 {
		return "", errors.New(errs.Error() + "; give the server's own -c and -p")
	}
	pidFile := ""
	for _, n := range tree.Nodes {
		if n.Name == "pid" && len(n.Args) == 1 {
			if pidFile = n.Args[0]; !filepath.IsAbs(pidFile) {
				pidFile = filepath.Join(s.Paths.Prefix, pidFile)
			}
		}
	}
	return controlPath(s, pidFile), nil
}

// offerControl gives a worker the control socket, binding it first if need be. The server runs without one too.
func (s *supervisor) offerControl(l *loaded, c *child) {
	if path := controlPath(l.snapshot, l.pidFile); !s.control.IsAt(path) {
		s.control.Close()
		l.makeDefaultDir(path)
		var err error
		if s.control, err = control.Listen(path); err != nil {
			l.ErrorLog.Printf(logging.Warn, `%v; "warmline status" and "warmline drain" will not work`, systemError("bind", path, err))
			return
		}
	}
	// The worker logs a failure, or its death is logged.
	_ = c.command(&order{Kind: orderControl, Listeners: []engine.SocketID{{Addr: netaddr.Addr{Path: s.control.Path}}}}, []int{s.control.FD})
}

// serveControl takes over the descriptor of the control socket.
func (w *worker) serveControl(fd int) {
	w.closeControl()
	file := os.NewFile(uintptr(fd), "control")
	defer func() { _ = file.Close() }() // the listener has its own copy
	var err error
	if w.control, err = net.FileListener(file); err != nil {
		w.rt.ErrorLog().Printf(logging.Warn, "cannot serve the control socket: %v", err)
		return
	}
	go control.Serve(w.control, monitor.Of(w.rt))
}

func (w *worker) closeControl() {
	if w.control != nil {
		_ = w.control.Close()
		w.control = nil
	}
}
