package pool_test

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/test/scenario"
)

// work is how long a backend works on a request, for that to be clearly more than a round trip.
const work = 400 * time.Millisecond

// afterWork reads a request, works on it, and then goes on with a step.
func afterWork(next scenario.Step) scenario.Step {
	return func(p *scenario.Peer) bool {
		p.ReadRequest()
		time.Sleep(work)
		return next(p)
	}
}

// secondMeets serves a connection's first request, and then follows a step.
func secondMeets(t *testing.T, step scenario.Step) *scenario.Backend {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		next, err := p.Reader.Peek(len("GET /job"))
		for err == nil && !strings.Contains(string(next), "/j") && scenario.Reply(200, "")(p) {
			next, err = p.Reader.Peek(len("GET /job"))
		}
		if err == nil {
			step(p)
		}
	})
}

func wantJobs(t *testing.T, backend *scenario.Backend, want int) {
	t.Helper()
	jobs := 0
	for _, r := range backend.Requests() {
		if r.URL.Path == "/job" {
			jobs++
		}
	}
	if jobs != want {
		t.Fatalf("the job ran %d times, want %d", jobs, want)
	}
}

func TestAnApplicationsOwn408IsPassedOn(t *testing.T) {
	backend := secondMeets(t, afterWork(func(p *scenario.Peer) bool { return p.Send(scenario.Answer(408, "too slow")) }))
	p := pooled(t, backend, "keepalive 1;", "")
	p.Get("/").WantStatus(200)
	p.Get("/job").Want(408, "too slow")
	wantJobs(t, backend, 1)
}

func TestARequestThatDiesAtWorkRunsOnceWithoutABlock(t *testing.T) {
	backend := secondMeets(t, afterWork(scenario.Close()))
	p := bare(t, backend, "")
	p.Get("/").WantStatus(200)
	p.Get("/job").WantStatus(502)
	wantJobs(t, backend, 1)
}

func TestALateResetIsNoStaleness(t *testing.T) {
	scenario.Differs(t, "it has no $upstream_retry_reason")
	backend := secondMeets(t, afterWork(func(p *scenario.Peer) bool {
		_ = p.SetLinger(0) // the close is then a reset
		return false
	}))
	p := pooled(t, backend, "keepalive 1;", "add_header Retried $upstream_retry_reason always;")
	c := p.Dial()
	c.Get("/").WantStatus(200)
	if reasons := c.Do("PUT", "/job", "").WantStatus(502).Header.Get("Retried"); strings.Contains(reasons, "stale") {
		t.Fatalf("it was sent again as %s", reasons)
	}
}

func TestALateCloseTeachesNoIdleLimit(t *testing.T) {
	backend := secondMeets(t, afterWork(scenario.Close()))
	p := pooled(t, backend, "keepalive 1;", "")
	p.Get("/").WantStatus(200)
	time.Sleep(200 * time.Millisecond) // an idle age that could be taken for a limit
	p.Get("/job").WantStatus(502)
	wantJobs(t, backend, 2) // as in nginx, a connection from a block earns one more try
	if strings.Contains(p.File("error.log"), "retired sooner") {
		t.Fatal("a limit was learned")
	}
}

func TestAGETThatWasNeverReadIsSentAgainHoweverLate(t *testing.T) {
	scenario.Differs(t, "it does not reuse the connection")
	// As an old process does that finishes other work and then exits.
	leaveUnread := func(p *scenario.Peer) bool {
		raw, _ := p.SyscallConn()
		_ = raw.Read(func(fd uintptr) bool {
			waiting, _ := unix.IoctlGetInt(int(fd), unix.SIOCINQ)
			return waiting > 0
		})
		time.Sleep(work)
		return false
	}
	p := bare(t, scenario.Origin(t, scenario.Conn(scenario.Reply(200, "old"), leaveUnread), scenario.Conn(scenario.Reply(200, "new"))), "")
	p.Get("/").Want(200, "old")
	p.Get("/").Want(200, "new")
}

func TestARequestThatWasSentAgainDoesNotArriveOnTheOldPath(t *testing.T) {
	scenario.Differs(t, "it waits for the path")
	forgotten, resent, late := make(chan bool), make(chan bool), make(chan *scenario.Received)
	recovers := func(p *scenario.Peer) bool {
		close(forgotten)
		<-resent
		raw, _ := p.SyscallConn()
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0) })
		// A probe draws a reset from a kernel that has dropped the connection, and the request from one that has not.
		_ = p.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second})
		late <- p.ReadRequest()
		return false
	}
	c := pooled(t, scenario.Origin(t,
		scenario.Conn(scenario.Reply(200, "first"), forget, recovers),
		scenario.Conn(scenario.Reply(200, "second")),
	), "", "").Dial()
	c.Get("/").Want(200, "first")
	<-forgotten
	c.Do("PUT", "/", "v1").Want(200, "second")
	close(resent)
	if r := <-late; r != nil {
		t.Fatalf("%s %s arrived after it had been answered", r.Method, r.Body)
	}
}

func TestACloseThatComesWithTheRequestCancelsIt(t *testing.T) {
	t.Parallel()
	silent := scenario.Origin(t, scenario.Conn())
	p := scenario.Start(t, `access_log access.log; server { listen {{listen}}; location / { proxy_pass http://{{.Addr}}; } }`, silent)
	c := p.Dial()
	raw, err := c.Conn.(*net.TCPConn).SyscallConn()
	scenario.Must(t, err)
	scenario.Must(t, raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, 1) }))
	c.Send(scenario.Request("GET", "/report", "")).Close()
	p.WaitFor("access.log", `/report HTTP/1.1" 499`)
}

func TestAnInterceptedErrorKeepsItsConnection(t *testing.T) {
	scenario.Differs(t, "it closes the connection")
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		_ = http.NewResponseController(w).Flush()
		if r.URL.Path == "/endless" {
			<-r.Context().Done()
		}
		time.Sleep(5 * time.Millisecond) // the body comes late, but while it is still awaited
		_, _ = w.Write([]byte("the backend's page"))
	})
	c := pooled(t, backend, "", `proxy_intercept_errors on; error_page 404 /own; } location /own { return 404 ours;`).Dial()
	backend.WantKept(1, func() { c.Get("/").Want(404, "ours") })
	c.Get("/endless").Want(404, "ours")
	waitForOpen(t, backend, 0)
}

func TestThePartsOfAResponseAreAcknowledgedAtOnce(t *testing.T) {
	scenario.Differs(t, "it does not reuse the connection")
	// The body says whether the head was acknowledged sooner than by the kernel's timer, in milliseconds.
	const delayedAck = 40
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		for p.ReadRequest() != nil && p.Send("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n") {
			info := awaitAcknowledgement(p)
			if info == nil {
				return
			}
			if info.Last_data_sent-info.Last_ack_recv < delayedAck/2 {
				p.Send("soon")
			} else {
				p.Send("late")
			}
		}
	})
	c := bare(t, backend, "").Dial()
	inARow := 0
	scenario.Eventually(t, "prompt acknowledgements on a used connection", func() bool {
		inARow++
		if c.Get("/").WantStatus(200).Body != "soon" {
			inARow = 0
		}
		return inARow == 10
	})
}

// awaitAcknowledgement waits until the proxy's kernel has acknowledged all that was sent. It returns nil if the connection has ended.
func awaitAcknowledgement(p *scenario.Peer) (info *unix.TCPInfo) {
	raw, err := p.SyscallConn()
	for err == nil {
		err = raw.Control(func(fd uintptr) { info, _ = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
		if err == nil && (info == nil || info.Unacked == 0) {
			return info
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}
