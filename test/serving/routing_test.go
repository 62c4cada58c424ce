package serving_test

import (
	"strings"
	"testing"

	"warmline/test/scenario"
)

func wantBodies(p *scenario.Proxy, bodies map[string]string) {
	for target, body := range bodies {
		p.Get(target).Want(200, body)
	}
}

func TestLocations(t *testing.T) {
	p := server(t, `
		location / { return 200 root; }
		location = /a { return 200 exact; }
		location /a { return 200 prefix; }
		location ^~ /img/ { return 200 priority; }
		location ~* \.png$ { return 200 caseless; }
		location ~ ^/(?!api)(\w)\1/(?<rest>.*) { return 200 "$1 $rest"; }
		location /n/ { location /n/m { return 200 nested; } return 200 outer; }
		location /secret { internal; return 200 secret; }
		location /door { try_files /none /secret; }
		location /named { try_files /none @fallback; }
		location @fallback { return 200 "named $uri"; }
		location /ro { limit_except GET { deny all; } }`, nil)
	wantBodies(p, map[string]string{"/x": "root", "/a": "exact", "/ab": "prefix", "/img/a.png": "priority", "/a.PNG": "caseless",
		"/bb/c": "b c", "/n/m": "nested", "/n/x": "outer", "/door": "secret", "/named": "named /named", "//x/..//%61": "exact"})
	p.Get("/secret").WantStatus(404)
	p.Get("/ro").WantStatus(404)
	p.Dial().Post("/ro", "").WantStatus(403)
}

func TestRewritesAndErrorPages(t *testing.T) {
	p := server(t, `absolute_redirect off;
		location /show { return 200 "$uri?$args"; }
		location /last { rewrite ^/last/(.*) /show/$1?added=1 last; }
		location /drop { rewrite ^ /show? last; }
		location /break { rewrite ^ /file break; }
		location /moved { rewrite ^ /new permanent; }
		location /cycle { rewrite ^ /cycle last; }
		location /if { set $v no; if ($arg_a ~* ^Y) { set $v yes; } if (-f $document_root/file) { return 200 $v; } }
		location /missing { error_page 404 =200 /show; }
		location /kept { error_page 404 /show; }
		location /gone { return 444; }`, map[string]string{"file": "content"})
	wantBodies(p, map[string]string{"/last/x?a=b": "/show/x?added=1&a=b", "/drop?a=b": "/show?", "/break": "content",
		"/if?a=y": "yes", "/if": "no", "/missing": "/show?"})
	p.Get("/kept").Want(404, "/show?")
	p.Get("/moved?a").WantStatus(301).WantHeader("Location", "/new?a")
	p.Get("/cycle").WantStatus(500)
	p.Dial().Send(scenario.Request("GET", "/gone", "")).WantClosed()
}

func TestMapAccessAndRealAddress(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `
		map $arg_k $v { hostnames; default none; a one; *.b two; ~^c(\d) three$1; }
		server {
			listen {{listen}};
			set_real_ip_from 127.0.0.0/8; real_ip_header X-Forwarded-For; real_ip_recursive on;
			location / { return 200 "$v $remote_addr"; }
			location /status { stub_status; deny 192.0.2.1; allow 192.0.2.0/24; deny all; }
		}`, scenario.None)
	wantBodies(p, map[string]string{"/?k=A": "one 127.0.0.1", "/?k=x.b": "two 127.0.0.1", "/?k=c7": "three7 127.0.0.1"})
	p.Get("/", "X-Forwarded-For: 192.0.2.9, 192.0.2.7, 127.0.0.2").Want(200, "none 192.0.2.7")
	p.Get("/status").WantStatus(403)
	p.Get("/status", "X-Forwarded-For: 192.0.2.1").WantStatus(403)
	if page := p.Get("/status", "X-Forwarded-For: 192.0.2.2").WantStatus(200).Body; !strings.Contains(page, "\n 7 7 7 \n") {
		t.Fatalf("status page: %q", page)
	}
}

func TestFiles(t *testing.T) {
	p := server(t, `types { text/css css; } default_type x/y; index none.html start.html; absolute_redirect off;
		location /other/ { alias {{dir}}/d/; sendfile on; }
		location /slow/ { alias {{dir}}/d/; limit_rate 200; }
		location /app/ { try_files $uri $uri/ /d/start.html; }`,
		map[string]string{"d/start.html": "start", "d/a.css": "css", "empty/x": ""})
	wantBodies(p, map[string]string{"/d/": "start", "/other/a.css": "css", "/slow/start.html": "start", "/app/route": "start"})
	p.Get("/d").WantStatus(301).WantHeader("Location", "/d/")
	p.Get("/empty/").WantStatus(403)
	p.Get("/empty/x").Want(200, "").WantHeader("Content-Type", "x/y")
	p.Dial().Post("/d/a.css", "").WantStatus(405)
	known := p.Get("/d/a.css").WantHeader("Content-Type", "text/css").Header
	p.Get("/d/a.css", "If-None-Match: "+known.Get("ETag")).Want(304, "")
	p.Get("/d/a.css", "If-Modified-Since: "+known.Get("Last-Modified")).Want(304, "")
	p.Get("/d/a.css", `If-Match: "other"`).WantStatus(412)
}

func TestAddedHeaders(t *testing.T) {
	p := server(t, `add_header A outer; add_header B always always;
		location /ok { expires 1h; return 200; }
		location /inner { add_header C $arg_c; add_trailer T $status; return 200 body; }`, nil)
	p.Get("/ok").WantHeader("A", "outer").WantHeader("Cache-Control", "max-age=3600")
	p.Get("/missing").WantHeader("A", "").WantHeader("B", "always")
	if r := p.Get("/inner?c=1").Want(200, "body").WantHeader("A", "").WantHeader("C", "1"); r.Trailer.Get("T") != "200" {
		t.Fatalf("trailer: %v", r.Trailer)
	}
}

func TestAVariableCannotSplitAResponse(t *testing.T) {
	scenario.Differs(t, "it sends the line break")
	p := server(t, `absolute_redirect off; add_header Path $uri; return 302 $uri;`, nil)
	p.Get("/a%0d%0aInjected:%201").WantHeader("Injected", "").WantHeader("Location", "/a%0D%0AInjected: 1")
}

func TestARunawayPatternDoesNotSkipADeny(t *testing.T) {
	t.Parallel()
	pattern := `^/(a+)+\1$`
	if scenario.Race {
		pattern = `^/((?1))` // this runs out of stack at once; using up the steps would take the race detector many seconds
	}
	p := scenario.Config[string]{Alerts: true, Data: pattern, HTTP: `
		server { listen {{listen}}; location ~ {{.}} { deny all; } location / { return 200; } }`}.Start(t)
	p.Get("/" + strings.Repeat("a", 60) + "b").WantStatus(500)
}

func TestServerSideIncludes(t *testing.T) {
	p := server(t, `ssi on; location /made { default_type text/html; return 200 "made $args"; }`, map[string]string{
		"d/page.html": `<!--#set var="v" value="<$arg_a>" -->[<!--# include file="part.html" -->]` +
			`<!--#include virtual="/made?x" set="got" --><!--#echo var="got" -->`,
		"d/part.html": `<!--#echo var="v" --><!--#echo var="none" default="-" -->`,
		"if.html": `<!--#if expr="$arg_a = /^(\d)/" --><!--#echo var="1" --><!--#elif expr="$arg_a" -->text` +
			`<!--#else -->empty<!--#endif -->`,
		"stub.html": `<!--#block name="b" -->stand-in<!--#endblock --><!--#include virtual="/missing" stub="b" -->`,
		"bad.html":  `<!--#config errmsg="!" -->a<!--#unknown -->b<!--#include virtual="/../x" -->c`,
	})
	wantBodies(p, map[string]string{"/d/page.html?a=1": "[&lt;1&gt;-]made x", "/if.html?a=7x": "7", "/if.html?a=x": "text",
		"/if.html": "empty", "/stub.html": "stand-in", "/bad.html": "a!b!c"})
	p.Get("/if.html").WantHeader("Last-Modified", "").WantHeader("ETag", "")
}

func TestAccessLog(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `log_format j escape=json '{"agent":"$http_user_agent"}';
		server { listen {{listen}}; access_log combined.log; access_log json.log j buffer=64k; return 200 four; }`, scenario.None)
	p.Get("/a?b", "User-Agent: x\"\ty")
	p.WaitFor("combined.log", `^127\.0\.0\.1 - - \[\d\d/\w{3}/\d{4}(:\d\d){3} [+-]\d{4}\] "GET /a\?b HTTP/1\.1" 200 4 "-" "x\\x22\\x09y"\n$`)
	p.Stop()
	if p.File("json.log") != `{"agent":"x\"\ty"}`+"\n" {
		t.Fatalf("after a stop the buffered log has %q", p.File("json.log"))
	}
}
