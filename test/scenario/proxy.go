package scenario

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"text/template"
)

// A Config is a scenario's configuration. Main and HTTP are text/templates, in
// which {{listen}} is the proxy's address, {{listen "name"}} another free
// address, {{dir}} its prefix, and the dot the scenario's own data.
type Config[D any] struct {
	// Main goes in the main context, and Events in the events block.
	Main, Events string
	// HTTP goes in the http block. It logs no requests unless it says so, and its root is the prefix.
	HTTP string
	// Files are written under the prefix first.
	Files map[string]string
	Data  D
	// Alerts allows [alert] lines in the error log.
	Alerts bool
	// Nginx, if set, is an nginx to run in place of the program, such as [Reference].
	Nginx string
}

// A Proxy is the program, running.
type Proxy struct {
	*Process
	Dir string

	t      testing.TB
	nginx  string
	render func(http string)

	// addrsMu lets clients ask for an address while a reload adds one.
	addrsMu sync.Mutex
	addrs   map[string]string
}

// Start runs the program with the content of an http block, until the test ends.
func Start[D any](t testing.TB, http string, data D) *Proxy {
	t.Helper()
	return Config[D]{HTTP: http, Data: data}.Start(t)
}

// None is the data of a scenario that has none.
var None struct{}

const frame = `daemon off; pid nginx.pid; error_log error.log info; %s
events { %s }
http { root {{dir}}; %s
client_body_temp_path body_temp; proxy_temp_path proxy_temp;
fastcgi_temp_path fastcgi_temp; uwsgi_temp_path uwsgi_temp; scgi_temp_path scgi_temp;
%s
}
`

// Write prepares the prefix without starting anything.
func (c Config[D]) Write(t testing.TB) *Proxy {
	t.Helper()
	p := &Proxy{Dir: Dir(t), t: t, nginx: cmp.Or(c.Nginx, Nginx), addrs: map[string]string{}}
	for name, content := range c.Files {
		p.WriteFile(name, content)
	}
	if p.nginx != "" && os.Geteuid() == 0 && !strings.Contains(c.Main, "user ") {
		c.Main += "user nobody nogroup;" // the default group does not exist on Debian
	}
	p.render = func(http string) {
		t.Helper()
		logs := "access_log off;"
		if strings.Contains(http, "access_log") {
			logs = "" // "off" would override a log at the same level
			Must(t, os.MkdirAll(p.Path("var/log/nginx"), 0o755))
		}
		parsed, err := template.New("nginx.conf").Funcs(template.FuncMap{
			"listen": func(name ...string) string { return p.AddrOf(strings.Join(name, "")) },
			"dir":    func() string { return p.Dir },
		}).Parse(fmt.Sprintf(frame, c.Main, c.Events, logs, http))
		Must(t, err)
		var text strings.Builder
		Must(t, parsed.Execute(&text, c.Data))
		p.WriteFile("nginx.conf", text.String())
	}
	p.render(c.HTTP)
	return p
}

// Start runs the program until the test ends, and then checks that nothing went badly wrong.
func (c Config[D]) Start(t testing.TB) *Proxy {
	t.Helper()
	p := c.Write(t)
	p.Launch()
	t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		p.Wait()
		log := p.File("error.log") + p.Output()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") || !c.Alerts && strings.Contains(log, "[alert]") {
			t.Error("the log shows a fault")
		}
		if t.Failed() {
			t.Logf("error.log:\n%s", log[max(0, len(log)-6000):])
		}
	})
	return p
}

// Command returns the program with the scenario's -p, -c and -e, and further arguments.
func (p *Proxy) Command(args ...string) *exec.Cmd {
	return exec.Command(cmp.Or(p.nginx, Binary(p.t)), append([]string{"-p", p.Dir + "/", "-c", "nginx.conf", "-e", "error.log"}, args...)...)
}

// Launch starts the program, again if it has been stopped, and waits until it serves.
func (p *Proxy) Launch() {
	p.t.Helper()
	const ready = "start worker process "
	before := strings.Count(p.File("error.log"), ready)
	p.Process = launch(p.t, p.Command())
	Eventually(p.t, "the proxy to start", func() bool {
		if p.Exited() {
			p.t.Fatalf("the proxy has exited:\n%s", p.Output())
		}
		return strings.Count(p.File("error.log"), ready) > before
	})
}

// Addr is {{listen}}.
func (p *Proxy) Addr() string { return p.AddrOf("") }

// AddrOf is {{listen "name"}}.
func (p *Proxy) AddrOf(name string) string {
	p.addrsMu.Lock()
	defer p.addrsMu.Unlock()
	if p.addrs[name] == "" {
		p.addrs[name] = FreeAddr(p.t)
	}
	return p.addrs[name]
}

// Dial opens a connection to {{listen}}.
func (p *Proxy) Dial() *Client {
	p.t.Helper()
	return Dial(p.t, p.Addr())
}

// Get makes one request on a connection of its own.
func (p *Proxy) Get(target string, fields ...string) *Response {
	p.t.Helper()
	c := p.Dial()
	defer c.Close()
	return c.Get(target, fields...)
}

// Path returns a path under the prefix.
func (p *Proxy) Path(name string) string { return filepath.Join(p.Dir, name) }

// WriteFile writes a file under the prefix.
func (p *Proxy) WriteFile(name, content string) {
	p.t.Helper()
	Must(p.t, os.MkdirAll(filepath.Dir(p.Path(name)), 0o755))
	Must(p.t, os.WriteFile(p.Path(name), []byte(content), 0o644))
}

// File returns a file under the prefix, or "" if there is none.
func (p *Proxy) File(name string) string {
	text, _ := os.ReadFile(p.Path(name))
	return string(text)
}

// WaitFor waits until a file under the prefix matches a regular expression, and returns the groups.
func (p *Proxy) WaitFor(name, pattern string) (groups []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	Eventually(p.t, fmt.Sprintf("%s to match %s", name, pattern), func() bool {
		groups = re.FindStringSubmatch(p.File(name))
		return groups != nil
	})
	return groups
}

// Rewrite replaces the content of the http block, without reloading.
func (p *Proxy) Rewrite(http string) {
	p.t.Helper()
	p.render(http)
}

// Reload replaces the content of the http block, and waits until it is in use.
func (p *Proxy) Reload(http string) {
	p.t.Helper()
	p.render(http)
	p.ReloadFile()
}

// ReloadFile waits until nginx.conf, as it now stands, is in use.
func (p *Proxy) ReloadFile() {
	p.t.Helper()
	done := "the new configuration is in use"
	if p.nginx != "" {
		done = "gracefully shutting down"
	}
	before := strings.Count(p.File("error.log"), done)
	p.Signal(syscall.SIGHUP)
	Eventually(p.t, "the reload", func() bool { return strings.Count(p.File("error.log"), done) > before })
}

// Stop stops the program gracefully, which flushes its logs.
func (p *Proxy) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGQUIT)
	p.Wait()
}

// Worker returns the ID of the newest worker process.
func (p *Proxy) Worker() int {
	p.t.Helper()
	pid, _ := strconv.Atoi(p.WaitFor("error.log", `(?s).*start worker process (\d+)`)[1])
	return pid
}

// WorkerMemory returns a field of the worker's /proc status, such as "VmHWM" or "VmRSS", in bytes.
func (p *Proxy) WorkerMemory(field string) int {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Worker()))
	Must(p.t, err)
	kib, _ := strconv.Atoi(regexp.MustCompile(field + `:\s+(\d+)`).FindStringSubmatch(string(status))[1])
	return kib << 10
}
