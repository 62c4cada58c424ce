// FastCGI, uwsgi, SCGI and memcached: real servers, and scripted ones for what real ones do not do.
package backends_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func projectFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + name)
	scenario.Must(t, err)
	return string(text)
}

// A server is a real backend that can be restarted on its address.
type server struct {
	Addr, Dir string

	t       *testing.T
	command []string
	process *scenario.Process
}

func (s *server) start() *server {
	s.t.Helper()
	s.process = scenario.Run(s.t, s.Addr, exec.Command(s.command[0], s.command[1:]...))
	return s
}

// stop kills the server, and waits until its children have let go of the address too.
func (s *server) stop() {
	s.t.Helper()
	s.process.Kill()
	scenario.Eventually(s.t, "the server to end", func() bool {
		conn, err := scenario.Connect(s.Addr)
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
}

func (s *server) write(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.Dir, name)
	scenario.Must(s.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// startPHP runs php-fpm with static children and further lines for its pool. Scripts go in its Dir.
func startPHP(t *testing.T, children int, settings ...string) *server {
	t.Helper()
	s := &server{Addr: scenario.FreeAddr(t), Dir: scenario.Dir(t), t: t}
	config := s.write("fpm.conf", fmt.Sprintf("[global]\nerror_log = %s/fpm.log\n[www]\nlisten = %s\npm = static\npm.max_children = %d\n%s\n",
		s.Dir, s.Addr, children, strings.Join(settings, "\n")))
	s.command = []string{scenario.Need(t, "php-fpm", "php-fpm[0-9]*"), "--nodaemonize", "--allow-to-run-as-root", "--prefix", s.Dir, "-n", "-y", config}
	return s.start()
}

func startMemcached(t *testing.T, options ...string) *server {
	t.Helper()
	s := &server{Addr: scenario.FreeAddr(t), t: t}
	host, port, _ := net.SplitHostPort(s.Addr)
	s.command = append([]string{scenario.Need(t, "memcached"), "-u", "nobody", "-U", "0", "-t", "1", "-l", host, "-p", port}, options...)
	return s.start()
}

// counted forwards connections to addr, to count them.
func counted(t *testing.T, addr string) *scenario.Backend {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		onward, err := scenario.Connect(addr)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(onward, p.Reader)
			_ = onward.Close()
		}()
		_, _ = io.Copy(struct{ io.Writer }{p.TCPConn}, struct{ io.Reader }{onward})
	})
}

// repeat makes each client get the target so many times.
func repeat(t *testing.T, p *scenario.Proxy, clients, times int, target, want string) {
	t.Helper()
	var all sync.WaitGroup
	for range clients {
		c := p.Dial()
		all.Go(func() {
			for range times {
				if r := c.Get(target); r.Err != nil || r.Status != 200 || r.Body != want {
					t.Errorf("got status %d, body %.100q, error %v", r.Status, r.Body, r.Err)
					return
				}
			}
		})
	}
	all.Wait()
}

// example returns the http block of an example, with addresses replaced.
func example(t *testing.T, name string, replacements ...string) string {
	_, block, _ := strings.Cut(projectFile(t, "examples/"+name+"/nginx.conf"), "\nhttp {")
	replacer := strings.NewReplacer(append(replacements, "127.0.0.1:8080", "{{listen}}", "../../conf/", "")...)
	return replacer.Replace(strings.TrimSuffix(block, "}\n"))
}

func confFiles(t *testing.T) map[string]string {
	files := map[string]string{}
	for _, name := range []string{"mime.types", "fastcgi.conf", "fastcgi_params", "uwsgi_params", "scgi_params"} {
		files[name] = projectFile(t, "conf/"+name)
	}
	return files
}
