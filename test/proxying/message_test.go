// What a client and a backend see of each other: messages, bodies and timeouts.
package proxying_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

// front runs a server block before a backend, which is also the upstream "app".
func front(t *testing.T, backend *scenario.Backend, server string) *scenario.Proxy {
	t.Helper()
	t.Parallel()
	return scenario.Start(t, `upstream app { server {{.Addr}}; keepalive 8; } server { listen {{listen}}; `+server+` }`, backend)
}

func describe(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	for name, values := range r.Header {
		w.Header()["Got-"+name] = values
	}
	w.Header().Set("Got-Host", r.Host)
	fmt.Fprintf(w, "%s %s %s %s", r.Method, r.RequestURI, r.Proto, body)
}

func TestTheRequestThatABackendGets(t *testing.T) {
	p := front(t, scenario.Serve(t, describe), `
		location / { proxy_pass http://app; }
		location /old/ { proxy_pass http://app/new/; }
		location /var { set $to {{.Addr}}; proxy_pass http://$to/fixed?$args; }
		location /changed {
			proxy_pass http://app; proxy_http_version 1.0; proxy_method PUT; proxy_set_body "<$arg_b>";
			proxy_set_header Host $host; proxy_set_header A ""; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
		}
		location /bare { proxy_pass http://app; proxy_pass_request_headers off; }`)
	p.Get("/a%2Fb//c?d", "A: 1", "Upgrade: x", "Keep-Alive: 1", "Under_score: 1").Want(200, "GET /a%2Fb//c?d HTTP/1.1 ").
		WantHeader("Got-Host", "app").WantHeader("Got-A", "1").WantHeader("Got-Upgrade", "").
		WantHeader("Got-Keep-Alive", "").WantHeader("Got-Under_score", "")
	p.Get("/old/a%20b//c?d").Want(200, "GET /new/a%20b/c?d HTTP/1.1 ")
	p.Get("/var/x?y").Want(200, "GET /fixed?y HTTP/1.1 ")
	p.Get("/changed?b=1", "A: 1", "X-Forwarded-For: 192.0.2.1").Want(200, "PUT /changed?b=1 HTTP/1.0 <1>").
		WantHeader("Got-Host", "localhost").WantHeader("Got-A", "").WantHeader("Got-X-Forwarded-For", "192.0.2.1, 127.0.0.1")
	p.Get("/bare", "A: 1").WantHeader("Got-A", "")
}

func TestUnixBackendAndBind(t *testing.T) {
	t.Parallel()
	path := scenario.Dir(t) + "/s"
	scenario.ServeAt(t, "unix:"+path, &http.Server{Handler: http.HandlerFunc(describe)})
	scenario.Must(t, os.Chmod(path, 0o666))
	tcp := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, strings.Split(r.RemoteAddr, ":")[0]) })
	p := scenario.Start(t, `upstream app { server {{index . 1}}; } server { listen {{listen}};
		location /unix { proxy_pass http://unix:{{index . 0}}:/there; }
		location /two { proxy_pass http://app; proxy_bind 127.0.0.2; proxy_socket_keepalive on; }
		location /three { proxy_pass http://app; proxy_bind 127.0.0.3; } }`, []string{path, tcp.Addr})
	p.Get("/unix").Want(200, "GET /there HTTP/1.1 ")
	tcp.WantKept(2, func() {
		p.Get("/two").Want(200, "127.0.0.2")
		p.Get("/three").Want(200, "127.0.0.3")
	})
}

// obey answers with the status and fields in the query.
func obey(w http.ResponseWriter, r *http.Request) {
	for name, values := range r.URL.Query() {
		w.Header()[name] = values
	}
	if r.URL.Query().Has("fail") {
		w.WriteHeader(http.StatusNotFound)
	}
	fmt.Fprint(w, "from the backend")
}

func TestTheResponseThatAClientGets(t *testing.T) {
	p := front(t, scenario.Serve(t, obey), `absolute_redirect off;
		location /in/ {
			proxy_pass http://app/; proxy_hide_header Secret;
			proxy_cookie_path / /in/; proxy_cookie_domain inner outer; proxy_cookie_flags ~ secure;
		}
		location /intercept { proxy_pass http://app; proxy_intercept_errors on; error_page 404 /own; }
		location /ignore { proxy_pass http://app; proxy_ignore_headers X-Accel-Redirect; }
		location /own { internal; return 200 "our own"; }`)
	p.Get("/in/?Location=http://app/x&Secret=1&X-Accel-Expires=1").
		WantHeader("Location", "/in/x").WantHeader("Secret", "").WantHeader("X-Accel-Expires", "")
	p.Get("/in/?Set-Cookie=a=b%3B+Path=/%3B+Domain=inner").WantHeader("Set-Cookie", "a=b; Path=/in/; Domain=outer; Secure")
	p.Get("/in/?fail").Want(404, "from the backend")
	p.Get("/intercept?fail").Want(404, "our own")
	p.Get("/in/?X-Accel-Redirect=/own").Want(200, "our own")
	p.Get("/in/?X-Accel-Redirect=/../own").WantStatus(404)
	p.Get("/ignore?X-Accel-Redirect=/own").Want(200, "from the backend")
}

func TestVariablesCannotSplitARequest(t *testing.T) {
	scenario.Differs(t, "it passes line breaks from variables on")
	p := front(t, scenario.Serve(t, describe), `
		location /line { proxy_pass http://app$uri; }
		location /field { proxy_pass http://app; proxy_set_header Path $uri; }`)
	const split = "%20HTTP/1.1%0D%0AHost:x%0D%0A%0D%0AGET%20/second"
	p.Get("/line"+split).Want(200, "GET /line"+split+" HTTP/1.1 ")
	p.Get("/field" + split).WantStatus(500)
}

func TestEventsArriveAsTheyAreSent(t *testing.T) {
	seen := make(chan bool)
	p := front(t, scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["X-Accel-Buffering"] = r.URL.Query()["buffering"]
		for i := range 3 {
			fmt.Fprintf(w, "data: %d\n\n", i)
			_ = http.NewResponseController(w).Flush()
			<-seen
		}
	}), `location / { proxy_pass http://app; } location /off { proxy_pass http://app; proxy_buffering off; }`)
	targets := []string{"/off", "/?buffering=no", "/"}
	if scenario.Nginx != "" {
		targets = targets[:2] // it holds buffered events back
	}
	for _, target := range targets {
		response, err := p.Dial().Send(scenario.Request("GET", target, "")).ReceiveHead("GET")
		scenario.Must(t, err)
		for i, event := 0, make([]byte, 9); i < 3; i++ {
			_, err = io.ReadFull(response.Body, event)
			if string(event) != fmt.Sprintf("data: %d\n\n", i) {
				t.Fatalf("%s: event %d is %q, %v", target, i, event, err)
			}
			seen <- true
		}
		_ = response.Body.Close()
	}
}

func TestATunnelCarriesBytesSentWithTheHandshake(t *testing.T) {
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		p.ReadRequest()
		p.Send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\nConnection: upgrade\r\n\r\nhello ")
		_, _ = io.Copy(p.TCPConn, p.Reader)
	})
	c := front(t, backend, `location / { proxy_pass http://app;
		proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }`).Dial()
	c.Send(scenario.Request("GET", "/", "", "Upgrade: echo", "Connection: upgrade") + "early ").Receive("GET").WantStatus(101)
	bulk := strings.Repeat("0123456789", 1<<19)
	go c.Send(bulk)
	got := make([]byte, len("hello early ")+len(bulk))
	if _, err := io.ReadFull(c.Reader, got); string(got) != "hello early "+bulk {
		t.Fatalf("got %.40q, %v", got, err)
	}
	c.Close()
	scenario.Eventually(t, "the backend's side to close", func() bool { return backend.Open() == 0 })
}

func TestAnUnaskedSwitchOfProtocolsOpensNoTunnel(t *testing.T) {
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		p.ReadRequest()
		p.Send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\nConnection: upgrade\r\n\r\n")
		_, _ = io.Copy(p.TCPConn, p.Reader)
	})
	c := front(t, backend, `location / { proxy_pass http://app; proxy_read_timeout 3s; }`).Dial()
	c.Send(scenario.Request("GET", "/", "") + scenario.Request("GET", "/smuggled", "")).Receive("GET").WantStatus(101)
	c.WantClosed()
	scenario.Eventually(t, "the backend's side to close", func() bool { return backend.Open() == 0 })
}

func TestTimeoutsAndDeparturesAreLogged(t *testing.T) {
	t.Parallel()
	backend := scenario.Origin(t, scenario.Conn(), scenario.Conn())
	p := scenario.Start(t, `log_format u '$status $upstream_status $upstream_addr'; access_log a.log u;
		server { listen {{listen}};
			location / { proxy_pass http://{{.Addr}}; }
			location /brief { proxy_pass http://{{.Addr}}; proxy_read_timeout 100ms; }
			location /refused { proxy_pass http://{{listen "nobody"}}; } }`, backend)
	p.Get("/brief").WantStatus(504)
	p.Get("/refused").WantStatus(502)
	leaver := p.Dial().Send(scenario.Request("GET", "/", ""))
	scenario.Eventually(t, "the request", func() bool { return len(backend.Requests()) == 2 })
	leaver.Close()
	p.WaitFor("a.log", fmt.Sprintf("^504 504 %s\n502 502 %s\n499 - %[1]s\n$", backend.Addr, p.AddrOf("nobody")))
	scenario.Eventually(t, "the backend's connections to close", func() bool { return backend.Open() == 0 })
}
