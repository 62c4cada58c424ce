package http2_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"warmline/test/scenario"
)

const front = `server {
	listen {{listen}}; http2 on;
	client_max_body_size 0;
	location / { proxy_pass http://{{.Addr}}; proxy_set_header Host $http_host; proxy_set_header X-Was "$http2 $request"; }
	location /streamed { proxy_pass http://{{.Addr}}; proxy_request_buffering off; proxy_buffering off; }
}`

func TestRequestIsTranslatedToHTTP1(t *testing.T) {
	t.Parallel()
	origin := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Host, r.Header["Cookie"], r.Header["X-Was"])
	})
	p := scenario.Start(t, front, origin)
	w := dial(t, p.Addr())
	w.head(1, true, request("GET", "/a?b", "cookie=a=1", "accept=*/*", "cookie=b=2")...)
	if got, want := w.body(), "example.com[a=1; b=2] [h2c GET /a?b HTTP/2.0]"; got != want {
		t.Fatalf("%q, want %q", got, want)
	}
	p.Get("/").WantStatus(200) // HTTP/1 on the same port
}

func TestConcurrentBodiesArriveIntact(t *testing.T) {
	t.Parallel()
	p, client := scenario.Start(t, front, scenario.Serve(t, echo)), newClient(t)
	together(24, func(i int) {
		sent := noise(i, 1<<min(i, 21)+i)
		body := io.Reader(strings.NewReader(sent))
		if i%3 == 0 {
			body = io.MultiReader(body) // without a length
		}
		if got, _ := fetch(t, client, "http://"+p.Addr()+[]string{"/", "/streamed"}[i%2], body); got != sent {
			t.Errorf("sent %d bytes, got %d other ones", len(sent), len(got))
		}
	})
}

func TestFileWithTrailerFitsATinyWindow(t *testing.T) {
	t.Parallel()
	content := noise(1, 3000)
	p := scenario.Config[struct{}]{Files: map[string]string{"f": content},
		HTTP: `server { listen {{listen}}; http2 on; add_trailer X-Sum $uri; }`}.Start(t)
	w := dial(t, p.Addr(), http2.Setting{ID: http2.SettingInitialWindowSize, Val: 7}, http2.Setting{ID: http2.SettingHeaderTableSize})
	w.get(1, "/f")
	w.wantStatus("200")
	got := ""
	for len(got) < len(content) {
		f := next[*http2.DataFrame](w)
		if f == nil || f.Length > 7 || f.StreamEnded() {
			t.Fatalf("after %d bytes: %v", len(got), f)
		}
		got += string(f.Data())
		_ = w.WriteWindowUpdate(1, f.Length)
	}
	if f := next[*http2.MetaHeadersFrame](w); got != content || f == nil || !f.StreamEnded() || f.Fields[0].Value != "/f" {
		t.Fatalf("wrong body, or trailer %v", f)
	}
}

func TestNothingCanBeSmuggled(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	p := scenario.Start(t, front, scenario.Serve(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	for name, fields := range map[string][]string{
		"line break in a value": request("GET", "/", "x=a\r\nhost: b"),
		"NUL in a value":        request("GET", "/", "x=a\x00"),
		"line break in cookie":  request("GET", "/", "cookie=a\nb"),
		"colon in a name":       request("GET", "/", "x:y=a"),
		"capital in a name":     request("GET", "/", "X=a"),
		"empty name":            request("GET", "/", "=a"),
		"space in the path":     request("GET", "/ HTTP/1.1"),
		"absolute path":         request("GET", "http://other/"),
		"space in the method":   request("GET /x", "/"),
		"second path":           request("GET", "/", ":path=/x"),
		"late pseudo-header":    request("GET", "/", "x=y", ":path=/x"),
		"other host":            request("GET", "/", "host=other"),
		"transfer-encoding":     request("POST", "/", "transfer-encoding=chunked"),
		"connection":            request("GET", "/", "connection=x-real-ip"),
		"te":                    request("GET", "/", "te=gzip"),
		"missing body":          request("POST", "/", "content-length=5"),
		"two lengths":           request("POST", "/", "content-length=0", "content-length=0"),
		"signed length":         request("POST", "/", "content-length=+0"),
		"bad authority":         {":method=GET", ":scheme=http", ":path=/", ":authority=a\r\nb"},
	} {
		if name == "empty name" && scenario.Nginx != "" {
			continue // nginx ends the connection
		}
		t.Run(name, func(t *testing.T) {
			w := dial(t, p.Addr())
			w.head(1, true, fields...)
			w.wantStatus("400")
		})
	}
	for _, length := range []string{"0", "3", "5"} {
		w := dial(t, p.Addr())
		w.head(1, false, request("POST", "/", "content-length="+length)...)
		_ = w.WriteData(1, true, []byte("four"))
		w.wantStatus("400")
	}
	if n := reached.Load(); n > 0 {
		t.Fatalf("%d requests reached the backend", n)
	}
}

func TestRequestTrailerEndsTheBody(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx ends the connection")
	w := dial(t, scenario.Start(t, front, scenario.Serve(t, echo)).Addr())
	w.head(1, false, request("POST", "/")...)
	_ = w.WriteData(1, false, []byte("body"))
	w.head(1, true, "x-sum=1")
	if got := w.body(); got != "body" {
		t.Fatalf("%q", got)
	}
}

func TestResetStreamReleasesItsBackendAndSparesTheConnection(t *testing.T) {
	t.Parallel()
	var begun, ended atomic.Bool
	origin := scenario.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			begun.Store(true)
			<-r.Context().Done()
			ended.Store(true)
		}
	})
	w := dial(t, scenario.Start(t, front, origin).Addr())
	w.get(1, "/hang")
	scenario.Eventually(t, "the request", begun.Load)
	_ = w.WriteRSTStream(1, http2.ErrCodeCancel)
	scenario.Eventually(t, "the backend's connection to close", ended.Load)
	w.get(3, "/")
	w.wantStatus("200")
}

func TestReloadSendsGoAwayAndFinishesStreams(t *testing.T) {
	t.Parallel()
	begun, proceed := make(chan struct{}), make(chan struct{})
	p := scenario.Start(t, front, scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		close(begun)
		<-proceed
		_, _ = io.WriteString(w, "late")
	}))
	w := dial(t, p.Addr())
	w.get(1, "/")
	<-begun
	p.Reload(front)
	last := w.wantGoAway(http2.ErrCodeNo)
	close(proceed)
	if got := w.body(); last != 1 || got != "late" || next[*http2.DataFrame](w) != nil {
		t.Fatalf("last stream %d, body %q", last, got)
	}
}

func TestKeepaliveLimitsEndWithGoAway(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `http2 on;
		server { listen {{listen}}; keepalive_requests 2; return 204; }
		server { listen {{listen "brief"}}; keepalive_timeout 50ms; return 204; }`, scenario.None)
	w := dial(t, p.Addr())
	w.get(1, "/")
	w.wantStatus("204")
	w.get(3, "/")
	w.get(5, "/")
	if last := w.wantGoAway(http2.ErrCodeNo); last != 3 {
		t.Fatalf("last stream %d, want 3", last)
	}
	w = dial(t, p.AddrOf("brief"))
	w.get(1, "/")
	w.wantGoAway(http2.ErrCodeNo)
}
