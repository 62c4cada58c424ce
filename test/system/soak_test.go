//go:build system

package system_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/fcgi"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/scenario"
)

var soakFor = flag.Duration("soak", 30*time.Minute, "how long TestSoak runs")

// content is the body that a seed stands for. One in fifty is large.
func content(seed uint64) []byte {
	size := seed * 7919 % 30_000
	if seed%50 == 0 {
		size = seed * 7919 % 3_000_000
	}
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(body)
	return body
}

type soak struct {
	t                                *testing.T
	proxy                            *scenario.Proxy
	orders                           atomic.Uint64
	executed                         sync.Map
	complete, failed, aborted, echos atomic.Int64
}

// ServeHTTP is the application. It checks what it is sent, too.
func (s *soak) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		if conn, buffered, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n")
			_, _ = io.Copy(conn, buffered)
			_ = conn.Close()
		}
		return
	}
	seed, _ := strconv.ParseUint(r.URL.Query().Get("seed"), 10, 64)
	body := content(seed)
	if r.Method == http.MethodPost {
		if _, again := s.executed.LoadOrStore(r.URL.Query().Get("order"), true); again {
			s.t.Errorf("%s ran twice", r.URL)
		}
		if sent, err := io.ReadAll(r.Body); err != nil {
			panic(http.ErrAbortHandler)
		} else if !bytes.Equal(sent, body) {
			s.t.Errorf("%s: the application got %d wrong bytes for %d", r.URL, len(sent), len(body))
		}
	}
	w.Header().Set("Content-Type", "text/plain")
	if seed%2 == 0 {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	_, _ = w.Write(body)
}

func (s *soak) request(client *http.Client, origin string, random *rand.Rand) {
	seed, path := random.Uint64N(2000), []string{"/", "/streamed", "/cached", "/gzip", "/fastcgi"}[random.IntN(5)]
	url, method, want := fmt.Sprintf("%s%s?seed=%d", origin, path, seed), http.MethodGet, content(seed)
	var upload io.Reader
	if random.IntN(4) == 0 {
		url = fmt.Sprintf("%s&order=%d", url, s.orders.Add(1))
		method = http.MethodPost
		upload = bytes.NewReader(want)
	}
	timeout, aborts := scenario.Patience, random.IntN(20) == 0
	if aborts {
		timeout = time.Duration(random.IntN(2000)) * time.Microsecond
	}
	// Go's FastCGI server takes a cut upload for a whole one, so these are not aborted.
	if path == "/fastcgi" && upload != nil {
		timeout = scenario.Patience
		aborts = false
	}
	life, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	request, _ := http.NewRequestWithContext(life, method, url, upload)
	request.GetBody = nil // the client must not send it again either
	response, err := client.Do(request)
	var got []byte
	if err == nil {
		got, err = io.ReadAll(response.Body)
		_ = response.Body.Close()
	}
	switch {
	case err != nil && aborts:
		s.aborted.Add(1)
	case life.Err() != nil && !aborts:
		s.t.Errorf("%s %s hangs", method, url)
	case err != nil || response.StatusCode == http.StatusBadGateway:
		s.failed.Add(1)
	case response.StatusCode != http.StatusOK || !bytes.Equal(got, want):
		s.t.Errorf("%s %s: %s with %d bytes, want %d", method, url, response.Status, len(got), len(want))
	default:
		s.complete.Add(1)
	}
}

func (s *soak) tunnel(random *rand.Rand) {
	conn, err := scenario.Connect(s.proxy.Addr())
	if err != nil {
		s.t.Error(err)
		return
	}
	c := scenario.Over(s.t, conn)
	defer c.Close()
	if c.Get("/ws", "Upgrade: websocket").Status != http.StatusSwitchingProtocols {
		return
	}
	for range random.IntN(100) {
		message := content(random.Uint64N(49) + 1)
		echo := make([]byte, len(message))
		if _, err := io.ReadFull(c.Send(string(message)).Reader, echo); err != nil || !bytes.Equal(echo, message) {
			s.t.Errorf("a tunnel has failed: %v", err)
			return
		}
		s.echos.Add(1)
		time.Sleep(100 * time.Millisecond)
	}
}

type usage struct{ memory, descriptors, goroutines int }

func (s *soak) usage() usage {
	var report struct{ Goroutines int }
	scenario.Must(s.t, json.Unmarshal([]byte(s.proxy.Get("/status?format=json").WantStatus(200).Body), &report))
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.proxy.Worker()))
	scenario.Must(s.t, err)
	return usage{s.proxy.WorkerMemory("RssAnon") >> 10, len(open), report.Goroutines}
}

const soakConfig = `
	proxy_cache_path cache keys_zone=c:1m max_size=20m;
	upstream app { {{range .Apps}}server {{.}} max_fails=0;{{end}} }
	upstream php { server {{.FastCGI}}; }
	server {
		listen {{listen}}; listen {{listen "tls"}} ssl; http2 on;
		ssl_certificate {{.Keys}}/cert.pem; ssl_certificate_key {{.Keys}}/key.pem;
		access_log /dev/null; error_log error.log error; client_max_body_size 0; add_header Generation GENERATION;
		location / { proxy_pass http://app; }
		location /streamed { proxy_pass http://app; proxy_buffering off; proxy_request_buffering off; }
		location /cached { proxy_pass http://app; proxy_cache c; proxy_cache_valid 1m; proxy_cache_lock on; }
		location /gzip { proxy_pass http://app; gzip on; gzip_types *; }
		location /ws { proxy_pass http://app; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }
		location /fastcgi {
			fastcgi_pass php; fastcgi_keep_conn on; fastcgi_param SERVER_PROTOCOL HTTP/1.1;
			fastcgi_param REQUEST_METHOD $request_method; fastcgi_param REQUEST_URI $request_uri;
			fastcgi_param CONTENT_LENGTH $content_length;
		}
		location /status { warmline_status; }
	}`

func TestSoak(t *testing.T) {
	s := &soak{t: t}
	apps := []*scenario.Backend{scenario.Serve(t, s.ServeHTTP), scenario.Serve(t, s.ServeHTTP)}
	gateway, err := net.Listen("tcp", scenario.FreeAddr(t))
	scenario.Must(t, err)
	defer gateway.Close()
	go func() { _ = fcgi.Serve(gateway, s) }()
	type data struct {
		Apps          []string
		FastCGI, Keys string
	}
	s.proxy = scenario.Config[data]{Main: "worker_processes 2;", HTTP: soakConfig,
		Data: data{[]string{apps[0].Addr, apps[1].Addr}, gateway.Addr().String(), selfSigned(t)}}.Start(t)

	end := time.Now().Add(*soakFor)
	var clients sync.WaitGroup
	defer clients.Wait()
	for i := range 16 {
		transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: i%4 == 2}
		origin := "https://" + s.proxy.AddrOf("tls")
		if i%4 == 0 {
			origin = "http://" + s.proxy.Addr()
		}
		for j := range 2 {
			random := rand.New(rand.NewPCG(uint64(i), uint64(j)))
			clients.Go(func() {
				for ; time.Now().Before(end) && !t.Failed(); time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond) {
					if i%4 == 3 {
						s.tunnel(random)
					} else {
						s.request(&http.Client{Transport: transport}, origin, random)
					}
				}
			})
		}
	}
	var samples []usage
	for turn := 0; time.Now().Before(end) && !t.Failed(); turn++ {
		time.Sleep(3 * time.Second)
		samples = append(samples, s.usage())
		s.proxy.Reload(strings.Replace(soakConfig, "GENERATION", strconv.Itoa(turn), 1))
		if turn%3 == 0 {
			victim := &apps[turn%2]
			(*victim).Stop()
			time.Sleep(500 * time.Millisecond)
			*victim = scenario.ServeAt(t, (*victim).Addr, &http.Server{Handler: s})
		}
	}
	clients.Wait()
	t.Logf("%d complete, %d failed, %d aborted, %d POSTs, %d messages in tunnels, %d reloads",
		s.complete.Load(), s.failed.Load(), s.aborted.Load(), s.orders.Load(), s.echos.Load(), len(samples))
	if s.failed.Load() > s.complete.Load()/100 {
		t.Error("more requests failed than killed backends explain")
	}
	wantFlat(t, "kB of memory", samples, func(u usage) int { return u.memory })
	wantFlat(t, "descriptors", samples, func(u usage) int { return u.descriptors })
	wantFlat(t, "goroutines", samples, func(u usage) int { return u.goroutines })
}

// wantFlat compares the medians of the second and the last quarter. In the first, the cache fills.
func wantFlat(t *testing.T, what string, samples []usage, of func(usage) int) {
	var medians [4]int
	for i := range medians {
		values := []int{0}
		for _, u := range samples[i*len(samples)/4 : (i+1)*len(samples)/4] {
			values = append(values, of(u))
		}
		slices.Sort(values)
		medians[i] = values[len(values)/2]
	}
	t.Logf("%s by quarter: %v", what, medians)
	if medians[3] > medians[1]*12/10+4 {
		t.Errorf("%s grow", what)
	}
}
