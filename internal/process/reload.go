package process

import (
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/status"
)

func (s *supervisor) reloadIfChanged() {
	if s.successor == nil && s.seen.outdated() {
		s.log().Printf(logging.Notice, "the configuration's files have changed, reconfiguring")
		s.reload()
	}
	s.watchFiles()
}

func (s *supervisor) watchFiles() {
	s.watch = nil
	if s.current.watch > 0 {
		s.watch = time.After(s.current.watch)
	}
}

func (s *supervisor) reload() {
	notifyReloading()
	defer notifyReady()
	result := status.Reload{Began: time.Now()}
	l, errs := loadFromDisk(s.rt, s.options)
	s.seen = l.snapshot
	problems := reporter{log: s.log()}
	problems.report(logging.Notice, l.notices)
	problems.report(logging.Warn, l.warnings)
	if errs == nil {
		errs = s.apply(l)
	}
	for _, e := range errs {
		result.Problems = append(result.Problems, status.Printable(withHint(e)))
	}
	s.supervision.AddReload(result)
	if s.worker != nil {
		_ = s.worker.command(&order{Kind: orderSupervision, Supervision: s.supervision}, nil) // if it has died, that is logged
	}
	if errs != nil {
		problems.report(logging.Emerg, errs)
		s.log().Printf(logging.Notice, "the old configuration stays in use")
	} else {
		s.log().Printf(logging.Notice, "the new configuration is in use")
	}
}

// resources are what the supervisor holds for a configuration.
type resources struct {
	sockets listeners
	logs    logFiles
	pid     pidFile
}

// apply puts a configuration to work. If it returns errors, nothing has changed.
func (s *supervisor) apply(l *loaded) conf.Errors {
	var undo undoList
	oldWorker := s.worker
	next, errs := s.acquire(l, &undo)
	if errs == nil {
		errs.Add(conf.Pos{}, s.startServing(l, &next, &undo))
	}
	if errs != nil {
		next.sockets.closeExcept(s.sockets)
		next.logs.close()
		undo.run()
		l.Discard()
		return errs
	}
	s.commit(l, next)
	if s.worker != oldWorker {
		s.announceWorker()
	}
	s.watchFiles()
	// The worker has the servers; the supervisor needs only the logs.
	l.Shrink()
	s.returnMemory()
	return nil
}

func (s *supervisor) acquire(l *loaded, undo *undoList) (next resources, errs conf.Errors) {
	next.logs, errs = l.openLogs(undo)
	if errs == nil {
		next.sockets, errs = bindAll(l.Sockets, s.sockets)
	}
	if errs == nil {
		errs.Add(conf.Pos{}, l.makeDirs(undo))
	}
	return next, errs
}

// startServing writes the pid file and gives the configuration to a worker. Clients and signals
// wait for the worker, but a successor's pid file tells its predecessor to leave, so that comes last.
func (s *supervisor) startServing(l *loaded, next *resources, undo *undoList) error {
	next.pid = pidFile(l.pidFile)
	if s.inherited && s.current == nil {
		if err := s.configureWorker(l, next.sockets, next.logs); err != nil {
			return err
		}
		return l.writePid(undo)
	}
	if next.pid != s.pid {
		if err := l.writePid(undo); err != nil {
			return err
		}
	}
	return s.configureWorker(l, next.sockets, next.logs)
}

// commit lets go of what only the previous configuration needed, and changes what the two share.
func (s *supervisor) commit(l *loaded, next resources) {
	previous := s.current
	optionErrors := reconfigure(l.Sockets, s.sockets)
	if s.pid != next.pid {
		s.pid.remove()
	}
	if previous != nil {
		s.sockets.closeExcept(next.sockets)
	} else {
		s.sockets.without(next.sockets).closeKeepingFiles()
	}
	s.current = l
	s.resources = resources{sockets: next.sockets, pid: next.pid, logs: logFiles{}}
	s.useLogs(next.logs)
	if previous != nil {
		previous.Discard()
	}
	reporter{log: s.log()}.report(logging.Alert, optionErrors)
}

// configureWorker gives the configuration to the worker, or to a new one if this one cannot take it.
func (s *supervisor) configureWorker(l *loaded, sockets listeners, logs logFiles) error {
	if s.worker != nil && l.worker == s.current.worker {
		err := s.worker.configure(l, sockets, logs, s.supervision)
		if err == nil {
			s.offerControl(l, s.worker)
		}
		return err
	}
	c, err := spawn(l, s.crashLog(l, logs), s.carried, s.exited)
	if err != nil {
		return err
	}
	s.children = append(s.children, c)
	// A worker should have the control socket before its first client, in case the supervisor is
	// killed then. But one that may yet fail must not take the socket's path from one that serves.
	early := s.control.IsAt(l.controlPath()) || s.current == nil && !s.inherited && len(s.sockets) == 0
	if early {
		s.offerControl(l, c)
	}
	err = c.configure(l, sockets, logs, s.supervision)
	if err != nil {
		c.signal(unix.SIGTERM)
		return err
	}
	if !early {
		s.offerControl(l, c)
	}
	if s.worker != nil {
		s.worker.drain(handoverGrace)
	}
	s.worker = c
	s.respawn = nil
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
	logs, errs := s.current.openLogs(new(undoList))
	for _, c := range s.children {
		err := c.sendLogs(&order{Kind: orderReopen}, nil, logs)
		if c == s.worker { // the others may have ended meanwhile
			errs.Add(conf.Pos{}, err)
		}
	}
	s.useLogs(logs)
	reporter{log: s.log()}.report(logging.Emerg, errs)
}
