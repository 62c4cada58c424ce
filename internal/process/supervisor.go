package process

import (
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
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
	rt      *engine.Runtime // without loops: it keeps the supervisor's own logs
	current *loaded
	sockets listeners
	logs    logFiles
	pid     pidFile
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

	returnMemory func()
}

// Run starts the server, and returns the exit status once it has stopped or has become a daemon.
func Run(o *Options) int {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGHUP, unix.SIGQUIT, unix.SIGTERM, unix.SIGINT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH)
	signal.Ignore(unix.SIGPIPE)
	followCPULimit()
	startup := startupLog(o)
	s := &supervisor{options: o, rt: engine.NewRuntime(nil), exited: make(chan *child), returnMemory: startReturningMemory()}
	s.sockets, s.inherited = inheritListeners()
	l, errs := loadFromDisk(s.rt, o)
	if errs == nil && l.daemon && !isDaemon() && !s.inherited {
		return daemonize(startup)
	}
	s.program, s.detached, s.seen = programPath(), l.daemon, l.snapshot
	nameProcess(l.snapshot.Identity.Name)
	if startup.report(logging.Warn, l.warnings); errs == nil {
		errs = s.adopt(l)
	}
	if errs != nil {
		startup.report(logging.Emerg, errs)
		return 1
	}
	s.log().Printf(logging.Notice, "%s/%s has started", l.snapshot.Identity.Name, l.snapshot.Identity.Version)
	if notifyReady(); isDaemon() {
		detach(l)
	}
	if o.OnReady != nil {
		o.OnReady()
	}
	s.supervise(signals)
	return 0
}

func (s *supervisor) log() logging.ErrorLog { return s.current.ErrorLog }

func (s *supervisor) supervise(signals <-chan os.Signal) {
	for !s.stopping || len(s.children) > 0 {
		select {
		case sig := <-signals:
			s.handle(sig.(unix.Signal))
		case c := <-s.exited:
			s.bury(c)
		case <-s.respawn:
			s.replaceWorker()
		case ended := <-s.successor:
			s.takeBack(ended)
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
	s.stopping, s.worker, s.respawn, s.watch = true, nil, nil, nil
	if s.control.Close(); s.upgrading() {
		s.sockets.leave()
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

func (s *supervisor) reloadIfChanged() {
	if s.successor == nil && s.seen.outdated() {
		s.log().Printf(logging.Notice, "the configuration's files have changed, reconfiguring")
		s.reload()
	}
	s.watchFiles()
}

func (s *supervisor) watchFiles() {
	if s.watch = nil; s.current.watch > 0 {
		s.watch = time.After(s.current.watch)
	}
}

func (s *supervisor) reload() {
	notifyReloading()
	defer notifyReady()
	l, errs := loadFromDisk(s.rt, s.options)
	s.seen = l.snapshot
	problems := reporter{log: s.log()}
	if problems.report(logging.Warn, l.warnings); errs == nil {
		errs = s.adopt(l)
	}
	if errs != nil {
		problems.report(logging.Emerg, errs)
		s.log().Printf(logging.Notice, "the old configuration stays in use")
	} else {
		s.log().Printf(logging.Notice, "the new configuration is in use")
	}
}

// adopt puts a configuration to work. If it returns errors, nothing has changed.
func (s *supervisor) adopt(l *loaded) (errs conf.Errors) {
	var sockets listeners
	oldWorker := s.worker
	logs, errs := l.openLogs()
	if errs.Add(conf.Pos{}, l.makeDirs()); errs == nil {
		sockets, errs = bindAll(l.Sockets, s.sockets)
	}
	var pid pidFile
	if errs == nil {
		var err error
		pid, err = s.takeOffice(l, sockets, logs)
		errs.Add(conf.Pos{}, err)
	}
	if errs != nil {
		pid.removeUnless(s.pid)
		sockets.closeExcept(s.sockets)
		logs.close()
		l.Discard()
		return errs
	}
	s.pid.removeUnless(pid)
	if s.current != nil {
		s.sockets.closeExcept(sockets)
	} else {
		s.sockets.without(sockets).leave()
	}
	previous := s.current
	s.current, s.sockets, s.pid, s.logs = l, sockets, pid, logFiles{}
	if s.useLogs(logs); previous != nil {
		previous.Discard()
	}
	if s.worker != oldWorker {
		s.announceWorker()
	}
	s.watchFiles()
	// The worker has the servers; the supervisor needs only the logs.
	l.Shrink()
	s.returnMemory()
	return nil
}

// takeOffice writes the pid file and starts serving. Clients and signals wait
// for the worker, but a successor's pid file tells its predecessor to leave, so that comes last.
func (s *supervisor) takeOffice(l *loaded, sockets listeners, logs logFiles) (pidFile, error) {
	if s.inherited && s.current == nil {
		if err := s.handOver(l, sockets, logs); err != nil {
			return "", err
		}
		return s.pid.move(l)
	}
	pid, err := s.pid.move(l)
	if err == nil {
		err = s.handOver(l, sockets, logs)
	}
	return pid, err
}

// handOver gives the configuration to the worker, or to a new one if this one cannot take it.
func (s *supervisor) handOver(l *loaded, sockets listeners, logs logFiles) error {
	if s.worker != nil && l.worker == s.current.worker {
		err := s.worker.configure(l, sockets, logs)
		if err == nil {
			s.offerControl(l, s.worker)
		}
		return err
	}
	c, err := spawn(l, s.crashLog(l, logs), s.exited)
	if err != nil {
		return err
	}
	s.children = append(s.children, c)
	if err = c.configure(l, sockets, logs); err != nil {
		c.signal(unix.SIGKILL)
		return err
	}
	if s.offerControl(l, c); s.worker != nil {
		s.worker.drain(handoverGrace)
	}
	s.worker, s.respawn = c, nil
	return nil
}

// announceWorker needs the logs open.
func (s *supervisor) announceWorker() {
	s.log().Printf(logging.Notice, "start worker process %d", s.worker.process.Pid)
}

func (s *supervisor) useLogs(logs logFiles) {
	for path, f := range logs {
		s.current.Logs[path].Reopen(f)
		s.logs[path] = f
	}
}

func (s *supervisor) reopenLogs() {
	logs, errs := s.current.openLogs()
	for _, c := range s.children {
		_ = c.sendLogs(&order{Kind: orderReopen}, nil, logs) // the worker logs a failure, or its death is logged
	}
	s.useLogs(logs)
	reporter{log: s.log()}.report(logging.Emerg, errs)
}

func (s *supervisor) bury(c *child) {
	_ = c.conn.Close()
	c.logExit(s.log())
	if s.children = slices.DeleteFunc(s.children, func(other *child) bool { return other == c }); c == s.worker {
		s.worker, s.respawn = nil, time.After(time.Until(c.started.Add(respawnPause)))
	}
}

func (s *supervisor) replaceWorker() {
	if err := s.handOver(s.current, s.sockets, s.logs); err != nil {
		s.log().Printf(logging.Alert, "cannot start a worker process: %v", err)
		s.respawn = time.After(2 * respawnPause)
	} else {
		s.announceWorker()
	}
}
