package http3_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"warmline/test/scenario"
)

func TestAConnectionSurvivesAReloadUnlessItWouldBeRefused(t *testing.T) {
	const site = `server { listen {{listen}} quic; %s return 200 "%s $connection_requests"; }`
	p := start(t, fmt.Sprintf(site, "", "old"), nil)
	h := dial(t, p.Addr())
	h.want("/", 200, "old 1")
	p.Reload(certificate + fmt.Sprintf(site, "", "new"))
	h.want("/", 200, "new 2")
	p.Reload(certificate + fmt.Sprintf(site, "ssl_verify_client on; ssl_client_certificate own.pem;", "secret"))
	if a := h.do("GET", "/", nil); a.err == nil {
		t.Errorf("a client that was never asked for a certificate got %d", a.status)
	}
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	p := start(t, `server { listen {{listen}} quic; } # its timeout is for the handshake
		server { listen {{listen}} quic; server_name localhost; client_header_timeout 100ms; }`, nil)
	wantClosed(t, dialQUIC(t, p.Addr(), tlsFor("localhost")), 0x100)
}

func TestAClientMayMove(t *testing.T) {
	p := start(t, `server { listen {{listen}} quic; return 200 "$remote_addr $connection_requests"; }`, nil)
	from := func(host byte) *quic.Transport {
		socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, host)})
		scenario.Must(t, err)
		t.Cleanup(func() { _ = socket.Close() })
		return &quic.Transport{Conn: socket}
	}
	conn, err := from(2).Dial(patiently(t), net.UDPAddrFromAddrPort(netip.MustParseAddrPort(p.Addr())), tlsFor("localhost"), patientHandshake)
	scenario.Must(t, err)
	h := &client{new(http3.Transport).NewClientConn(conn), conn, t, "localhost"}
	h.want("/", 200, "127.0.0.2 1")
	path, err := conn.AddPath(from(3))
	scenario.Must(t, err)
	scenario.Must(t, path.Probe(patiently(t)))
	scenario.Must(t, path.Switch())
	scenario.Eventually(t, "the new address", func() bool { return strings.HasPrefix(h.do("GET", "/", nil).body, "127.0.0.3 ") })
}

func TestClientsOfACrashedWorkerAreToldAtOnce(t *testing.T) {
	c := config(t, `server { listen {{listen}} quic; return 200; }`, nil)
	c.Alerts = true
	p := c.Start(t)
	h, crashed := dial(t, p.Addr()), p.Worker()
	h.want("/", 200, "")
	scenario.Must(t, syscall.Kill(crashed, syscall.SIGKILL))
	scenario.Eventually(t, "a new worker", func() bool { return p.Worker() != crashed })
	if a := h.do("GET", "/"+strings.Repeat("x", 100), nil); !errors.As(a.err, new(*quic.StatelessResetError)) {
		t.Errorf("got %d, %v", a.status, a.err)
	}
}

// adopt returns the supervisor in the pid file, and has it stopped at the end of the test.
func adopt(t *testing.T, p *scenario.Proxy) int {
	pid, _ := strconv.Atoi(p.WaitFor("nginx.pid", `^(\d+)\n`)[1])
	process, err := os.FindProcess(pid)
	scenario.Must(t, err)
	t.Cleanup(func() { _ = process.Signal(syscall.SIGTERM) })
	return pid
}

// post repeats a request as a browser would: after a GOAWAY, on a new connection.
func post(t *testing.T, addr string, stop *atomic.Bool, done *atomic.Int64) {
	transport := &http3.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, QUICConfig: patientHandshake}
	defer func() { _ = transport.Close() }()
	poster := http.Client{Transport: transport, Timeout: scenario.Patience}
	for !stop.Load() {
		response, err := poster.Post("https://"+addr+"/", "text/plain", strings.NewReader("order"))
		if err != nil {
			t.Error(err)
			return
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err != nil || string(body) != "order" {
			t.Errorf("%s %q, %v", response.Status, body, err)
			return
		}
		done.Add(1)
	}
}

func TestAnUpgradeFailsNoRequest(t *testing.T) {
	var runs, done atomic.Int64
	c := config(t, `keepalive_requests 1000000; server {
			listen {{listen}} quic;
			location / { proxy_pass http://{{.}}; }
			location /file { }
		}`, func(w http.ResponseWriter, r *http.Request) {
		runs.Add(1)
		echo(w, r)
	})
	c.Main = "worker_processes 2;"
	c.Files["file"] = noise(8 << 20)
	p := c.Write(t)
	p.WriteFile("nginx.conf", strings.Replace(p.File("nginx.conf"), "daemon off;", "", 1))
	scenario.Must(t, p.Command().Run())
	first, firstWorker := adopt(t, p), p.Worker()

	var stop atomic.Bool
	var posters sync.WaitGroup
	defer posters.Wait()
	defer stop.Store(true)
	for range 4 {
		posters.Go(func() { post(t, p.Addr(), &stop, &done) })
	}
	advance := func() {
		goal := done.Load() + 100
		scenario.Eventually(t, "requests", func() bool { return done.Load() >= goal || t.Failed() })
	}
	request, _ := http.NewRequest("GET", "https://localhost/file", nil)
	download, err := dial(t, p.Addr()).RoundTrip(request)
	scenario.Must(t, err)
	defer func() { _ = download.Body.Close() }()
	advance()

	// While both serve, either may read any packet.
	scenario.Must(t, syscall.Kill(first, syscall.SIGUSR2))
	scenario.Eventually(t, "the second worker", func() bool { return p.Worker() != firstWorker })
	adopt(t, p)
	for range 8 {
		dial(t, p.Addr()).want("/file", 206, c.Files["file"][:100000], "Range: bytes=0-99999")
	}
	scenario.Must(t, syscall.Kill(first, syscall.SIGQUIT))
	scenario.Eventually(t, "the handover", func() bool { return p.File("nginx.pid.oldbin") == "" })
	advance()
	if body, err := io.ReadAll(download.Body); err != nil || string(body) != c.Files["file"] {
		t.Errorf("the download from the old worker gave %d bytes, %v", len(body), err)
	}
	p.WaitFor("error.log", fmt.Sprintf("worker process %d exited with code 0", firstWorker))

	for range 3 {
		scenario.Must(t, exec.Command(scenario.Binary(t), "upgrade", "-p", p.Dir, "-c", "nginx.conf").Run())
		adopt(t, p)
		advance()
	}
	stop.Store(true)
	posters.Wait()
	if log := p.File("error.log"); runs.Load() != done.Load() || t.Failed() || strings.Contains(log, "DATA RACE") {
		t.Errorf("%d POSTs ran %d times\n%s", done.Load(), runs.Load(), log[max(0, len(log)-4000):])
	}
}
