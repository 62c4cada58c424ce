package backends_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"warmline/test/scenario"
)

const wsgiApplication = `from collections.abc import Callable

def application(env: dict, start: Callable) -> list[bytes]:
    body: bytes = env["wsgi.input"].read(int(env.get("CONTENT_LENGTH") or 0))
    start("202 Taken", [("Content-Type", "text/plain")])
    return [f"{env['REQUEST_METHOD']} {env['REQUEST_URI']} {env.get('HTTP_X_A')} ".encode(), body]
`

// uWSGI speaks both protocols.
func TestUWSGIAndSCGI(t *testing.T) {
	for protocol, option := range map[string]string{"uwsgi": "--uwsgi-socket", "scgi": "--scgi-socket"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			app := &server{Addr: scenario.FreeAddr(t), Dir: scenario.Dir(t), t: t}
			app.command = []string{scenario.Need(t, "uwsgi"), "--plugin", "python3", option, app.Addr, "--wsgi-file", app.write("app.py", wsgiApplication)}
			front := counted(t, app.start().Addr)
			c := scenario.Config[string]{Files: confFiles(t), Data: front.Addr, HTTP: strings.ReplaceAll(`
				upstream app { server {{.}}; keepalive 4; }
				server {
					listen {{listen}};
					include PROTOCOL_params;
					location / { PROTOCOL_pass app; }
					location /streamed { set $to {{.}}; PROTOCOL_pass $to; PROTOCOL_request_buffering off; }
				}`, "PROTOCOL", protocol)}.Start(t).Dial()
			large := strings.Repeat("x", 300000)
			c.Get("/a?b", "X-A: 1", "X-A: 2").Want(202, "GET /a?b 1, 2 ").WantHeader("Content-Type", "text/plain")
			c.Post("/", large).Want(202, "POST / None "+large)
			c.Post("/streamed", large).Want(202, "POST /streamed None "+large)
			c.Send("POST /streamed HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n").
				Receive("POST").Want(202, "POST /streamed None ab")
			front.WantConnections(4)
		})
	}
}

func TestUWSGIModifiers(t *testing.T) {
	t.Parallel()
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		var head [4]byte
		_, _ = io.ReadFull(p.Reader, head[:])
		_, _ = p.Reader.Discard(int(head[1]) | int(head[2])<<8)
		p.Send(fmt.Sprintf("Location: /next\n\n%d %d", head[0], head[3]))
	})
	scenario.Start(t, `server { listen {{listen}}; location / { uwsgi_pass uwsgi://{{.Addr}}; uwsgi_modifier1 9; uwsgi_modifier2 255; } }`, backend).
		Get("/").Want(302, "9 255").WantHeader("Location", "/next")
}

func TestNULCannotAddAnSCGIParameter(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx passes it on")
	backend := scenario.Origin(t)
	scenario.Start(t, `server { listen {{listen}}; location / { scgi_pass {{.Addr}}; scgi_param NOTE $request_body; } }`, backend).
		Dial().Post("/", "a\x00REMOTE_USER\x00root").WantStatus(500)
	backend.WantConnections(0)
}
