package scenario

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A Process is a program that a test has started. It and its children end with the test.
type Process struct {
	Cmd *exec.Cmd

	t      testing.TB
	output string
	done   chan struct{}
}

func launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, output: filepath.Join(Dir(t), "output"), done: make(chan struct{})}
	out, err := os.Create(p.output)
	Must(t, err)
	defer func() { _ = out.Close() }()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.Stdout = out
	cmd.Stderr = out
	cmd.SysProcAttr.Setpgid = true
	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait returns the status
		close(p.done)
	}()
	t.Cleanup(p.Kill)
	return p
}

// Output returns what the process has printed.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.output)
	return string(text)
}

// Exited tells whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends a signal to the process.
func (p *Process) Signal(sig syscall.Signal) { _ = p.Cmd.Process.Signal(sig) }

// Wait waits for the process to end, and returns its exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.t.Fatalf("%s does not end", p.Cmd.Path)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Kill ends the process and its children at once, as a crash would.
func (p *Process) Kill() {
	_ = syscall.Kill(-p.Cmd.Process.Pid, syscall.SIGKILL)
	<-p.done
}
