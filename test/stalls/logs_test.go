package stalls_test

import (
	"bufio"
	"compress/gzip"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"warmline/test/scenario"
)

// namedPipe returns a pipe that nobody reads yet.
func namedPipe(t *testing.T) (string, io.Reader) {
	path := scenario.Dir(t) + "/pipe"
	scenario.Must(t, syscall.Mkfifo(path, 0o666))
	scenario.Must(t, os.Chmod(path, 0o666))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	scenario.Must(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	return path, patientPipe{reader}
}

// A patientPipe gives each read the whole of [scenario.Patience].
type patientPipe struct{ file *os.File }

func (p patientPipe) Read(into []byte) (int, error) {
	_ = p.file.SetReadDeadline(time.Now().Add(scenario.Patience))
	return p.file.Read(into)
}

// wantLines reads until n lines with "/logged" have come.
func wantLines(t *testing.T, from io.Reader, n int) {
	t.Helper()
	lines := bufio.NewScanner(from)
	for got := 0; got < n; {
		if !lines.Scan() {
			t.Fatalf("%d lines of %d, then %v", got, n, lines.Err())
		}
		if strings.Contains(lines.Text(), "/logged") {
			got++
		}
	}
}

const pausedLog = `
	log_format long "$uri $http_referer";
	keepalive_requests 10000;
	server { listen {{listen}}; access_log off; location /logged { {{.log}} deny all; } location / { return 200 VERSION; } }`

func TestPausedLogHoldsUpOnlyItsRequestsAndGetsEveryLine(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "a blocked log blocks nginx's worker")
	const requests = 2000 // of 3 kB, which is more than may wait for a log
	for name, directive := range map[string]string{
		"plain": "access_log PIPE long;", "buffered": "access_log PIPE long buffer=64k;", "gzip": "access_log PIPE long gzip=1;",
		"variables": "access_log PIPE$arg_none long;", "errors": "error_log PIPE;",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path, reader := namedPipe(t)
			if name != "errors" {
				directive += "error_log /dev/null;"
			}
			p := config{Main: "worker_processes 1;", HTTP: strings.Replace(pausedLog, "VERSION", "old", 1),
				Data: map[string]string{"log": strings.Replace(directive, "PIPE", path, 1)}}.Start(t)
			// A log with variables is opened for each line, and the pipe must not end in between.
			writer, err := os.OpenFile(path, os.O_WRONLY, 0)
			scenario.Must(t, err)
			defer func() { _ = writer.Close() }()
			client, answers := p.Dial(), make(chan int, requests)
			go func() {
				defer close(answers)
				for range requests {
					answers <- client.Get("/logged", "Referer: "+noise(3000)).Status
				}
			}()
			// No event tells that the client is held, and a pause of the machine only makes the test easier.
			for seen := -1; seen < len(answers); time.Sleep(200 * time.Millisecond) {
				seen = len(answers)
			}
			if len(answers) == requests {
				t.Error("the log's backlog has no bound")
			}
			p.Get("/").Want(200, "old")
			p.Reload(strings.Replace(pausedLog, "VERSION", "new", 1))
			p.Get("/").Want(200, "new")

			go func() {
				for range answers {
				}
				p.Signal(syscall.SIGQUIT) // buffered lines are written at the exit
				if name == "gzip" {       // its reader looks past the last line
					_ = writer.Close()
				}
			}()
			lines := reader
			if name == "gzip" {
				lines, err = gzip.NewReader(reader)
				scenario.Must(t, err)
			}
			wantLines(t, lines, requests)
			p.Wait()
		})
	}
}

func TestStoppingWaitsForAPausedLog(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "a blocked log blocks nginx's worker")
	const requests = 100
	path, reader := namedPipe(t)
	p := config{HTTP: pausedLog, Data: map[string]string{"log": "error_log /dev/null; access_log " + path + " long;"}}.Start(t)
	client := p.Dial()
	for range requests {
		client.Get("/logged", "Referer: "+noise(3000)).WantStatus(403)
	}
	client.Close()
	p.Signal(syscall.SIGQUIT)
	p.WaitFor("error.log", "exiting")
	wantLines(t, reader, requests)
	p.Wait()
}

// noise returns text that hardly compresses.
func noise(n int) string {
	p := make([]byte, n/4*3)
	_, _ = rand.NewChaCha8([32]byte{byte(rand.Uint32()), byte(rand.Uint32())}).Read(p)
	return base64.StdEncoding.EncodeToString(p)
}
