package guards_test

import (
	"io"
	"net/http"
	"testing"

	"warmline/test/scenario"
)

func TestTunnelGoesOnlyWhereItIsAllowed(t *testing.T) {
	t.Parallel()
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) })
	dead := scenario.FreeAddr(t)
	p := scenario.Config[[]string]{Data: []string{backend.Addr, dead}, Files: map[string]string{"users": "ann:{PLAIN}pw\n"}, HTTP: `
		map $host:$request_port $refused { default 1; {{index . 0}} 0; {{index . 1}} 0; }
		upstream pair { server {{index . 1}}; server {{index . 0}} backup; }
		server {
			listen {{listen}};
			auth_basic proxy;
			auth_basic_user_file users;
			if ($refused) { return 403; }
			tunnel_pass;
		}
		server { listen {{listen "fixed"}}; tunnel_pass pair; }
		server { listen {{listen "plain"}}; }`}.Start(t)
	connect := func(server, to string, status int, fields ...string) *scenario.Client {
		t.Helper()
		c := scenario.Dial(t, p.AddrOf(server)).Send(scenario.Request("CONNECT", to, "", fields...))
		head, err := c.ReceiveHead("HEAD")
		scenario.Must(t, err)
		_ = head.Body.Close()
		if head.StatusCode != status {
			t.Fatalf("CONNECT %s gives %s, want %d", to, head.Status, status)
		}
		return c
	}
	ann := "Proxy-" + basic("ann", "pw")
	c := connect("", backend.Addr, 200, ann)
	c.Get("/one").Want(200, "/one")
	c.Get("/two").Want(200, "/two")
	connect("", backend.Addr, 407)
	connect("", backend.Addr, 407, basic("ann", "pw"))
	connect("", p.AddrOf("plain"), 403, ann)
	connect("", dead, 502, ann)
	connect("fixed", dead, 200).Get("/three").Want(200, "/three")
	connect("plain", backend.Addr, 405)
	scenario.Dial(t, p.AddrOf("fixed")).Get("/users").WantStatus(405)
}

func TestRefusedConnectEndsItsConnection(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx does so from 1.31.3")
	p := scenario.Start(t, `server { listen {{listen}}; deny all; tunnel_pass; }`, scenario.None)
	c := p.Dial().Send(scenario.Request("CONNECT", p.Addr(), "") + scenario.Request("GET", "/for-the-tunnel", ""))
	c.Receive("GET").WantStatus(403)
	c.WantClosed()
}
