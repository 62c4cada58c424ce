package main

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"text/template"
	"time"
)

//go:embed files
var files embed.FS

var configs = template.Must(template.ParseFS(files, "files/nginx.conf", "files/haproxy.cfg"))

// A lab is a folder and the servers that run from it.
type lab struct {
	dir    string
	wanted *regexp.Regexp
	report report
	// started numbers the servers, to give each its own folder and port.
	started  int
	backends map[backend]bool
	far      *farSide
}

func newLab(dir string, wanted *regexp.Regexp) (*lab, error) {
	l := &lab{dir: dir, wanted: wanted, backends: map[backend]bool{}}
	errs := []error{
		os.CopyFS(dir, files), writePages(dir + "/www"), command("ip", "link", "set", "lo", "up"),
		os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("2000000"), 0),
		command("sh", "-ec", `cd $0; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
			-keyout key.pem -out cert.pem; cat cert.pem key.pem >both.pem
			openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout rsa-2048.pem -out rsa-2048.pem`, dir),
	}
	// Setting the limit makes Go pass it on to the servers.
	var limit syscall.Rlimit
	errs = append(errs, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	l.report.setting = describeSetting()
	return l, errors.Join(errs...)
}

func describeSetting() string {
	firstLine := func(name string, args ...string) string {
		text, _ := output(exec.Command(name, args...))
		line, _, _ := strings.Cut(text, "\n")
		line, _, _ = strings.Cut(line, " - ")
		return strings.TrimSpace(line[strings.LastIndex(line, ": ")+1:])
	}
	return fmt.Sprintf("%s, %d cores, Linux %s. %s (%s), %s, %s. Medians of %d rounds of %v.",
		firstLine("grep", "model name", "/proc/cpuinfo"), runtime.NumCPU()+1, firstLine("uname", "-r"),
		firstLine(*warmline, "-v"), runtime.Version(), firstLine(*nginx, "-v"), firstLine("haproxy", "-v"), *rounds, *length)
}

// A setup fills in the configurations in files/.
type setup struct {
	Backend, Pool, HTTP, Server, HAProxy string
	TLS                                  bool
	Loops, Connections                   int
	// Stream relays TCP, in place of HTTP.
	Stream bool
	// Enter goes before the command.
	Enter []string

	Dir, Listen, StreamModule string
}

// A server is a running program.
type server struct {
	name, addr string
	cmd        *exec.Cmd
}

func (l *lab) newFolder() (string, error) {
	l.started++
	dir := filepath.Join(l.dir, fmt.Sprint(l.started))
	return dir, os.Mkdir(dir, 0o755)
}

// configure returns the command for "nginx", "warmline" or "haproxy".
func (l *lab) configure(program string, s *setup) ([]string, error) {
	dir, err := l.newFolder()
	s.Dir = l.dir
	if s.Listen == "" {
		s.Listen = fmt.Sprint("127.0.0.1:", 10000+l.started)
	}
	if s.Stream && program == "nginx" {
		s.StreamModule = streamModule()
	}
	name, args := "nginx.conf", []string{map[string]string{"nginx": *nginx, "warmline": *warmline}[program],
		"-p", dir + "/", "-c", "nginx.conf", "-e", "error.log"}
	if program == "haproxy" {
		name = "haproxy.cfg"
		args = []string{"haproxy", "-f", dir + "/haproxy.cfg"}
	}
	var text bytes.Buffer
	return args, errors.Join(err, configs.ExecuteTemplate(&text, name, s), os.WriteFile(dir+"/"+name, text.Bytes(), 0o644))
}

// streamModule returns the file of nginx's stream module, or "" if that is built in.
func streamModule() string {
	binary, _ := exec.LookPath(*nginx) // starting it fails too
	module := filepath.Join(filepath.Dir(binary), "../lib/nginx/modules/ngx_stream_module.so")
	if _, err := os.Stat(module); err != nil {
		return ""
	}
	return module
}

// startProxy gives the proxy the first core, or with more loops as many.
func (l *lab) startProxy(program string, s setup) (*server, error) {
	args, err := l.configure(program, &s)
	if err != nil {
		return nil, err
	}
	return start(program, s.Listen, slices.Concat(s.Enter, []string{"taskset", "-c", fmt.Sprint("0-", max(s.Loops, 1)-1)}, args))
}

func start(name, addr string, args []string) (*server, error) {
	s := &server{name: name, addr: addr, cmd: exec.Command(args[0], args[1:]...)}
	log, err := os.CreateTemp(os.Getenv(isolated), "output")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	s.cmd.Stdout = log
	s.cmd.Stderr = log
	err = s.cmd.Start()
	if err != nil {
		return nil, fmt.Errorf("%s is needed: %w", name, err)
	}
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return s, conn.Close()
		}
	}
	s.stop()
	said, _ := os.ReadFile(log.Name())
	return nil, fmt.Errorf("%s did not start:\n%s", name, said)
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	_ = s.cmd.Wait()
}

// processes lists the server's processes and their children.
func (s *server) processes() []string {
	pids := []string{fmt.Sprint(s.cmd.Process.Pid)}
	for i := 0; i < len(pids); i++ {
		lists, _ := filepath.Glob("/proc/" + pids[i] + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			pids = append(pids, strings.Fields(string(children))...)
		}
	}
	return pids
}

// sum adds up a number from a file of each process.
func (s *server) sum(mask string, number *regexp.Regexp) (total float64) {
	for _, pid := range s.processes() {
		paths, _ := filepath.Glob("/proc/" + pid + "/" + mask)
		for _, path := range paths {
			var n float64
			if text, _ := os.ReadFile(path); number.Match(text) {
				_, _ = fmt.Sscan(string(number.FindSubmatch(text)[1]), &n)
			}
			total += n
		}
	}
	return total
}

// cpu returns the microseconds that the server has run, in the kernel too.
func (s *server) cpu() float64 { return s.sum("task/*/schedstat", regexp.MustCompile(`^(\d+)`)) / 1000 }

// memory returns the bytes of the server's own data.
func (s *server) memory() float64 {
	return s.sum("smaps_rollup", regexp.MustCompile(`Pss_Anon:\s+(\d+)`)) * 1024
}
