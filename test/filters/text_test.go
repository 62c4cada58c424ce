package filters_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

// dribble answers with the request's body, a byte to a chunk, and with the fields that its query names.
func dribble(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "text/html")
	for name, values := range r.URL.Query() {
		w.Header().Set(name, values[0])
	}
	for i := range body {
		_, _ = w.Write(body[i : i+1])
		w.(http.Flusher).Flush()
	}
}

func TestSubFilter(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("see HTTP://old/a and http://ol ", 20_000)
	c := config{Data: scenario.Serve(t, dribble).Addr, Files: map[string]string{"big.html": large, "once.html": "a b a b", "a.gif": "http://old"}, HTTP: `
		server {
			listen {{listen}};
			sendfile on;
			sub_filter http://old https://$host;
			sub_filter $arg_word "[$arg_word]";
			sub_filter_once off;
			location /echo { proxy_pass http://{{.}}; proxy_http_version 1.1; proxy_buffering off; }
			location /once { sub_filter a 1; sub_filter b 2; sub_filter_once on; sub_filter_last_modified on; }
		}`}.Start(t).Dial()
	c.Get("/big.html", "Range: bytes=0-9").Want(200, strings.ReplaceAll(large, "HTTP://old", "https://localhost")).
		WantHeader("ETag", "").WantHeader("Last-Modified", "").WantHeader("Content-Length", "")
	c.Post("/echo?word=abab", "http://http://old aababab http://ol").Want(200, "http://https://localhost a[abab]ab http://ol")
	c.Get("/a.gif").Want(200, "http://old")
	if tag := c.Get("/once.html").Want(200, "1 2 a b").Header.Get("ETag"); !strings.HasPrefix(tag, `W/"`) {
		t.Fatalf("the ETag is %q, want a weak one", tag)
	}
}

func TestAdditionIsNotRewrittenByItsPage(t *testing.T) {
	t.Parallel()
	c := config{Files: map[string]string{"page.html": "x page ", "top.html": "x top ", "empty.html": ""}, HTTP: `
		server {
			listen {{listen}};
			add_before_body /top.html;
			add_after_body /end;
			location /page { sub_filter x y; }
			location /end { return 200 "x end"; }
		}`}.Start(t).Dial()
	c.Get("/page.html").Want(200, "x top y page x end")
	c.Get("/empty.html").Want(200, "x top x end")
	c.Do("HEAD", "/page.html", "").Want(200, "")
	if body := c.Get("/missing.html").WantStatus(404).Body; strings.Contains(body, "top") {
		t.Fatalf("an error page was added to: %q", body)
	}
}

func TestCharset(t *testing.T) {
	t.Parallel()
	c := config{Data: scenario.Serve(t, dribble).Addr, Files: map[string]string{"a.html": "a\xc0\xc1", "a.gif": "gif", "koi.html": "a\xc0\xc1"}, HTTP: `
		charset_map koi8-r utf-8 { C0 D18E; }
		charset_map koi8-r windows-1251 { C0 FE; }
		server {
			listen {{listen}};
			charset utf-8;
			proxy_http_version 1.1;
			proxy_buffering off;
			location /koi { source_charset koi8-r; }
			location /win { charset windows-1251; source_charset koi8-r; alias koi.html; default_type text/plain; }
			location /moved { return 301 /; }
			location /echo { proxy_pass http://{{.}}; }
			location /narrow { proxy_pass http://{{.}}; charset koi8-r; override_charset on; }
		}`}.Start(t).Dial()
	const contentType = "Content-Type"
	c.Get("/a.html").Want(200, "a\xc0\xc1").WantHeader(contentType, "text/html; charset=utf-8")
	c.Get("/a.gif").WantHeader(contentType, "image/gif")
	c.Get("/moved").WantHeader(contentType, "text/html")
	c.Get("/koi.html").Want(200, "aю?")
	c.Get("/win").Want(200, "a\xfe?").WantHeader("Content-Length", "3")
	c.Get("/win", "Range: bytes=1-1").Want(206, "\xfe")
	c.Post("/echo?Content-Type=text/html%3Bcharset=koi8-r", "\xc0").Want(200, "\xc0").WantHeader(contentType, "text/html;charset=koi8-r")
	c.Post("/echo?X-Accel-Charset=koi8-r", "a").WantHeader(contentType, "text/html; charset=koi8-r")
	c.Post("/narrow?Content-Type=text/html%3B+charset=UTF-8", "aю€b").Want(200, "a\xc0&#8364;b").
		WantHeader(contentType, "text/html; charset=koi8-r")
}

func TestUserIDIsIssuedOnceAndMarkedAgain(t *testing.T) {
	t.Parallel()
	c := scenario.Start(t, `
		userid on;
		userid_domain example.com;
		userid_expires max;
		userid_flags httponly secure;
		server {
			listen {{listen}};
			location / { return 200 "$uid_got|$uid_set"; }
			location /marked { userid_mark m; return 204; }
		}`, scenario.None).Dial()
	const attributes = "; expires=Thu, 31-Dec-37 23:55:55 GMT; domain=example.com; path=/; secure; httponly"
	first := c.Get("/")
	cookie, ok := strings.CutSuffix(first.Header.Get("Set-Cookie"), "=="+attributes)
	if !ok || first.Body == c.Get("/").Body {
		t.Fatalf("got %q and %q, want a new cookie each time", first.Header, first.Body)
	}
	c.Get("/", "Cookie: a=b; "+cookie+"==").Want(200, first.Body[1:]+"|").WantHeader("Set-Cookie", "")
	c.Get("/marked", "Cookie: "+cookie+"==").WantHeader("Set-Cookie", cookie+"m="+attributes)
	c.Get("/marked", "Cookie: "+cookie+"m=").WantHeader("Set-Cookie", "")
	if c.Get("/", "Cookie: uid=short").Header.Get("Set-Cookie") == "" {
		t.Fatal("a damaged cookie is not replaced")
	}
}
