package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/logging"
	"warmline/internal/status"
)

// A child is a worker, as the supervisor sees it.
type child struct {
	channel
	process *os.Process
	started time.Time
	status  syscall.WaitStatus
}

// selfPath runs this very program, even if its file has been replaced since.
const selfPath = "/proc/self/exe"

func selfCommand(as role, args []string, inherited ...*os.File) *exec.Cmd {
	return &exec.Cmd{Path: selfPath, Args: args, Env: append(os.Environ(), roleVariable+"="+string(as)), ExtraFiles: inherited}
}

// spawn starts a worker, which is sent to exited when it ends.
func spawn(l *loaded, stderr, carried *os.File, exited chan<- *child) (*child, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "worker")
	defer func() { _ = theirs.Close() }()
	c := &child{started: time.Now()}
	c.channel, err = openChannel(pair[0])
	if err != nil {
		return nil, err
	}
	cmd := selfCommand(roleWorker, []string{l.snapshot.Identity.Name + ": worker process"}, theirs, carried)
	if stderr != nil {
		cmd.Stderr = stderr
	}
	spec, _ := json.Marshal(l.worker) // it holds only strings, numbers and booleans
	cmd.Env = append(cmd.Env, strings.FieldsFunc(l.worker.Variables, func(r rune) bool { return r == 0 })...)
	cmd.Env = append(cmd.Env, specVariable+"="+string(spec))
	err = cmd.Start()
	if err != nil {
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
func (c *child) configure(l *loaded, sockets listeners, logs logFiles, supervision status.Supervision) error {
	o := &order{Kind: orderLoad, Snapshot: l.snapshot, Supervision: supervision}
	var fds []int
	for addr, fd := range sockets {
		o.Listeners = append(o.Listeners, addr)
		fds = append(fds, fd)
	}
	return c.sendLogs(o, fds, logs)
}

func (c *child) sendLogs(o *order, fds []int, logs logFiles) error {
	for path, f := range logs {
		o.Logs = append(o.Logs, path)
		fds = append(fds, int(f.Fd()))
	}
	return c.command(o, fds)
}

// command kills a worker that does not answer, since its state is then unknown.
func (c *child) command(o *order, fds []int) error {
	err := c.send(o, fds)
	if _, refused := errors.AsType[refusal](err); err == nil || refused {
		return err
	}
	c.signal(unix.SIGKILL)
	return fmt.Errorf("worker process %d did not answer (%w)", c.process.Pid, err)
}

func (c *child) drain(grace time.Duration) {
	_ = c.command(&order{Kind: orderDrain, Grace: grace}, nil) // either way it ends
}

func (c *child) signal(sig os.Signal) { _ = c.process.Signal(sig) } // it may have ended already

func (c *child) failed() bool { return c.status.Signaled() || c.status.ExitStatus() != 0 }

// exitCause follows "exited".
func (c *child) exitCause() string {
	if c.status.Signaled() {
		return fmt.Sprintf("on signal %d", c.status.Signal())
	}
	return fmt.Sprintf("with code %d", c.status.ExitStatus())
}

func (c *child) logExit(log logging.ErrorLog) {
	level := logging.Notice
	if c.failed() {
		level = logging.Alert
	}
	log.Printf(level, "worker process %d exited %s", c.process.Pid, c.exitCause())
}
