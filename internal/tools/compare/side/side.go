// Package side runs one server of a comparison, with its client and its stand-ins, in a process that is isolated.
package side

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"warmline/internal/tools/compare/probe"
	"warmline/internal/tools/compare/sandbox"
	"warmline/internal/tools/compare/site"
)

// A Plan says what a side runs.
type Plan struct {
	// Program is started under the name nginx, with Args.
	Program string
	Args    []string
	site.Needs
	// Patience is how long a response is waited for, and Settle how long after it a backend's visit.
	Patience, Settle time.Duration
	// Reuse lets the client keep connections and TLS sessions.
	Reuse bool
}

// Facts are what a side knows once its server runs.
type Facts struct {
	// Version is the nginx release that the program is, or follows.
	Version string
	// Addresses has those of each of the plan's host names.
	Addresses map[string][]netip.Addr
	// Missing lists the paths that the server cannot see.
	Missing []string
}

// A message comes from the side's process: first its facts, and then a result for each request.
type message struct {
	Facts   Facts
	Result  probe.Result
	Failure string
}

// A Side is the handle of that process.
type Side struct {
	Facts
	command  *exec.Cmd
	requests *gob.Encoder
	messages *gob.Decoder
	stderr   bytes.Buffer
}

// argument tells this program that it is a side.
const argument = "--compare-side"

// Start begins to set a side up. [Side.Ready] must follow, and [Side.Close].
func Start(ctx context.Context, plan Plan) (*Side, error) {
	s := &Side{command: exec.CommandContext(ctx, "/proc/self/exe", argument)}
	s.command.SysProcAttr = sandbox.Attributes()
	s.command.Stderr = &s.stderr
	s.command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		// These would lead the server to the live one's sockets.
		return strings.HasPrefix(variable, "NGINX=") || strings.HasPrefix(variable, "NOTIFY_SOCKET=")
	})
	in, err := s.command.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := s.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	err = s.command.Start()
	if err != nil {
		return nil, notIsolated(err)
	}
	s.requests = gob.NewEncoder(in)
	s.messages = gob.NewDecoder(out)
	_ = s.requests.Encode(plan) // a failure shows in Ready
	return s, nil
}

func notIsolated(cause error) error {
	return fmt.Errorf("it cannot be isolated here, so it was not started (%w); this takes namespaces, overlay and veth: "+
		"run as root, and in a container as a privileged one", cause)
}

// Ready waits until the server serves.
func (s *Side) Ready() error {
	m, err := s.next()
	s.Facts = m.Facts
	return err
}

// Send queues a request. It may wait for earlier ones, and so needs a goroutine other than that of [Side.Receive].
func (s *Side) Send(r *probe.Request) error { return s.requests.Encode(r) }

// Receive returns the result of the oldest request that was sent.
func (s *Side) Receive() (*probe.Result, error) {
	m, err := s.next()
	return &m.Result, err
}

func (s *Side) next() (m message, err error) {
	err = s.messages.Decode(&m)
	if err != nil {
		s.Close()
		return m, fmt.Errorf("its process ended (%s) %s", s.command.ProcessState, bytes.TrimSpace(s.stderr.Bytes()))
	}
	if m.Failure != "" {
		return m, errors.New(m.Failure)
	}
	return m, nil
}

// Close ends the process, and with it the server and all that it wrote.
func (s *Side) Close() {
	_ = s.command.Process.Kill()
	_ = s.command.Wait()
}
