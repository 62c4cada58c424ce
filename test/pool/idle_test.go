package pool_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/test/scenario"
)

// closesIdle gives up on a connection that is idle for the limit. Its close takes
// a while to arrive, and a request that crosses it is lost.
func closesIdle(t *testing.T, limit *atomic.Int64, fields ...string) *scenario.Backend {
	const transit = 100 * time.Millisecond
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		for {
			_ = p.SetReadDeadline(time.Now().Add(time.Duration(limit.Load())))
			if _, err := p.Reader.Peek(1); os.IsTimeout(err) {
				time.Sleep(transit)
				return
			}
			if !scenario.Reply(200, fmt.Sprint(p.Number), fields...)(p) {
				return
			}
		}
	})
}

func limitOf(d time.Duration) (limit *atomic.Int64) {
	limit = new(atomic.Int64)
	limit.Store(int64(d))
	return limit
}

func postAfter(c *scenario.Client, pause time.Duration) (connection string) {
	time.Sleep(pause) // the idle age under test
	return c.Post("/", "order").WantStatus(200).Body
}

// wantReuseAfter waits until two POSTs a pause apart share a connection.
func wantReuseAfter(t *testing.T, c *scenario.Client, pause time.Duration) {
	t.Helper()
	scenario.Eventually(t, fmt.Sprint("reuse after ", pause), func() bool { return postAfter(c, 0) == postAfter(c, pause) })
}

func TestPOSTsAimedAtAnIdleTimeoutAllArrive(t *testing.T) {
	scenario.Differs(t, "it answers 502")
	for name, fields := range map[string][]string{"announced": {"Keep-Alive: timeout=1"}, "silent": nil} {
		t.Run(name, func(t *testing.T) {
			p := pooled(t, closesIdle(t, limitOf(time.Second), fields...), "", "")
			c := p.Dial()
			postAfter(c, 0)
			for _, late := range []int{20, 80, 40, 60} {
				postAfter(c, time.Second+time.Duration(late)*time.Millisecond)
			}
			wantReuseAfter(t, c, 300*time.Millisecond)
			if fields == nil {
				p.WaitFor("error.log", "closed a connection that was idle for .* retired sooner")
			}
		})
	}
}

func TestALimitThatGrowsIsLearnedAgain(t *testing.T) {
	scenario.Differs(t, "it learns nothing")
	limit := limitOf(200 * time.Millisecond)
	p := pooled(t, closesIdle(t, limit), "", "")
	p.Get("/").WantStatus(200)
	p.WaitFor("error.log", "retired sooner")
	limit.Store(int64(time.Hour))
	wantReuseAfter(t, p.Dial(), 800*time.Millisecond)
}

func TestARestartIsNotTakenForALimitForGood(t *testing.T) {
	scenario.Differs(t, "it learns nothing")
	backend := closesIdle(t, limitOf(time.Hour))
	p := pooled(t, backend, "", "")
	p.Get("/").WantStatus(200)
	time.Sleep(200 * time.Millisecond) // an idle age that could be taken for a limit
	backend.Stop()
	p.WaitFor("error.log", "retired sooner")
	scenario.Listen(t, backend.Addr, func(p *scenario.Peer) {
		for scenario.Reply(200, fmt.Sprint(p.Number))(p) {
		}
	})
	wantReuseAfter(t, p.Dial(), 800*time.Millisecond)
}

// forget makes the kernel drop all that arrives on a connection, as a firewall that has lost the flow does.
func forget(p *scenario.Peer) bool {
	raw, err := p.SyscallConn()
	return err == nil && awaitAcknowledgement(p) != nil && raw.Control(func(fd uintptr) {
		dropAll := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}
		err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &dropAll})
	}) == nil && err == nil
}

func forgetful(t *testing.T, forgotten chan bool) *scenario.Backend {
	scenario.Differs(t, "it hangs until proxy_read_timeout")
	return scenario.Origin(t,
		scenario.Conn(scenario.Reply(200, "first"), forget, func(*scenario.Peer) bool { close(forgotten); return true }),
		scenario.Conn(scenario.Reply(200, "second")),
	)
}

func TestARequestDoesNotHangOnADeadPath(t *testing.T) {
	forgotten := make(chan bool)
	p := pooled(t, forgetful(t, forgotten), "", "proxy_read_timeout 1h;")
	p.Get("/").Want(200, "first")
	<-forgotten
	p.Get("/").Want(200, "second")
}

func TestProbesFindADeadPath(t *testing.T) {
	p := pooled(t, forgetful(t, make(chan bool)), "", "")
	p.Get("/").Want(200, "first")
	p.WaitFor("error.log", "retired sooner")
	p.Dial().Post("/", "").Want(200, "second")
}

func TestOneResetDropsTheConnectionsOfItsAge(t *testing.T) {
	scenario.Differs(t, "it learns nothing")
	var all sync.WaitGroup
	all.Add(4)
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		p.ReadRequest()
		all.Done()
		all.Wait()
		p.Send(scenario.Answer(200, ""))
		if p.Number == 0 {
			time.Sleep(time.Second) // the idle age at which this one is lost
			_ = p.SetLinger(0)
		} else {
			p.ReadRequest()
		}
	})
	burst(pooled(t, backend, "keepalive 4; keepalive_timeout 1h;", ""), 4)
	waitForOpen(t, backend, 0)
}

const nodeServer = `let runs = 0
require("http").createServer((request, response) => request.resume().on("end", () =>
	response.end(request.method === "POST" ? (runs++, String(request.socket.remotePort)) : String(runs))
)).listen(process.argv[1], "127.0.0.1")`

const wsgiApplication = `runs = []
def application(environ, start_response):
    posted = environ["REQUEST_METHOD"] == "POST"
    if posted:
        runs.append(environ["wsgi.input"].read())
    body = (environ["REMOTE_PORT"] if posted else str(len(runs))).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
`

func TestRealServersIdleTimeouts(t *testing.T) {
	scenario.Differs(t, "it may answer 502")
	t.Run("Node", func(t *testing.T) {
		addr := scenario.FreeAddr(t)
		postAround(t, addr, 5*time.Second, exec.Command(scenario.Need(t, "node"), "-e", nodeServer, strings.Split(addr, ":")[1]))
	})
	t.Run("gunicorn", func(t *testing.T) {
		addr, dir := scenario.FreeAddr(t), scenario.Dir(t)
		scenario.Must(t, os.WriteFile(dir+"/app.py", []byte(wsgiApplication), 0o644))
		postAround(t, addr, 2*time.Second, exec.Command(scenario.Need(t, "gunicorn"), "--threads=4", "--chdir", dir, "-b", addr, "app"))
	})
}

// postAround gives each client a pool of its own, so that each can aim at another age.
// Both servers close up to a second after their nominal timeout.
func postAround(t *testing.T, addr string, timeout time.Duration, server *exec.Cmd) {
	const clients, step = 60, 20 * time.Millisecond
	t.Parallel()
	scenario.Run(t, addr, server)
	var blocks string
	for i := range clients {
		blocks += fmt.Sprintf("upstream u%d { server %s; }", i, addr)
	}
	p := scenario.Start(t, blocks+`server { listen {{listen}}; location / { proxy_pass http://u$args; } }`, scenario.None)
	p.Get("/?0").Want(200, "0")
	var next atomic.Int64
	for _, r := range p.Together(clients, func(c *scenario.Client) *scenario.Response {
		i := next.Add(1) - 1
		c.Post(fmt.Sprint("/?", i), "first")
		time.Sleep(timeout + time.Duration(i-5)*step) // each aims at another moment around the backend's close
		return c.Post(fmt.Sprint("/?", i), "second")
	}) {
		r.WantStatus(200)
	}
	p.Get("/?0").Want(200, fmt.Sprint(2*clients))
	c := p.Dial()
	scenario.Eventually(t, "reuse well within the timeout", func() bool {
		first := c.Post("/?0", "").WantStatus(200).Body
		time.Sleep(timeout / 4) // the idle age under test
		return first == c.Post("/?0", "").WantStatus(200).Body
	})
}
