package modules_test

import (
	"crypto/md5"
	"fmt"
	"net"
	"net/http"
	"net/http/fcgi"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"warmline/test/scenario"
)

const zones = `proxy_cache_path c levels=1:2 keys_zone=c:1m; proxy_cache_path other keys_zone=other:1m;
	proxy_cache_valid 1h; proxy_cache_key $uri; add_header Outcome $upstream_cache_status;`

// varying answers everything, and varies by language.
func varying(t *testing.T) string {
	return scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Vary", "Accept-Language") }).Addr
}

// wantOutcome asks for each path, which leaves it cached.
func wantOutcome(t *testing.T, p *scenario.Proxy, outcome string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		path, language, _ := strings.Cut(path, " ")
		if got := p.Get(path, "Accept-Language: "+language).WantStatus(200).Header.Get("Outcome"); got != outcome {
			t.Fatalf("%.50s %s: got %s, want %s", path, language, got, outcome)
		}
	}
}

func purge(p *scenario.Proxy, path string) *scenario.Response { return p.Dial().Do("PURGE", path, "") }

// The backend is FastCGI because Debian's module crashes on any proxy_cache_purge.
func TestPurgeByMethod(t *testing.T) {
	t.Parallel()
	modules, addr := loading(t, "http_cache_purge"), scenario.FreeAddr(t)
	listener, err := net.Listen("tcp", addr)
	scenario.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = fcgi.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
	p := config{Main: modules, Data: addr, HTTP: `fastcgi_cache_path c keys_zone=c:1m; server {
		listen {{listen}}; add_header Outcome $upstream_cache_status;
		fastcgi_cache c; fastcgi_cache_key $uri; fastcgi_cache_valid 1h;
		fastcgi_param REQUEST_METHOD $request_method; fastcgi_param SERVER_PROTOCOL $server_protocol;
		location / { fastcgi_pass {{.}}; fastcgi_cache_purge PURGE from 10.0.0.0/8 127.0.0.1; }
		location /guarded { fastcgi_pass {{.}}; fastcgi_cache_purge PURGE from 10.0.0.0/8; }
		location /open { fastcgi_pass {{.}}; fastcgi_cache_purge on; }
	}`}.Start(t)
	wantOutcome(t, p, "MISS", "/a", "/ab", "/guarded", "/open")
	if body := purge(p, "/a").WantStatus(200).Body; !strings.Contains(body, "Successful purge") || !strings.Contains(body, "Key : /a") {
		t.Errorf("got %q", body)
	}
	purge(p, "/a").WantStatus(404)
	purge(p, "/guarded").WantStatus(403)
	purge(p, "/open").WantStatus(200)
	wantOutcome(t, p, "MISS", "/a", "/open")
	wantOutcome(t, p, "HIT", "/a", "/ab", "/guarded")
}

func TestPurgeRemovesVariantsAndWildcardsAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "Debian's module has no wildcards, leaves variants, and crashes in a location of its own")
	p := config{Data: varying(t), HTTP: zones + `server {
		listen {{listen}};
		location / { proxy_pass http://{{.}}; proxy_cache c; }
		location /all { proxy_pass http://{{.}}; proxy_cache c; proxy_cache_purge PURGE purge_all from all; }
		location ~ ^/purge(/.*) { proxy_cache_purge c $1; }
		location /json { cache_purge_response_type json; proxy_cache_purge $arg_zone $arg_key; }
	}`}.Start(t)
	long := "/" + strings.Repeat("x", 300)
	wantOutcome(t, p, "MISS", "/a en", "/a de", "/img/1 en", "/img/1 de", "/img/2", "/imgs", long+"a", long+"b", "/<b>")
	p.Stop()
	p.Launch()
	for range 2 { // the first time by reading the files, then from memory
		p.Get("/purge/a").WantStatus(200)
		p.Get("/purge/img/*").WantStatus(200)
		p.Get("/purge" + long + "a*").WantStatus(200)
		wantOutcome(t, p, "MISS", "/a en", "/a de", "/img/1 en", "/img/1 de", "/img/2", long+"a")
		wantOutcome(t, p, "HIT", "/a de", "/imgs", long+"b")
	}
	if body := p.Get("/purge/<b>").WantStatus(200).Body; !strings.Contains(body, "Key : /&lt;b&gt;") {
		t.Errorf("got %q", body)
	}
	p.Get("/json?zone=c&key=/imgs").Want(200, `{"Key": "/imgs", "Status": "purged"}`).WantHeader("Content-Type", "application/json")
	purge(p, "/all").WantStatus(200)
	wantOutcome(t, p, "MISS", "/a en", "/a de", long+"b")
}

func TestPurgeAsNginxPlusWritesIt(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it is commercial")
	p := config{Data: varying(t), HTTP: `proxy_cache_path c keys_zone=c:1m purger=on purger_files=20;
		map $request_method $purges { PURGE 1; default 0; }
		server {
			listen {{listen}}; add_header Outcome $upstream_cache_status;
			location / { proxy_pass http://{{.}}; proxy_cache c; proxy_cache_valid 1h; proxy_cache_purge $purges $http_x_purge; }
		}`}.Start(t)
	wantOutcome(t, p, "MISS", "/a", "/b", "/c/1", "/c/2", "/d")
	purge(p, "/a").Want(204, "")
	purge(p, "/none").Want(204, "")
	purge(p, "/c/*").Want(204, "")
	p.Get("/b", "X-Purge: 1").Want(204, "")
	wantOutcome(t, p, "MISS", "/a", "/b", "/c/1", "/c/2")
	wantOutcome(t, p, "HIT", "/d")
}

func TestResponseThatWasOnItsWayIsNotStoredAfterAPurge(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx stores it")
	asked, resume := make(chan struct{}), make(chan struct{})
	var requests atomic.Int32
	slow := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		n := requests.Add(1)
		if n == 1 {
			close(asked)
			<-resume
		}
		_, _ = fmt.Fprint(w, n)
	})
	p := config{Data: slow.Addr, HTTP: zones + `server {
		listen {{listen}};
		location / { proxy_pass http://{{.}}; proxy_cache c; proxy_cache_purge on; }
	}`}.Start(t)
	first := p.Dial().Send(scenario.Request("GET", "/a", ""))
	<-asked
	status := purge(p, "/a").Status
	close(resume)
	first.Receive("GET").Want(200, "1")
	p.Get("/a").Want(200, "2")
	p.Get("/a").Want(200, "2")
	if status != 404 {
		t.Errorf("the purge got %d", status)
	}
}

func TestPurgeStaysInItsZone(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "Debian's module has no wildcards")
	p := config{Data: varying(t), Files: map[string]string{"secret": "secret"}, HTTP: zones + `server {
		listen {{listen}};
		location / { proxy_pass http://{{.}}; proxy_cache c; }
		location /other { proxy_pass http://{{.}}; proxy_cache other; }
		location /purge { proxy_cache_purge c $arg_key; }
	}`}.Start(t)
	wantOutcome(t, p, "MISS", "/a", "/other")
	id := fmt.Sprintf("%x", md5.Sum([]byte("/other")))
	p.WriteFile("c/notes.txt", "notes")
	scenario.Must(t, os.MkdirAll(p.Path("c/"+id[31:]), 0o777))
	scenario.Must(t, os.Chmod(p.Path("c/"+id[31:]), 0o777))
	scenario.Must(t, os.Symlink(p.Path("other"), p.Path("c/"+id[31:]+"/"+id[29:31]))) // where c would keep that key
	for _, key := range []string{"../secret", "%2e%2e/secret", p.Path("secret"), "../other/" + id, "../*", "/other", "/other*", "*"} {
		p.Get("/purge?key=" + key)
	}
	if p.File("secret") != "secret" || p.File("c/notes.txt") != "notes" || p.File("other/"+id) == "" {
		t.Error("a file that is not the zone's is gone")
	}
	wantOutcome(t, p, "MISS", "/a")
	wantOutcome(t, p, "HIT", "/other")
}
