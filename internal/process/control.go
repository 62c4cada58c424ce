package process

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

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

func (l *loaded) controlPath() string { return controlPath(l.snapshot, l.pidFile) }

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
			pidFile = n.Args[0]
		}
	}
	if pidFile != "" && !filepath.IsAbs(pidFile) {
		pidFile = filepath.Join(s.Paths.Prefix, pidFile)
	}
	return controlPath(s, pidFile), nil
}

// offerControl gives a worker the control socket, binding it first if need be. The server runs without one too.
func (s *supervisor) offerControl(l *loaded, c *child) {
	path := l.controlPath()
	var err error
	if !s.control.IsAt(path) {
		s.control.Close()
		l.makeDefaultDir(path, new(undoList))
		s.control, err = control.Listen(path)
	}
	if err != nil {
		s.warn(systemError("bind", path, err).Hint(`"warmline status" and "warmline drain" will not work`))
		return
	}
	o := &order{Kind: orderControl, Listeners: []engine.SocketID{{Addr: netaddr.Addr{Path: s.control.Path}}}}
	err = c.command(o, []int{s.control.FD})
	if err != nil {
		s.warn(conf.Pos{}.Errorf("cannot serve the control socket: %v", err))
	}
}

// warn also works during the start, before the configuration's logs are open.
func (s *supervisor) warn(problem *conf.Error) {
	out := s.startup
	if s.current != nil {
		out = reporter{log: s.log()}
	}
	out.report(logging.Warn, conf.Errors{problem})
}

// A controlListener is the worker's end of the control socket.
type controlListener struct {
	socket *os.File
	path   string
	// file is what was at the path, or nil if the worker may not look.
	file   fs.FileInfo
	served bool
	closed chan struct{}
}

// takeControl takes over the descriptor of the control socket.
func (w *worker) takeControl(path string, fd int) {
	w.closeControl()
	w.control = &controlListener{socket: os.NewFile(uintptr(fd), "control"), path: path, closed: make(chan struct{})}
	w.control.file, _ = os.Lstat(path)
	w.serveControl()
}

// serveControl begins to answer, once there is both a socket and a configuration.
func (w *worker) serveControl() {
	if c := w.control; c != nil && !c.served && w.serving() {
		c.served = true
		go c.serve(controlled{monitor.Of(w.rt), w})
	}
}

func (w *worker) closeControl() {
	if w.control != nil {
		close(w.control.closed)
		_ = w.control.socket.Close()
		w.control = nil
	}
}

// mostCommands is how many connections to the control socket are served at once. The others wait in the kernel's queue.
const mostCommands = 32

func (c *controlListener) serve(w control.Worker) {
	places := make(chan struct{}, mostCommands)
	for {
		places <- struct{}{}
		conn, err := c.accept()
		if err == nil {
			go func() {
				control.Serve(conn, w)
				<-places
			}()
			continue
		}
		<-places
		select {
		case <-c.closed:
			return
		case <-time.After(100 * time.Millisecond): // for a descriptor to come free
		}
	}
}

func (c *controlListener) accept() (conn *net.UnixConn, err error) {
	err = whenReadable(c.socket, func(listener int) error {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err == nil {
			conn, err = unixConn(fd)
		}
		return err
	})
	return conn, err
}

// replaced tells that the path is known to lead elsewhere now, or nowhere.
func (c *controlListener) replaced() bool {
	now, err := os.Lstat(c.path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && c.file != nil && !os.SameFile(now, c.file)
}

// controlled is the worker, as the control socket sees it.
type controlled struct {
	*monitor.Monitor
	worker *worker
}
