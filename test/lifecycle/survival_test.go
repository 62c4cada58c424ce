package lifecycle_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"warmline/test/scenario"
)

func subcommand(t *testing.T, p *scenario.Proxy, args ...string) *exec.Cmd {
	return exec.Command(scenario.Binary(t), append(args, "-p", p.Dir, "-c", "nginx.conf")...)
}

func waitUntilEnded(t *testing.T, pid int) {
	t.Helper()
	scenario.Eventually(t, fmt.Sprint("process ", pid, " to end"), func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return err != nil || strings.Contains(string(status), "State:\tZ")
	})
}

// orphaned starts a proxy and kills its supervisor.
func orphaned(t *testing.T, http string, backend *scenario.Backend) (p *scenario.Proxy, worker int) {
	t.Parallel()
	scenario.Differs(t, "nothing but kill reaches its workers then")
	p = scenario.Config[*scenario.Backend]{HTTP: http, Data: backend, Alerts: true}.Start(t)
	worker = p.Worker()
	p.Signal(syscall.SIGKILL)
	p.WaitFor("error.log", "serves on alone")
	return p, worker
}

func TestAWorkerWithoutItsSupervisorServesUntilItIsStopped(t *testing.T) {
	for _, signal := range []string{"stop", "quit"} {
		t.Run(signal, func(t *testing.T) {
			p, worker := orphaned(t, answering("ok"), nil)
			p.Get("/").Want(200, "ok")
			wantExit(t, p.Command("-s", "reload"), 1, "the supervisor is gone", "start the server again")
			wantExit(t, p.Command("-s", signal), 0)
			waitUntilEnded(t, worker)
			p.Launch()
			p.Get("/").Want(200, "ok")
		})
	}
}

func TestANewStartTakesOverFromSuchAWorker(t *testing.T) {
	backend := scenario.Serve(t, func(http.ResponseWriter, *http.Request) {})
	const config = `upstream app { server {{.Addr}}; } server { listen {{listen}}; location / { return 200 %s; } location /app { proxy_pass http://app; } }`
	p, worker := orphaned(t, fmt.Sprintf(config, "old"), backend)
	wantExit(t, subcommand(t, p, "drain", backend.Addr), 0)
	load := scenario.StartLoad(t, p.Addr(), 4, scenario.Getting("/"))
	load.Advance(20)

	p.Rewrite(fmt.Sprintf(config, "new") + "server { listen {{.Addr}}; }")
	wantExit(t, p.Command(), 1, "Address already in use")
	p.Get("/").Want(200, "old")

	p.Rewrite(fmt.Sprintf(config, "new"))
	p.Launch()
	waitUntilEnded(t, worker)
	load.Advance(20)
	load.Stop()
	p.Get("/").Want(200, "new")
	p.Get("/app").WantStatus(502)
	wantExit(t, p.Command(), 1, "Address already in use")
}

func TestSuchAWorkerLeavesWhenNoCommandCouldReachIt(t *testing.T) {
	in := install(t, scenario.Binary(t))
	worker := in.Worker()
	scenario.Must(t, syscall.Kill(in.pid, syscall.SIGUSR2))
	in.WaitFor("nginx.pid.oldbin", fmt.Sprintf("^%d\n", in.pid))
	adopt(t, in.Proxy, "nginx.pid")
	scenario.Must(t, syscall.Kill(in.pid, syscall.SIGKILL))
	waitUntilEnded(t, worker)
	in.Get("/").WantStatus(200)
}

// nameServer answers every question with the loopback address, until it is down.
func nameServer(t *testing.T, down *atomic.Bool) string {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	scenario.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		packet := make([]byte, 512)
		for {
			n, peer, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			var m dnsmessage.Message
			if down.Load() || m.Unpack(packet[:n]) != nil {
				continue
			}
			m.Response = true
			m.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET, TTL: 1},
				Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
			}}
			answer, _ := m.Pack()
			_, _ = socket.WriteTo(answer, peer)
		}
	}()
	return socket.LocalAddr().String()
}

func TestAddressesAndDrainsOutliveACrashAndAnUpgrade(t *testing.T) {
	in := install(t, scenario.Binary(t))
	var down atomic.Bool
	staying := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "staying") })
	leaving := scenario.Serve(t, func(http.ResponseWriter, *http.Request) {})
	_, port, _ := net.SplitHostPort(staying.Addr)
	in.Rewrite(fmt.Sprintf(`resolver %s ipv6=off; upstream app { zone app 1m; server %s; server app.test:%s resolve; }
		server { listen {{listen}}; location / { proxy_pass http://app; } }`, nameServer(t, &down), leaving.Addr, port))
	wantExit(t, in.Command("-s", "reload"), 0)
	waitForAnswer(t, in.Proxy, "staying")
	wantExit(t, subcommand(t, in.Proxy, "drain", "app", leaving.Addr), 0)
	down.Store(true)
	wantOnlyStaying := func() {
		t.Helper()
		for range 4 {
			in.Get("/").Want(200, "staying")
		}
	}

	crashed := in.Worker()
	scenario.Must(t, syscall.Kill(crashed, syscall.SIGKILL))
	waitUntilEnded(t, crashed)
	wantOnlyStaying()
	scenario.Eventually(t, "a new worker", func() bool { return in.Worker() != crashed })

	replaced := in.Worker()
	in.upgrade(0)
	waitUntilEnded(t, replaced)
	wantOnlyStaying()
}

func TestListenersComeFromASocketUnit(t *testing.T) {
	p := written(t, `server { listen {{listen}}; listen {{listen "other"}}; return 200 ok; }`)
	cmd := p.Command()
	cmd.Env = append(os.Environ(), "NGINX=3:4;")
	var plainTCP net.ListenConfig
	plainTCP.SetMultipathTCP(false) // Go's default, which nginx would replace with a socket of its own
	for _, addr := range []string{p.Addr(), p.AddrOf("other")} {
		listener, err := plainTCP.Listen(t.Context(), "tcp", addr)
		scenario.Must(t, err)
		file, err := listener.(*net.TCPListener).File()
		scenario.Must(t, err)
		t.Cleanup(func() { _ = errors.Join(file.Close(), listener.Close()) })
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	scenario.Launch(t, cmd)
	p.Get("/").Want(200, "ok")
	scenario.Dial(t, p.AddrOf("other")).Get("/").Want(200, "ok")
}
