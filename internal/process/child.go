package process

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/logging"
)

// A child is a worker, as the supervisor sees it.
type child struct {
	channel
	process *os.Process
	started time.Time
	status  syscall.WaitStatus
}

// selfCommand runs this very program, even if its file has been replaced since.
func selfCommand(role string, args []string, inherited *os.File) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: args, Env: append(os.Environ(), roleVariable+"="+role),
		ExtraFiles: []*os.File{inherited},
	}
}

// spawn starts a worker, which is sent to exited when it ends.
func spawn(l *loaded, stderr *os.File, exited chan<- *child) (*child, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "worker")
	defer func() { _ = theirs.Close() }()
	c := &child{started: time.Now()}
	if c.channel, err = openChannel(os.NewFile(uintptr(pair[0]), "worker")); err != nil {
		return nil, err
	}
	cmd := selfCommand("worker", []string{l.snapshot.Identity.Name + ": worker process"}, theirs)
	if stderr != nil {
		cmd.Stderr = stderr
	}
	cmd.Env = append(cmd.Env, strings.FieldsFunc(l.worker.Variables, func(r rune) bool { return r == 0 })...)
	if err = cmd.Start(); err != nil {
		return nil, errors.Join(err, c.conn.Close())
	}
	c.process = cmd.Process
	go func() {
		_ = cmd.Wait() // the status tells
		c.status = cmd.ProcessState.Sys().(syscall.WaitStatus)
		exited <- c
	}()
	return c, nil
}

// configure sends a configuration, and waits until the worker serves it.
func (c *child) configure(l *loaded, sockets listeners, logs logFiles) error {
	o := &order{Kind: orderLoad, Worker: l.worker, Snapshot: l.snapshot}
	var fds []int
	for addr, fd := range sockets {
		o.Listeners, fds = append(o.Listeners, addr), append(fds, fd)
	}
	return c.sendLogs(o, fds, logs)
}

func (c *child) sendLogs(o *order, fds []int, logs logFiles) error {
	for path, f := range logs {
		o.Logs, fds = append(o.Logs, path), append(fds, int(f.Fd()))
	}
	return c.command(o, fds)
}

// command kills a worker that does not answer, since its state is then unknown.
func (c *child) command(o *order, fds []int) error {
	err := c.give(o, fds)
	if err != nil && !errors.Is(err, errRefused) {
		c.signal(unix.SIGKILL)
	}
	return err
}

func (c *child) drain(grace time.Duration) {
	_ = c.command(&order{Kind: orderDrain, Grace: grace}, nil) // either way it ends
}

func (c *child) signal(sig os.Signal) { _ = c.process.Signal(sig) } // it may have ended already

func (c *child) logExit(log logging.ErrorLog) {
	if pid := c.process.Pid; c.status.Signaled() {
		log.Printf(logging.Alert, "worker process %d exited on signal %d", pid, c.status.Signal())
	} else if code := c.status.ExitStatus(); code != 0 {
		log.Printf(logging.Alert, "worker process %d exited with code %d", pid, code)
	} else {
		log.Printf(logging.Notice, "worker process %d exited with code 0", pid)
	}
}
