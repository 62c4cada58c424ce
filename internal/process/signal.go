package process

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/status/control"
)

// Signals are the arguments of -s.
var Signals = map[string]unix.Signal{"stop": unix.SIGTERM, "quit": unix.SIGQUIT, "reopen": unix.SIGUSR1, "reload": unix.SIGHUP}

// reloadTimeout leaves the supervisor the time to give up on a worker, and to say so.
const reloadTimeout = orderTimeout + 20*time.Second

// Signal is -s. A reload is not asked for if the configuration is invalid; a stop always is. It returns the exit status.
func Signal(o *Options, sig unix.Signal) int {
	out := startupLog(o)
	l, errs := loadFromDisk(engine.NewRuntime(nil), o)
	out.report(logging.Emerg, errs)
	if errs != nil && sig == unix.SIGHUP {
		return 1
	}
	problems := l.signalServer(sig)
	out.report(logging.Error, problems)
	if problems != nil {
		return 1
	}
	return 0
}

func (l *loaded) signalServer(sig unix.Signal) (problems conf.Errors) {
	path := l.controlPath()
	// nginx, which may be the one that runs, has no such socket, and warmline 0.1.0 does not know the question.
	answer, err := control.Ask(path, control.Request{Action: control.Supervision}, quickAnswer)
	answered := err == nil && answer.Supervision != nil
	reportsReloads := answered || errors.Is(err, control.ErrNoAnswer)
	if answered && answer.Supervision.SupervisorGone {
		problems.Add(conf.Pos{}, signalOrphan(path, sig))
		return problems
	}
	sent := time.Now()
	_, err = pidFile(l.pidFile).signal(sig)
	if err != nil {
		problems.Add(conf.Pos{}, err)
		return problems
	}
	if sig == unix.SIGHUP && reportsReloads {
		return awaitReload(path, sent)
	}
	return nil
}

func signalOrphan(path string, sig unix.Signal) error {
	action, stops := map[unix.Signal]control.Action{unix.SIGTERM: control.Stop, unix.SIGQUIT: control.Quit}[sig]
	if !stops {
		return conf.Pos{}.Errorf("the supervisor is gone, and its worker serves on alone").
			Hint("start the server again: that takes over without dropping a request")
	}
	_, err := control.Ask(path, control.Request{Action: action}, control.Timeout)
	if errors.Is(err, control.ErrNoAnswer) && !errors.Is(err, os.ErrDeadlineExceeded) {
		return nil // it exited before it could answer
	}
	return err
}

// awaitReload waits for the end of a reload that began after the signal was sent, and returns why it was refused.
func awaitReload(path string, sent time.Time) (problems conf.Errors) {
	for ; time.Since(sent) < reloadTimeout; time.Sleep(10 * time.Millisecond) {
		answer, err := control.Ask(path, control.Request{Action: control.Supervision}, quickAnswer)
		switch {
		case errors.Is(err, control.ErrNoAnswer):
			continue
		case err != nil:
			return conf.Errors{conf.Pos{}.Errorf("the server went away during the reload: %v", err)}
		case answer.Supervision == nil:
			return nil
		case answer.Supervision.SupervisorGone:
			return conf.Errors{conf.Pos{}.Errorf("the supervisor died during the reload").Hint("start the server again")}
		}
		last := answer.Supervision.LastReload
		if last == nil || last.Began.Before(sent) {
			continue
		}
		if len(last.Problems) == 0 {
			return nil
		}
		for _, text := range last.Problems {
			problems = append(problems, &conf.Error{Message: text})
		}
		return append(problems, &conf.Error{Message: "the reload was refused, and the old configuration stays in use"})
	}
	return conf.Errors{conf.Pos{}.Errorf("the reload has not ended after %v", reloadTimeout).Hint("see the error log")}
}
