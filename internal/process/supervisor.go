package process

import (
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/carry"
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/status"
	"warmline/internal/status/control"
)

const (
	// handoverGrace is how long a replaced worker waits for a request that may be on its way.
	handoverGrace = time.Second
	// killDelay is how long a fast stop may take.
	killDelay = 2 * time.Second
	// respawnPause keeps a worker that dies at once from being restarted in a tight loop.
	respawnPause = 500 * time.Millisecond
)

type supervisor struct {
	options *Options
	startup reporter
	rt      *engine.Runtime // without loops: it keeps the supervisor's own logs
	current *loaded
	resources
	control control.Socket
	// program is where a successor is found; successor tells when that has ended, and is nil without one.
	program   string
	successor chan *os.ProcessState
	// inherited tells that it began as a successor; detached, that it has no terminal.
	inherited, detached bool
	// seen is what the latest load read, whether or not it was valid.
	seen *snapshot

	worker   *child   // the one that accepts clients, or nil
	children []*child // all that are alive
	exited   chan *child
	respawn  <-chan time.Time
	kill     <-chan time.Time
	watch    <-chan time.Time
	stopping bool

	// carried is the file in which each worker leaves what the next should know.
	carried     *os.File
	supervision status.Supervision

	returnMemory func()
}

// Run starts the server, and returns the exit status once it has stopped or has become a daemon.
func Run(o *Options) int {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGHUP, unix.SIGQUIT, unix.SIGTERM, unix.SIGINT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH)
	signal.Ignore(unix.SIGPIPE)
	followCPULimit()
	startup := startupLog(o)
	s := &supervisor{options: o, startup: startup, rt: engine.NewRuntime(nil), exited: make(chan *child), returnMemory: startReturningMemory()}
	s.sockets, s.inherited = inheritListeners()
	l, errs := loadFromDisk(s.rt, o)
	if errs == nil && l.daemon && ownRole() != roleDaemon && !s.inherited {
		return daemonize(startup)
	}
	nameProcess(l.snapshot.Identity.Name)
	startup.report(logging.Notice, l.notices)
	startup.report(logging.Warn, l.warnings)
	if errs == nil {
		errs = s.start(l)
	}
	if errs != nil {
		startup.report(logging.Emerg, errs)
		return 1
	}
	s.log().Printf(logging.Notice, "%s/%s has started", l.snapshot.Identity.Name, l.snapshot.Identity.Version)
	notifyReady()
	if ownRole() == roleDaemon {
		detach(l)
	}
	if o.OnReady != nil {
		o.OnReady()
	}
	s.supervise(signals)
	return 0
}

// start applies the first configuration, in place of a predecessor or an orphan if there is one.
func (s *supervisor) start(l *loaded) (errs conf.Errors) {
	s.program = programPath()
	s.detached = l.daemon
	s.seen = l.snapshot
	var earlier *os.File
	var left *orphan
	if s.inherited {
		earlier = inheritCarried()
	} else {
		left = findOrphan(l.controlPath())
	}
	if left != nil {
		s.sockets = left.sockets
		earlier = left.carried
	}
	var err error
	s.carried, err = carry.NewFile(earlier)
	_ = earlier.Close() // it may be nil
	if err != nil {
		return conf.Errors{systemError("memfd_create", "warmline", err)}
	}
	errs = s.apply(l)
	if errs != nil {
		s.control.Close()
		return errs
	}
	if left != nil {
		left.askToQuit()
		s.log().Printf(logging.Notice, "took over from a worker process whose supervisor was gone")
	}
	return nil
}

func (s *supervisor) log() logging.ErrorLog { return s.current.ErrorLog }

func (s *supervisor) supervise(signals <-chan os.Signal) {
	for !s.stopping || len(s.children) > 0 {
		select {
		case sig := <-signals:
			s.handle(sig.(unix.Signal))
		case c := <-s.exited:
			s.onWorkerExit(c)
		case <-s.respawn:
			s.replaceWorker()
		case ended := <-s.successor:
			s.onSuccessorExit(ended)
		case <-s.watch:
			s.reloadIfChanged()
		case <-s.kill:
			for _, c := range s.children {
				c.signal(unix.SIGKILL)
			}
		}
	}
	s.pid.remove()
	s.log().Printf(logging.Notice, "exit")
	s.log().Flush()
}

func (s *supervisor) handle(sig unix.Signal) {
	note := func(action string) {
		s.log().Printf(logging.Notice, "signal %d (%s) received, %s", sig, unix.SignalName(sig), action)
	}
	switch {
	case sig == unix.SIGHUP && !s.stopping && s.successor != nil:
		note("resuming")
		s.resume()
	case sig == unix.SIGWINCH && !s.stopping && (s.detached || s.upgrading()): // else a terminal was resized
		note("stop accepting connections")
		s.pause()
	case sig == unix.SIGUSR2 && !s.stopping:
		note("changing binary")
		if err := s.startSuccessor(); err != nil {
			s.log().Printf(logging.Alert, "cannot change the binary: %v", err)
		}
	case sig == unix.SIGHUP && !s.stopping:
		note("reconfiguring")
		s.reload()
	case sig == unix.SIGUSR1:
		note("reopening logs")
		s.reopenLogs()
	case sig == unix.SIGQUIT && !s.stopping:
		note("shutting down")
		var grace time.Duration
		if s.upgrading() {
			grace = handoverGrace
		}
		s.stop(func(c *child) { c.drain(grace) })
	case sig == unix.SIGTERM || sig == unix.SIGINT:
		note("exiting")
		s.stop(func(c *child) { c.signal(unix.SIGTERM) })
		s.kill = time.After(killDelay)
	default:
		note("ignored")
	}
}

func (s *supervisor) stop(how func(*child)) {
	s.stopping = true
	s.worker = nil
	s.respawn = nil
	s.watch = nil
	s.control.Close()
	if s.upgrading() {
		s.sockets.closeKeepingFiles()
	} else {
		notifyStopping()
		s.sockets.closeExcept(nil)
	}
	s.sockets = nil
	for _, c := range s.children {
		how(c)
	}
	if s.successor != nil {
		s.pid.remove() // the next upgrade need not wait for the last request
	}
}

func (s *supervisor) onWorkerExit(c *child) {
	_ = c.conn.Close()
	c.logExit(s.log())
	s.children = slices.DeleteFunc(s.children, func(other *child) bool { return other == c })
	if c != s.worker {
		return
	}
	if c.failed() {
		s.supervision.AddCrash(status.Crash{Time: time.Now(), Cause: c.exitCause()})
	}
	s.worker = nil
	s.respawn = time.After(time.Until(c.started.Add(respawnPause)))
}

func (s *supervisor) replaceWorker() {
	if err := s.configureWorker(s.current, s.sockets, s.logs); err != nil {
		s.log().Printf(logging.Alert, "cannot start a worker process: %v", err)
		s.respawn = time.After(2 * respawnPause)
	} else {
		s.announceWorker()
	}
}
