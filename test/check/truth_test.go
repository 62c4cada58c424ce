package check

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"warmline/internal/process"
	"warmline/internal/tools/check"
	"warmline/test/scenario"
)

// A sample is a configuration with one location that passes requests on.
type sample struct {
	name                     string
	http, upstream, location string
	// want has the causes for nginx 1.22, nginx 1.31 and warmline, divided by "|".
	want string
	// If reuse depends on the request, closing is a field that prevents it, keeping one that allows it, and when what check says.
	closing, keeping, when string
}

const (
	pass       = "proxy_pass http://app;"
	eleven     = "proxy_http_version 1.1;"
	cleared    = `proxy_set_header Connection "";`
	tuned      = eleven + cleared
	pooled     = "server {{.HTTP}}; keepalive 4;"
	websockets = eleven + "proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $connection_upgrade;"
	cgiParams  = "fastcgi_param REQUEST_METHOD GET; fastcgi_param SERVER_PROTOCOL HTTP/1.1;"
)

var samples = []sample{
	{name: "the textbook", upstream: pooled, location: pass + tuned, want: "||"},
	{name: "all defaults", upstream: "server {{.HTTP}};", location: pass, want: "no_keepalive connection_close http_1_0||"},
	{name: "keepalive alone", upstream: pooled, location: pass, want: "connection_close http_1_0||"},
	{name: "only the version", upstream: pooled, location: pass + eleven, want: "connection_close||"},
	{name: "only the field", upstream: pooled, location: pass + cleared, want: "http_1_0||"},
	{name: "HTTP/1.0 written", upstream: pooled, location: pass + cleared + "proxy_http_version 1.0;", want: "http_1_0|http_1_0|http_1_0"},
	{name: "HTTP/1.0 with keep-alive", upstream: pooled, want: "||",
		location: pass + "proxy_http_version 1.0; proxy_set_header Connection Keep-Alive;"},
	{name: "close written", upstream: pooled, location: pass + eleven + "proxy_set_header connection Close;",
		want: "connection_close|connection_close|connection_close"},
	{name: "a fixed upgrade", upstream: pooled, location: pass + eleven + "proxy_set_header Connection upgrade;", want: "||"},
	{name: "inherited", http: tuned, upstream: pooled, location: pass, want: "||"},
	{name: "inherited and discarded", http: tuned, upstream: pooled, location: pass + "proxy_set_header Host $host;", want: "headers_discarded||"},
	{name: "an inherited close discarded", http: eleven + "proxy_set_header Connection close;", upstream: pooled,
		location: pass + "proxy_set_header Host $host;", want: "connection_close||"},
	{name: "a map to close", http: "map $http_upgrade $connection_upgrade { default upgrade; '' close; }", upstream: pooled,
		location: pass + websockets, want: "connection_close|connection_close|connection_close",
		keeping: "Upgrade: websocket", when: "`$http_upgrade` is empty"},
	{name: "a map to nothing", http: "map $http_upgrade $connection_upgrade { default upgrade; '' ''; }", upstream: pooled,
		location: pass + websockets, want: "||"},
	{name: "a map of a map", upstream: pooled, location: pass + websockets, want: "connection_close|connection_close|connection_close",
		http:    "map $http_user_agent $old { ~MSIE 1; default 0; } map $old $connection_upgrade { 1 close; }",
		closing: "User-Agent: MSIE 6", when: "`$http_user_agent` is like `~MSIE`"},
	{name: "a map whose close is out of reach", upstream: pooled, location: "set $mode fast;" + pass + websockets, want: "||",
		http: "map $mode $connection_upgrade { ~^fa ''; default close; }"},
	{name: "the client's own field", upstream: pooled, location: pass + eleven + "proxy_set_header Connection $http_x_wish;",
		want: "connection_close|connection_close|connection_close", closing: "X-Wish: close", when: "`$http_x_wish` is \"close\""},
	{name: "set under if", upstream: pooled, want: "connection_close|connection_close|connection_close",
		location: `set $c ""; if ($http_x_old = 1) { set $c close; }` + pass + eleven + "proxy_set_header Connection $c;",
		closing:  "X-Old: 1", when: "`if ($http_x_old = 1)` is true"},
	{name: "no upstream block", location: "proxy_pass http://{{.HTTP}};" + tuned, want: "no_upstream|no_upstream|no_upstream"},
	{name: "no block and no retry", location: "proxy_pass http://{{.HTTP}}; proxy_next_upstream off;" + tuned,
		want: "no_upstream|no_upstream|next_upstream_off"},
	{name: "a block and no retry", upstream: pooled, location: pass + tuned + "proxy_next_upstream off;", want: "||"},
	{name: "an address in a variable", location: "set $to {{.HTTP}}; proxy_pass http://$to;" + tuned, want: "no_upstream|no_upstream|no_upstream"},
	{name: "a block in a variable", upstream: pooled, location: "set $to APP; proxy_pass http://$to$request_uri;" + tuned, want: "||"},
	{name: "a block or an address", http: "map $http_x_canary $to { default app; 1 {{.HTTP}}; }", upstream: pooled,
		location: "proxy_pass http://$to;" + tuned, want: "no_upstream|no_upstream|no_upstream", closing: "X-Canary: 1", when: "`$http_x_canary` is \"1\""},
	{name: "a block's name with a port", http: "upstream 127.0.0.1 { server {{.HTTP}}; keepalive 4; keepalive_requests 1; }",
		location: "set $to {{.HTTP}}; proxy_pass http://$to;" + tuned, want: "no_upstream|no_upstream|no_upstream"},
	{name: "keepalive before the method", upstream: pooled + "least_conn;", location: pass + tuned, want: "keepalive_before_method||"},
	{name: "keepalive after the method", upstream: "ip_hash;" + pooled, location: pass + tuned, want: "||"},
	{name: "keepalive 0", upstream: "server {{.HTTP}}; keepalive 0;", location: pass + tuned, want: "rejected|keepalive_off|keepalive_off"},
	{name: "keepalive local", upstream: "server {{.HTTP}}; keepalive 4 local;", location: pass + tuned, want: "rejected||"},
	{name: "keepalive auto", upstream: "server {{.HTTP}}; keepalive auto;", location: pass + tuned, want: "rejected|rejected|"},
	{name: "one request each", upstream: pooled + "keepalive_requests 1;", location: pass + tuned, want: "keepalive_off|keepalive_off|keepalive_off"},
	{name: "TLS", upstream: "server {{.TLS}}; keepalive 4;", location: "proxy_pass https://app;" + tuned, want: "||"},
	{name: "HTTP/2", upstream: "server {{.H2}};", location: pass + "proxy_http_version 2;", want: "no_keepalive rejected||"},
	{name: "HTTP/2 without a block", location: "proxy_pass http://{{.H2}}; proxy_http_version 2;", want: "no_upstream rejected|no_upstream|no_upstream"},
	{name: "gRPC", upstream: "server {{.H2}};", location: "grpc_pass app;", want: "no_keepalive||"},
	{name: "gRPC with keepalive", upstream: "server {{.H2}}; keepalive 4;", location: "grpc_pass grpc://app;", want: "||"},
	{name: "gRPC without a block", location: "grpc_pass {{.H2}};", want: "no_upstream|no_upstream|no_upstream"},
	{name: "FastCGI", upstream: "server {{.FastCGI}}; keepalive 4;", location: "fastcgi_pass app;" + cgiParams,
		want: "no_fastcgi_keep_conn|no_fastcgi_keep_conn|no_fastcgi_keep_conn"},
	{name: "FastCGI kept", http: "fastcgi_keep_conn on;", upstream: "server {{.FastCGI}};", location: "fastcgi_pass app;" + cgiParams, want: "no_keepalive||"},
	{name: "FastCGI kept without a block", location: "fastcgi_pass {{.FastCGI}}; fastcgi_keep_conn on;" + cgiParams, want: "no_upstream|no_upstream|no_upstream"},
	{name: "memcached", upstream: "server {{.Memcached}}; keepalive 4;", location: "set $memcached_key k; memcached_pass app;", want: "||"},
	{name: "SCGI", upstream: "server {{.SCGI}}; keepalive 4;", location: "scgi_pass app;", want: "protocol|protocol|protocol"},
	{name: "uwsgi", upstream: "server {{.Uwsgi}}; keepalive 4;", location: "uwsgi_pass app;", want: "protocol|protocol|protocol"},
}

// checkFile is the command without its process, of which there would be hundreds.
func checkFile(t *testing.T, p *scenario.Proxy, target check.Target) *check.Report {
	r, errs := check.Run(process.Disk(), p.Path("nginx.conf"), target)
	if errs != nil {
		t.Fatal(errs)
	}
	return r
}

const debianNginx = "/usr/sbin/nginx"

var debianVersion = sync.OnceValue(func() string {
	version, _ := exec.Command(debianNginx, "-v").CombinedOutput()
	return string(version)
})

func program(t *testing.T, target check.Target) string {
	switch {
	case target == check.Warmline:
		return scenario.Binary(t)
	case target == check.NewNginx:
		return scenario.Reference(t)
	case !strings.Contains(debianVersion(), "nginx/1.22"):
		scenario.Unavailable(t, "Debian 12's nginx is not installed")
	}
	return debianNginx
}

func write(t *testing.T, b *backends, http string) *scenario.Proxy {
	c := scenario.Config[*backends]{HTTP: http, Data: b}
	if os.Geteuid() == 0 {
		c.Main = "user nobody nogroup;"
	}
	return c.Write(t)
}

func commandFor(t *testing.T, target check.Target, p *scenario.Proxy, args ...string) *exec.Cmd {
	return exec.Command(program(t, target), p.Command(args...).Args[1:]...)
}

// reuses counts the connections that some requests take.
func reuses(t *testing.T, p *scenario.Proxy, b *backends, method, field string) bool {
	const requests = 8
	c, before := p.Dial(), b.accepted.Load()
	for range requests {
		c.Do(method, "/", "", slices.DeleteFunc([]string{field}, func(f string) bool { return f == "" })...).Want(200, "ok")
	}
	opened := b.accepted.Load() - before
	// A request may overtake the PING that proves a new HTTP/2 connection, and dial another.
	const few = 2
	if opened > few && opened < requests-1 { // the first may take one that an earlier request left
		t.Errorf("%d requests took %d connections", requests, opened)
	}
	return opened <= few
}

func TestAnswersMatchWhatProxiesDo(t *testing.T) {
	for _, s := range samples {
		for i, target := range check.Targets {
			t.Run(s.name+"/"+string(target), func(t *testing.T) {
				begin(t)
				s.verify(t, target, strings.Split(s.want, "|")[i])
			})
		}
	}
}

func (s sample) verify(t *testing.T, target check.Target, wantCauses string) {
	b, http := startBackends(t), s.http+"\nserver { listen {{listen}}; location / { "+s.location+" } }"
	if s.upstream != "" {
		http += "\nupstream app { " + s.upstream + " }"
	}
	p := write(t, b, http)
	r := checkFile(t, p, target)
	if len(r.Locations) != 1 || kinds(r.Locations[0].Causes) != wantCauses || len(r.Obstacles) > 0 {
		t.Fatalf("want the causes %q, got:\n%s", wantCauses, r.Text())
	}
	if strings.Contains(wantCauses, string(check.Rejected)) {
		if commandFor(t, target, p, "-t").Run() == nil {
			t.Error("it accepts the configuration")
		}
		return
	}
	scenario.Run(t, p.Addr(), commandFor(t, target, p))
	measured := check.Never
	closingMethod, when := "GET", s.when
	if target == check.Warmline && wantCauses == string(check.NoUpstream) {
		closingMethod = "DELETE"
		when = strings.TrimPrefix(when+" and the request has a body, or is no GET or OPTIONS", " and ")
	}
	switch closing, keeping := reuses(t, p, b, closingMethod, s.closing), reuses(t, p, b, "GET", s.keeping); {
	case closing && keeping:
		measured = check.Always
	case keeping:
		measured = check.Sometimes
	}
	if l := r.Locations[0]; l.Reuse != measured || measured == check.Sometimes && !slices.Equal(l.Causes[0].When, []string{when}) {
		t.Errorf("connections are reused %s, but check says:\n%s", measured, r.Text())
	}
}

func TestSharedTLSIsWarnedOfWhereNamesGetMixed(t *testing.T) {
	const twoLocations = `location /a { proxy_pass https://app; proxy_ssl_name a; } location /b { proxy_pass https://app; proxy_ssl_name b; }`
	for name, c := range map[string]struct{ keepalive, locations string }{
		"two locations":   {"keepalive 4;", twoLocations},
		"default pool":    {"", twoLocations},
		"a variable name": {"", `location ~ /(?<name>.) { proxy_pass https://app; proxy_ssl_name $name; }`},
		"one name":        {"keepalive 4;", `location /a { proxy_pass https://app; } location /b { proxy_pass https://app; }`},
	} {
		for _, target := range check.Targets {
			t.Run(name+"/"+string(target), func(t *testing.T) {
				begin(t)
				p := write(t, startBackends(t), `upstream app { server {{.TLS}}; `+c.keepalive+` }
					server { listen {{listen}}; proxy_ssl_server_name on; `+tuned+c.locations+` }`)
				r := checkFile(t, p, target)
				scenario.Run(t, p.Addr(), commandFor(t, target, p))
				client := p.Dial()
				client.Get("/a").Want(200, "ok")
				if got := client.Get("/b").Want(200, "ok").Header.Get("X-Name"); (got == "a") != (kinds(r.Warnings) == "shared_tls") {
					t.Errorf("the second request went out under the name %q, but check says:\n%s", got, r.Text())
				}
			})
		}
	}
}
