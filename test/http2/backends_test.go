package http2_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"warmline/test/scenario"
)

const toHTTP2 = `upstream app { server {{.Addr}}; }
server {
	listen {{listen}}; http2 on;
	client_max_body_size 0; proxy_http_version 2; proxy_pass_trailers on;
	location / { proxy_pass http://app; }
	location /streamed { proxy_pass http://app; proxy_request_buffering off; proxy_buffering off; }
	location /old { proxy_pass http://app; proxy_http_version 1.1; }
}`

// gathering answers once n requests are in progress together.
func gathering(n int32) http.HandlerFunc {
	var arrived atomic.Int32
	all := make(chan struct{})
	return func(_ http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == n {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
	}
}

func TestConcurrentRequestsShareAConnectionForEachLoop(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx opens a connection for each request")
	for _, pass := range []string{"proxy_http_version 2; proxy_pass http://", "grpc_pass "} {
		origin := serveHTTP2(t, 128, gathering(100))
		p := scenario.Config[*scenario.Backend]{Main: "worker_processes 2;", Data: origin,
			HTTP: "server { listen {{listen}}; location / { " + pass + "{{.Addr}}; } }"}.Start(t)
		for _, r := range p.Together(100, scenario.Getting("/")) {
			r.WantStatus(200)
		}
		if n := origin.Accepted.Load(); n > 2 {
			t.Errorf("%s: %d connections from 2 loops", pass, n)
		}
	}
}

func TestBackendsStreamLimitIsKeptAndConnectionsAreCounted(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx opens a connection for each request")
	origin := serveHTTP2(t, 10, gathering(35))
	p := scenario.Start(t, toHTTP2+`server { listen {{listen "status"}}; location / { warmline_status; } }`, origin)
	for _, r := range p.Together(35, scenario.Getting("/")) {
		r.WantStatus(200)
	}
	origin.WantConnections(4)
	metrics := scenario.Dial(t, p.AddrOf("status")).Get("/metrics").Body
	for name, want := range map[string]int{"upstream_dials_total": 4, "upstream_requests_total": 35, "upstream_reused_requests_total": 31} {
		if got := sum(metrics, "warmline_"+name); got != want {
			t.Errorf("%s is %d, want %d", name, got, want)
		}
	}
}

func sum(metrics, name string) (total int) {
	for line := range strings.Lines(metrics) {
		if _, value, _ := strings.Cut(line, "} "); strings.HasPrefix(line, name+"{") {
			var n int
			_, _ = fmt.Sscan(value, &n)
			total += n
		}
	}
	return total
}

func TestBodiesAndTrailersCrossASharedConnectionIntact(t *testing.T) {
	t.Parallel()
	origin := serveHTTP2(t, 128, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.(http.Flusher).Flush()
		_, _ = w.Write(body)
		w.Header().Set(http.TrailerPrefix+"X-Size", fmt.Sprint(len(body)))
	})
	p, client := scenario.Start(t, toHTTP2, origin), newClient(t)
	together(24, func(i int) {
		sent := noise(i, 1<<min(i, 21)+i)
		got, trailer := fetch(t, client, "http://"+p.Addr()+[]string{"/", "/streamed"}[i%2], io.MultiReader(strings.NewReader(sent)))
		if got != sent || trailer.Get("X-Size") != fmt.Sprint(len(sent)) {
			t.Errorf("sent %d bytes, got %d and the trailer %v", len(sent), len(got), trailer)
		}
	})
}

func TestResponseIsCached(t *testing.T) {
	t.Parallel()
	var served atomic.Int32
	origin := serveHTTP2(t, 128, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, served.Add(1)) })
	client := scenario.Start(t, `proxy_cache_path cache keys_zone=z:1m; proxy_cache z; proxy_cache_valid 1h;`+toHTTP2, origin).Dial()
	client.Get("/").Want(200, "1")
	client.Get("/").Want(200, "1")
	client.Get("/other").Want(200, "2")
}

func TestVersionIsPartOfThePoolsKey(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx mixes the connections up unless each location has a pool of its own")
	const sweeps = 1200 * time.Millisecond // long enough for the pool to look for surplus twice
	both := onlyHTTP2()
	both.SetHTTP1(true)
	origin := scenario.ServeAt(t, "", &http.Server{Protocols: both, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "slow" {
			time.Sleep(sweeps)
		}
		_, _ = io.WriteString(w, r.Proto)
	})})
	client := scenario.Start(t, toHTTP2, origin).Dial()
	askBoth := func(query string) {
		client.Get("/"+query).Want(200, "HTTP/2.0")
		client.Get("/old"+query).Want(200, "HTTP/1.1")
	}
	origin.WantKept(2, func() { askBoth("") })
	accepted := int(origin.Accepted.Load())
	time.Sleep(sweeps)
	askBoth("?slow")
	askBoth("")
	origin.WantConnections(accepted)
}

func TestStalledClientHoldsUpNoOtherStream(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx opens a connection for each request")
	var written atomic.Int64
	origin := serveHTTP2(t, 128, func(w http.ResponseWriter, r *http.Request) {
		for chunk := make([]byte, 16<<10); r.Method == "GET" && r.Context().Err() == nil; written.Add(int64(len(chunk))) {
			_, _ = w.Write(chunk)
		}
		echo(w, r)
	})
	p := scenario.Start(t, toHTTP2, origin)
	stalled := dial(t, p.Addr(), http2.Setting{ID: http2.SettingInitialWindowSize})
	stalled.get(1, "/streamed")
	scenario.Eventually(t, "the stream's window to fill", func() bool { return written.Load() >= 256<<10 })
	for body, client := noise(1, 1<<20), p.Dial(); len(body) > 1<<16; body = body[:len(body)/2] {
		client.Post("/", body).Want(200, body)
	}
	origin.WantConnections(1)
	if written.Load() > 1<<20 {
		t.Fatalf("%d bytes were taken for a client that takes none", written.Load())
	}
}

func TestIdleConnectionAnswersPingAndSettings(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx closes an idle connection that receives anything")
	idle, tended := make(chan struct{}), make(chan bool)
	origin := scripted(t, func(w *wire, _ int) {
		next[*http2.MetaHeadersFrame](w)
		w.answer(1, "first")
		<-idle
		_ = w.WritePing(false, [8]byte{7})
		pong := next[*http2.PingFrame](w)
		_ = w.WriteSettings()
		ack := next[*http2.SettingsFrame](w)
		tended <- pong != nil && pong.IsAck() && pong.Data[0] == 7 && ack != nil && ack.IsAck()
		next[*http2.MetaHeadersFrame](w)
		w.answer(3, "second")
	})
	p := scenario.Start(t, toHTTP2, origin)
	p.Get("/").Want(200, "first")
	close(idle)
	if !<-tended {
		t.Fatal("PING or SETTINGS went unanswered")
	}
	p.Get("/").Want(200, "second")
	origin.WantConnections(1)
}

func TestUnprocessedPOSTIsSentAgainWithItsStreamedBody(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx answers 502")
	for name, refuse := range map[string]func(*wire){
		"REFUSED_STREAM": func(w *wire) { _ = w.WriteRSTStream(1, http2.ErrCodeRefusedStream) },
		"GOAWAY":         func(w *wire) { _ = w.WriteGoAway(0, http2.ErrCodeNo, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			begun := make(chan struct{})
			origin := scripted(t, func(w *wire, number int) {
				if number == 0 {
					next[*http2.MetaHeadersFrame](w)
					close(begun)
					w.body()
					refuse(w)
				}
				if f := next[*http2.MetaHeadersFrame](w); f != nil {
					w.answer(f.StreamID, w.body())
				}
			})
			client := scenario.Start(t, toHTTP2, origin).Dial()
			client.Send("POST /streamed HTTP/1.1\r\nHost: x\r\nContent-Length: 6\r\n\r\nabc")
			<-begun
			client.Send("def").Receive("POST").Want(200, "abcdef")
		})
	}
}

func TestPOSTThatMayHaveRunIsNotSentAgain(t *testing.T) {
	t.Parallel()
	var seen atomic.Int32
	origin := scripted(t, func(w *wire, _ int) {
		for f := next[*http2.MetaHeadersFrame](w); f != nil; f = next[*http2.MetaHeadersFrame](w) {
			if f.PseudoValue("method") == "GET" {
				w.answer(f.StreamID, "ok")
				continue
			}
			seen.Add(1)
			_ = w.WriteGoAway(f.StreamID, http2.ErrCodeNo, nil)
			_ = w.conn.(*net.TCPConn).CloseWrite()
		}
	})
	scenario.Differs(t, "nginx sends it again if the connection was reused")
	client := scenario.Start(t, toHTTP2, origin).Dial()
	client.Get("/").Want(200, "ok")
	client.Post("/", "once").WantStatus(502)
	if seen.Load() != 1 {
		t.Fatalf("the POST was sent %d times", seen.Load())
	}
}

func TestEndlessRefusalsEndIn502(t *testing.T) {
	t.Parallel()
	origin := scripted(t, func(w *wire, _ int) {
		for f := next[*http2.MetaHeadersFrame](w); f != nil; f = next[*http2.MetaHeadersFrame](w) {
			_ = w.WriteRSTStream(f.StreamID, http2.ErrCodeRefusedStream)
		}
	})
	scenario.Start(t, toHTTP2, origin).Get("/").WantStatus(502)
}

func TestBadResponseFailsOnlyItsOwnStream(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx closes the connection")
	responses := [][]string{
		{"x=no status"}, {":status=20"}, {":status=101"}, {":status=200", "x=a\r\nb"}, {":status=200", "X=a"},
		{":status=200", ":path=/"}, {":status=200", "content-length=x"}, {":status=200", "x=" + strings.Repeat("~", 5000)},
	}
	origin := scripted(t, func(w *wire, _ int) {
		for _, fields := range append(responses, []string{":status=204"}) {
			if f := next[*http2.MetaHeadersFrame](w); f != nil {
				w.head(f.StreamID, true, fields...)
			}
		}
	})
	client := scenario.Start(t, toHTTP2, origin).Dial()
	for range responses {
		client.Get("/").WantStatus(502)
	}
	client.Get("/").WantStatus(204)
	origin.WantConnections(1)
}

func TestGracefulRestartsUnderLoadFailNothing(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx answers 502 for a stream that a GOAWAY has refused")
	origin := &scenario.Backend{Addr: scenario.FreeAddr(t)}
	socket, err := net.Listen("tcp", origin.Addr)
	scenario.Must(t, err)
	defer socket.Close()
	var served atomic.Int64
	// As under socket activation, each server gets the same listening socket.
	start := func() *http.Server {
		file, err := socket.(*net.TCPListener).File()
		scenario.Must(t, err)
		defer file.Close()
		listener, err := net.FileListener(file)
		scenario.Must(t, err)
		server := &http.Server{Protocols: onlyHTTP2(), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			served.Add(1)
			time.Sleep(time.Millisecond) // the backend's work, so that a GOAWAY meets open streams
			echo(w, r)
		})}
		go func() { _ = server.Serve(listener) }()
		return server
	}
	server := start()
	p := scenario.Config[*scenario.Backend]{Main: "worker_processes 2;", HTTP: toHTTP2, Data: origin}.Start(t)
	var sent atomic.Int64
	load := scenario.StartLoad(t, p.Addr(), 32, func(c *scenario.Client) *scenario.Response {
		sent.Add(1)
		return c.Post("/", "order")
	})
	var stopping sync.WaitGroup
	for range 5 {
		load.Advance(200)
		old := server
		server = start()
		stopping.Go(func() { _ = old.Shutdown(context.Background()) })
	}
	load.Advance(200)
	load.Stop()
	_ = server.Close()
	stopping.Wait()
	if served.Load() != sent.Load() {
		t.Fatalf("%d requests were sent, and %d run", sent.Load(), served.Load())
	}
}

func TestAddressWithoutABlockIsReusedOnlyIfItKeepsReading(t *testing.T) {
	t.Parallel()
	const direct = `server { listen {{listen}}; location / { proxy_http_version 2; proxy_pass http://{{.Addr}}; } }`
	client := scenario.Start(t, direct, scripted(t, func(w *wire, _ int) {
		next[*http2.MetaHeadersFrame](w)
		w.answer(1, "only one")
	})).Dial()
	client.Get("/").Want(200, "only one")
	client.Get("/").Want(200, "only one")

	scenario.Differs(t, "nginx reuses nothing without an upstream block")
	origin, requests := serveHTTP2(t, 128, echo), int64(0)
	client = scenario.Start(t, direct, origin).Dial()
	scenario.Eventually(t, "a connection to be reused", func() bool {
		client.Get("/").WantStatus(200)
		requests++
		return origin.Accepted.Load() < requests
	})
}

func TestConnectionOpenedAheadOfNeedIsUsed(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx has no min=")
	greeted := make(chan bool, 9)
	origin := scripted(t, func(w *wire, _ int) {
		next[*http2.SettingsFrame](w)
		greeted <- next[*http2.SettingsFrame](w) != nil // ours is acknowledged while idle
		next[*http2.MetaHeadersFrame](w)
		w.answer(1, "warm")
	})
	p := scenario.Start(t, `upstream app { server {{.Addr}}; keepalive auto min=1; }
		server { listen {{listen}}; location / { grpc_pass app; } }`, origin)
	if !<-greeted {
		t.Fatal("no greeting")
	}
	p.Get("/").Want(200, "warm")
	origin.WantConnections(1)
}
