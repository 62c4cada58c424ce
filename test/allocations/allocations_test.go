// The server runs inside the test here, beside a client and a backend that allocate nothing themselves.
package allocations_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/engine"
	"warmline/internal/loop"
	"warmline/internal/process"
	"warmline/test/scenario"
)

type disk struct{}

func (disk) ReadFile(path string) ([]byte, error)    { return os.ReadFile(path) }
func (disk) Glob(mask string) ([]string, error)      { return filepath.Glob(mask) }
func (disk) LookupHost(string) ([]netip.Addr, error) { return nil, os.ErrNotExist }

// bind does the supervisor's part.
func bind(t *testing.T, udp bool) (*os.File, net.Addr) {
	if udp {
		listener, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		scenario.Must(t, err)
		defer func() { _ = listener.Close() }()
		socket, err := listener.File()
		scenario.Must(t, err)
		return socket, listener.LocalAddr()
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	scenario.Must(t, err)
	defer func() { _ = listener.Close() }()
	socket, err := listener.File()
	scenario.Must(t, err)
	scenario.Must(t, unix.SetsockoptInt(int(socket.Fd()), unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	return socket, listener.Addr()
}

// serve runs the content of an http block, and returns a connection to its LISTEN.
func serve(t *testing.T, block string) net.Conn { return serveMain(t, "http {"+block+"}") }

// serveMain is serve for the content of the main context.
func serveMain(t *testing.T, main string) net.Conn {
	socket, addr := bind(t, strings.Contains(main, "LISTEN udp"))
	dir := t.TempDir()
	paths := engine.Paths{Prefix: dir, ConfFile: dir + "/nginx.conf", LogDir: dir, RunDir: dir, StateDir: dir}
	text := "events {} " + strings.ReplaceAll(main, "LISTEN", addr.String())
	scenario.Must(t, os.WriteFile(paths.ConfFile, []byte(text), 0o644))
	scenario.Must(t, os.WriteFile(dir+"/file.txt", make([]byte, 7834), 0o644))

	l, err := loop.New(0)
	scenario.Must(t, err)
	go l.Run()
	rt := engine.NewRuntime([]*loop.Loop{l})
	config, errs := process.NewBuilder(rt, engine.Env{Host: disk{}, Paths: paths, Identity: engine.Identity{Name: "warmline"}}).Build()
	if errs != nil {
		t.Fatal(errs)
	}
	rt.Start(config, map[engine.SocketID]int{config.Sockets[0].SocketID: int(socket.Fd())}, engine.Limits{})
	conn, err := net.Dial(addr.Network(), addr.String())
	scenario.Must(t, err)
	t.Cleanup(func() {
		_ = conn.Close()
		<-rt.Drain(0)
		rt.Stop()
		l.Stop()
		_ = socket.Close()
	})
	return conn
}

// backend gives every request, which must end with the marker, the same answer.
func backend(t *testing.T, marker, answer string) string {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		in, end, out := make([]byte, 0, 16<<10), []byte(marker), []byte(answer)
		for {
			n, err := p.Read(in[len(in):cap(in)])
			if err != nil {
				return
			}
			in = in[:len(in)+n]
			if bytes.HasSuffix(in, end) {
				in = in[:0]
				_, _ = p.Write(out)
			}
		}
	}).Addr
}

const site = `access_log access.log combined; add_header X-Frame-Options SAMEORIGIN;
	location = /favicon.ico { return 204; }
	location ~ /\.(?!well-known) { deny all; }
	location ~* \.(css|js|png|jpe?g|woff2)$ { root .; }
	location /api/ {
		proxy_pass http://app;
		proxy_set_header Host $host;
		proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
		proxy_set_header X-Forwarded-Proto $scheme;
		proxy_set_header Upgrade $http_upgrade;
		proxy_set_header Connection $connection_upgrade;
	}`

func TestWarmRequestsAllocateNothing(t *testing.T) {
	scenario.Differs(t, "it looks inside the program")
	if scenario.Race {
		t.Skip("the race detector allocates, and empties pools")
	}
	const proxy = "location / { proxy_pass http://app; }"
	get := scenario.Request("GET", "/api/orders?page=2", "", "User-Agent: test", "Cookie: a=b", "Referer: https://example.com/")
	small := scenario.Answer(200, "0123456789abcdef", "Content-Type: text/plain", "ETag: \"1\"")
	for name, c := range map[string]struct{ server, request, answer string }{
		"proxied":   {proxy, get, small},
		"POST":      {proxy, scenario.Request("POST", "/", strings.Repeat("x", 1024)+"END."), small},
		"large":     {proxy, get, scenario.Answer(200, strings.Repeat("x", 50<<10))},
		"chunked":   {proxy, get, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"},
		"no block":  {"location / { proxy_pass http://BACKEND; }", get, small},
		"variables": {"location / { set $to BACKEND; proxy_pass http://$to; }", get, small},
		"site":      {site, get, small},
		"cache hit": {"proxy_cache c; proxy_cache_valid 1h;" + proxy, get, scenario.Answer(200, "ok", "Vary: Cookie")},
		"gzip":      {"gzip on; root .; gzip_types *;", scenario.Request("GET", "/file.txt", "", "Accept-Encoding: gzip"), small},
		"return":    {`return 200 "$uri $arg_page";`, get, small},
		"file":      {"root .; sendfile on; open_file_cache max=16;", scenario.Request("GET", "/file.txt", ""), small},
	} {
		t.Run(name, func(t *testing.T) {
			addr := backend(t, c.request[len(c.request)-4:], c.answer)
			conn := serve(t, strings.ReplaceAll(fmt.Sprintf(`access_log off; keepalive_requests 1000000;
				map $http_upgrade $connection_upgrade { default upgrade; '' ''; }
				proxy_cache_path cache keys_zone=c:1m;
				upstream app { server BACKEND; keepalive_requests 1000000; }
				server { listen LISTEN; %s }`, c.server), "BACKEND", addr))
			if n := fewestAllocations(t, conn, []byte(c.request)); n != 0 {
				t.Fatalf("%d allocations in %d requests, want none", n, batch)
			}
		})
	}
}

const batch = 100

// fewestAllocations takes the best batch, since the clock, the sweeps and the log's writer allocate now and then.
func fewestAllocations(t *testing.T, conn net.Conn, request []byte) uint64 {
	_, err := conn.Write(request)
	scenario.Must(t, err)
	var first bytes.Buffer
	response, err := http.ReadResponse(bufio.NewReader(io.TeeReader(conn, &first)), nil)
	scenario.Must(t, err)
	_, err = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s, %v", response.Status, err)
	}
	fewest, in := uint64(math.MaxUint64), first.Bytes()
	var before, after runtime.MemStats
	for deadline := time.Now().Add(scenario.Patience); fewest > 0 && time.Now().Before(deadline); {
		runtime.ReadMemStats(&before)
		for range batch {
			_, _ = conn.Write(request)
			_, err = io.ReadFull(conn, in)
			if err != nil || !bytes.HasPrefix(in, []byte("HTTP/1.1 200")) {
				t.Fatalf("%.40q, %v", in, err)
			}
		}
		runtime.ReadMemStats(&after)
		fewest = min(fewest, after.Mallocs-before.Mallocs)
	}
	return fewest
}
