package pool_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"warmline/test/scenario"
)

// Each application below is asked for /run?ID or /refuse?ID. It appends the ID
// to the file "runs", and answers "ID:BODY", or 403 and "ID:" without reading
// the body.

const gunicornApp = `
def application(environ, start_response):
    id = environ["QUERY_STRING"]
    with open("runs", "a") as runs:
        runs.write(id + "\n")
    refuse = environ["PATH_INFO"] == "/refuse"
    body = id.encode() + b":" + (b"" if refuse else environ["wsgi.input"].read())
    start_response("403 Forbidden" if refuse else "200 OK",
                   [("Content-Length", str(len(body)))])
    return [body]  # also for HEAD
`

// On SIGTERM it stops accepting, finishes the requests of the connections that it has, and closes idle ones.
const pythonServer = `import http.server, select, signal, socket, socketserver, threading
stopping = threading.Event()
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def handle(self):
        self.handle_one_request()
        while not self.close_connection and not stopping.is_set():
            if select.select([self.connection], [], [], 0.05)[0]:
                self.handle_one_request()
    def answer(self):
        path, id = self.path.split("?")
        with open("runs", "a") as runs:
            runs.write(id + "\n")
        refuse = path == "/refuse"
        body = id.encode() + b":" + (b"" if refuse else self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.send_response(403 if refuse else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = answer
    def log_message(self, *_):
        pass
server = socketserver.ThreadingTCPServer(None, Handler, bind_and_activate=False)
server.socket = socket.socket(fileno=3)
server.socket.setblocking(False)
server.timeout = 0.05
signal.signal(signal.SIGTERM, lambda *_: stopping.set())
while not stopping.is_set():
    if select.select([server.socket], [], [], 0.05)[0]:
        server.handle_request()
server.server_close()
`

// On SIGTERM it does likewise. http.Server's own close would also cut connections whose first request is on its way.
const nodeApp = `const used = new Set
const server = require("http").createServer((request, response) => {
	if (request.socket.writableEnded) return
	const [path, id] = request.url.split("?")
	require("fs").appendFileSync("runs", id + "\n")
	used.delete(request.socket)
	request.socket.latest = response
	response.on("finish", () => request.socket.latest === response && (server.listening ? used.add(request.socket) : request.socket.end()))
	if (path === "/refuse") return response.writeHead(403).end(id + ":")
	let body = ""
	request.on("data", part => body += part).on("end", () => response.end(id + ":" + body))
}).listen({fd: 3})
process.on("SIGTERM", () => {
	require("net").Server.prototype.close.call(server)
	used.forEach(socket => socket.destroy())
})
`

const phpApp = `<?php
$id = $_SERVER["QUERY_STRING"];
file_put_contents(__DIR__ . "/runs", "$id\n", FILE_APPEND);
if ($_SERVER["DOCUMENT_URI"] == "/refuse") {
	http_response_code(403);
	exit("$id:");
}
echo "$id:", file_get_contents("php://input");
`

// A realBackend is a running application server.
type realBackend struct {
	// pass is what a location needs to reach it.
	pass string
	// restart replaces its processes gracefully. It returns once the old ones are gone.
	restart func()
}

func writeFile(t *testing.T, dir, name, text string) string {
	scenario.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	return filepath.Join(dir, name)
}

// restartBySignal sends a signal, and waits until the server's output has a line once more.
func restartBySignal(t *testing.T, server *scenario.Process, signal syscall.Signal, done string) func() {
	return func() {
		before := strings.Count(server.Output(), done)
		server.Signal(signal)
		scenario.Eventually(t, "the restart", func() bool { return strings.Count(server.Output(), done) > before })
	}
}

// onSharedListener runs one process after another on a listener that stays open, as under socket activation.
func onSharedListener(t *testing.T, dir string, command ...string) realBackend {
	listener, err := net.Listen("tcp", scenario.FreeAddr(t))
	scenario.Must(t, err)
	file, err := listener.(*net.TCPListener).File()
	scenario.Must(t, err)
	t.Cleanup(func() {
		_ = listener.Close()
		_ = file.Close()
	})
	launch := func() *scenario.Process {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir = dir
		cmd.ExtraFiles = []*os.File{file}
		return scenario.Launch(t, cmd)
	}
	current := launch()
	return realBackend{pass: "proxy_pass http://" + listener.Addr().String() + ";", restart: func() {
		current.Signal(syscall.SIGTERM)
		current.Wait()
		current = launch()
	}}
}

var realBackends = map[string]func(t *testing.T, dir string) realBackend{
	"gunicorn": func(t *testing.T, dir string) realBackend {
		addr := scenario.FreeAddr(t)
		writeFile(t, dir, "app.py", gunicornApp)
		server := scenario.Run(t, addr, exec.Command(scenario.Need(t, "gunicorn"), "--threads=4", "--chdir", dir, "-b", addr, "app"))
		return realBackend{"proxy_pass http://" + addr + ";", restartBySignal(t, server, syscall.SIGHUP, "Worker exiting")}
	},
	"http.server": func(t *testing.T, dir string) realBackend {
		return onSharedListener(t, dir, scenario.Need(t, "python3"), "-c", pythonServer)
	},
	"Node": func(t *testing.T, dir string) realBackend {
		return onSharedListener(t, dir, scenario.Need(t, "node"), "-e", nodeApp)
	},
	"php-fpm": func(t *testing.T, dir string) realBackend {
		addr := scenario.FreeAddr(t)
		config := writeFile(t, dir, "fpm.conf", fmt.Sprintf("[global]\nerror_log = %[1]s/fpm.log\nprocess_control_timeout = 20s\n"+
			"[www]\nlisten = %[2]s\npm = static\npm.max_children = 3\npm.max_requests = 40\n", dir, addr))
		server := scenario.Run(t, addr, exec.Command(scenario.Need(t, "php-fpm", "php-fpm[0-9]*"),
			"--nodaemonize", "--force-stderr", "--allow-to-run-as-root", "-n", "-y", config))
		return realBackend{`fastcgi_pass ` + addr + `; fastcgi_keep_conn on;
			fastcgi_param SCRIPT_FILENAME ` + writeFile(t, dir, "app.php", phpApp) + `; fastcgi_param DOCUMENT_URI $uri;
			fastcgi_param QUERY_STRING $args; fastcgi_param REQUEST_METHOD $request_method; fastcgi_param CONTENT_LENGTH $content_length;`,
			restartBySignal(t, server, syscall.SIGUSR2, "ready to handle connections")}
	},
}

// drawRequest makes one request of a random kind, and returns what is wrong with its response, or nil.
func drawRequest(c *scenario.Client, draw *rand.Rand, id string) error {
	methods := []string{"GET", "GET", "GET", "OPTIONS", "HEAD", "HEAD", "DELETE", "POST", "POST", "PUT", "PATCH"}
	method, body := methods[draw.IntN(len(methods))], ""
	if method[0] == 'P' || method == "GET" && draw.IntN(8) == 0 {
		body = strings.Repeat("secret-of-"+id+"&", []int{1, 30, 300}[draw.IntN(3)])
	}
	path, status, want := "/run", 200, id+":"+body
	if draw.IntN(4) == 0 {
		path = "/refuse"
		status = 403
		want = id + ":"
	}
	if method == "HEAD" {
		want = ""
	}
	if r := c.Do(method, path+"?"+id, body); r.Err != nil || r.Status != status || r.Body != want {
		return fmt.Errorf("%s %s?%s with %d bytes got %d %.100q, error %v", method, path, id, len(body), r.Status, r.Body, r.Err)
	}
	return nil
}

func TestAMixSurvivesRestartsOfRealBackendsBehindABarePass(t *testing.T) {
	const clients, restarts, between = 6, 2, 100
	for name, start := range realBackends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := scenario.Dir(t)
			backend := start(t, dir)
			p := scenario.Start(t, `server { listen {{listen}}; keepalive_requests 1000000; location / { `+backend.pass+` } }`, scenario.None)
			var answered atomic.Int64
			var stopped atomic.Bool
			var all sync.WaitGroup
			stop := func() {
				stopped.Store(true)
				all.Wait()
			}
			defer stop()
			for client := range clients {
				c, draw := p.Dial(), rand.New(rand.NewPCG(1, uint64(client)))
				all.Go(func() {
					for n := 0; !stopped.Load(); n++ {
						if err := drawRequest(c, draw, fmt.Sprintf("%d-%d", client, n)); err != nil {
							t.Error(err)
							return
						}
						answered.Add(1)
						time.Sleep(time.Duration(draw.IntN(10)) * time.Millisecond)
					}
				})
			}
			for round := range restarts + 1 {
				if round > 0 {
					backend.restart()
				}
				goal := answered.Load() + between
				scenario.Eventually(t, "more answers", func() bool { return answered.Load() >= goal || t.Failed() })
			}
			stop()
			wantEachRunOnce(t, dir, int(answered.Load()))
		})
	}
}

func wantEachRunOnce(t *testing.T, dir string, requests int) {
	runs, err := os.ReadFile(filepath.Join(dir, "runs"))
	scenario.Must(t, err)
	seen := map[string]bool{}
	for id := range strings.FieldsSeq(string(runs)) {
		if seen[id] {
			t.Errorf("request %s ran twice", id)
		}
		seen[id] = true
	}
	if len(seen) != requests {
		t.Errorf("%d requests ran, and %d were answered", len(seen), requests)
	}
}
