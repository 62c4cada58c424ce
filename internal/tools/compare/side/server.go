package side

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"time"
)

// startPatience is how long a server may take to start.
const startPatience = 2 * time.Minute

// A server is the program under comparison.
type server struct {
	ended chan error

	mutex sync.Mutex
	// output is the start of its standard error.
	output []byte
}

func (s *server) Write(text []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.output) < 64<<10 {
		s.output = append(s.output, text...)
	}
	return len(text), nil
}

// failure tells whether the program has ended badly. One that has become a daemon ends well.
func (s *server) failure() error {
	select {
	case err := <-s.ended:
		if err == nil {
			return nil
		}
		s.mutex.Lock()
		defer s.mutex.Unlock()
		return fmt.Errorf("it does not run (%w):\n%s", err, bytes.TrimSpace(s.output))
	default:
		return nil
	}
}

var (
	versionText = regexp.MustCompile(`version: \w+/([\d.]+)`)
	buildPath   = regexp.MustCompile(`--([a-z-]+)=(\S+)`)
)

func (s *stage) command(args ...string) *exec.Cmd {
	return &exec.Cmd{Path: s.Program, Args: append([]string{"nginx"}, args...)}
}

func (s *stage) startServer() error {
	about, err := s.command("-V").CombinedOutput()
	version := versionText.FindSubmatch(about)
	if version == nil {
		return fmt.Errorf("%s -V names no version of nginx: %w", s.Program, cmp.Or(err, errors.New("is it another program?")))
	}
	s.facts.Version = string(version[1])
	s.prepareDefaults(string(about))
	// A daemon keeps its standard error open. Waiting for the end of that would never end.
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	command := s.command(s.Args...)
	command.Stderr = writer
	err = cmp.Or(command.Start(), writer.Close())
	if err != nil {
		return err
	}
	copied := make(chan struct{})
	go func() {
		_, _ = io.Copy(&s.server, reader)
		close(copied)
	}()
	s.server.ended = make(chan error, 1)
	go func() {
		err := command.Wait()
		select {
		case <-copied:
		case <-time.After(time.Second):
		}
		s.server.ended <- err
	}()
	return s.awaitServer()
}

// prepareDefaults sees to the logs that the program was built to open.
func (s *stage) prepareDefaults(about string) {
	built := map[string]string{}
	for _, match := range buildPath.FindAllStringSubmatch(about, -1) {
		built[match[1]] = match[2]
	}
	for option, standard := range map[string]string{"http-log-path": "logs/access.log", "error-log-path": "logs/error.log"} {
		log := cmp.Or(built[option], standard)
		if !filepath.IsAbs(log) {
			log = filepath.Join(cmp.Or(s.Prefix, built["prefix"]), log)
		}
		discard(log)
	}
}

func (s *stage) awaitServer() error {
	waiting := s.Endpoints
	for start := time.Now(); len(waiting) > 0; {
		if conn, err := s.dial(waiting[0], netip.Addr{}); err == nil {
			_ = conn.Close()
			waiting = waiting[1:]
			continue
		}
		if err := s.server.failure(); err != nil {
			return err
		}
		if time.Since(start) > startPatience {
			return fmt.Errorf("it does not listen on %s", cmp.Or(waiting[0].Socket, waiting[0].Addr.String()))
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}
