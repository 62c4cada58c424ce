package process

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"warmline/internal/engine"
	"warmline/internal/logging"
)

// daemonize starts the program again in a session of its own, as Go cannot
// fork. It waits until that serves or has failed, so the exit status tells which.
func daemonize(startup reporter) int {
	ready, theirs, err := os.Pipe()
	if err == nil {
		cmd := selfCommand(roleDaemon, os.Args, theirs)
		cmd.Stdout = os.Stdout
		cmd.Stderr = os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err = errors.Join(cmd.Start(), theirs.Close())
	}
	if err != nil {
		startup.fail(err)
		return 1
	}
	_, err = io.ReadFull(ready, make([]byte, 1))
	if err != nil {
		return 1 // it has said why
	}
	return 0
}

// detach lets go of the terminal, and lets the process that started the daemon exit.
func detach(l *loaded) {
	if null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
		_ = unix.Dup3(int(null.Fd()), unix.Stdout, 0)
		if l.Logs[engine.Stderr] == nil {
			_ = unix.Dup3(int(null.Fd()), unix.Stderr, 0)
		}
		_ = null.Close()
	}
	_, _ = unix.Write(parentFD, []byte{0}) // nobody may be waiting
	_ = unix.Close(parentFD)
}

// crashLog returns the worker's standard error, where Go reports a crash. A daemon's is its error log.
func (s *supervisor) crashLog(l *loaded, logs logFiles) *os.File {
	if !s.detached || l.Logs[engine.Stderr] != nil {
		return os.Stderr
	}
	for _, target := range l.ErrorLog {
		if file, ok := target.Sink.(*logging.File); ok {
			return logs[file.Path]
		}
	}
	return nil
}
