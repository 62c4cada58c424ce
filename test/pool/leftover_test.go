package pool_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/scenario"
)

// ignoringBodies reads no request's body. Like Python's http.server, it quotes a request that it cannot understand.
func ignoringBodies(t *testing.T, uploadStatus, complaintStatus int) *scenario.Backend {
	return scenario.Listen(t, "", func(p *scenario.Peer) {
		for {
			first, err := p.Reader.ReadString('\n')
			for line := first; err == nil && line != "\r\n"; {
				line, err = p.Reader.ReadString('\n')
			}
			switch {
			case err != nil:
				return
			case strings.HasPrefix(first, "GET "):
				p.Send(scenario.Answer(200, "page"))
			case strings.HasPrefix(first, "POST "):
				p.Send(scenario.Answer(uploadStatus, "upload"))
			default:
				p.Send(scenario.Answer(complaintStatus, "what is "+first, "Connection: close"))
				_, _ = io.Copy(io.Discard, p.Reader)
			}
		}
	})
}

func TestAnUnreadBodyReachesNobodyElse(t *testing.T) {
	for _, c := range []struct {
		block             bool
		upload, complaint int
	}{{false, 200, 400}, {false, 401, 501}, {true, 401, 400}, {true, 302, 400}, {true, 200, 400}, {true, 200, 501}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			backend := ignoringBodies(t, c.upload, c.complaint)
			var p *scenario.Proxy
			if c.block {
				scenario.Differs(t, "it shows the body to the next client")
				p = pooled(t, backend, "", "")
			} else {
				p = bare(t, backend, "")
			}
			for range 3 {
				p.Dial().Post("/", "password=secret").Want(c.upload, "upload")
				p.Get("/").Want(200, "page")
			}
			for range 3 {
				p.Dial().Post("/", "password=secret").Want(c.upload, "upload")
			}
		})
	}
}

func TestAPOSTIsNotShownAComplaintAboutAnothersBody(t *testing.T) {
	scenario.Differs(t, "it shows the body to the next client")
	for complaint, second := range map[int]int{http.StatusBadRequest: 400, http.StatusNotImplemented: 200} {
		t.Run(fmt.Sprint(complaint), func(t *testing.T) {
			p := pooled(t, ignoringBodies(t, 200, complaint), "", "")
			c := p.Dial()
			scenario.Eventually(t, "a POST to follow another on a connection", func() bool {
				r := c.Post("/", "password=secret")
				if strings.Contains(r.Body, "secret") || r.Status != 200 && r.Status != second {
					t.Fatalf("got %d %q", r.Status, r.Body)
				}
				if r.Closes {
					c = p.Dial()
				}
				return strings.Contains(p.File("error.log"), "seems to leave request bodies unread")
			})
			for range 3 {
				c.Post("/", "password=secret").Want(200, "upload")
			}
		})
	}
}

func TestAnApplicationsOwn400IsPassedOn(t *testing.T) {
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) == "invalid" {
			w.Header().Set("Connection", "close")
			http.Error(w, "the name is missing", http.StatusBadRequest)
		}
	})
	c := pooled(t, backend, "keepalive 1;", "").Dial()
	backend.WantKept(1, func() { c.Post("/", "valid").WantStatus(200) })
	c.Post("/", "invalid").Want(400, "the name is missing\n")
}

func TestABodyAfterHEADIsLearned(t *testing.T) {
	scenario.Differs(t, "it learns nothing")
	// The body comes only once the next request has arrived, the worst moment for it.
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		owed := ""
		for r := p.ReadRequest(); r != nil; r = p.ReadRequest() {
			answer := owed + scenario.Answer(200, "page")
			owed = ""
			if r.Method == "HEAD" {
				answer = strings.TrimSuffix(answer, "page")
				owed = "page"
			}
			p.Send(answer)
		}
	})
	p := pooled(t, backend, "", "")
	c := p.Dial()
	c.Do("HEAD", "/", "").WantStatus(200)
	c.Get("/").Want(200, "page")
	p.WaitFor("error.log", "sends a body after HEAD")
	for range 3 {
		c.Do("HEAD", "/", "").WantStatus(200)
		c.Post("/", "order").Want(200, "page")
	}
}

func TestAnUnannouncedCloseIsLearnedAndUnlearned(t *testing.T) {
	scenario.Differs(t, "it learns nothing")
	var mended atomic.Bool
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		for scenario.Reply(200, fmt.Sprint(p.Number))(p) && mended.Load() {
		}
		// The close comes with the next request, or a moment later.
		_ = p.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		_, _ = p.Reader.Peek(1)
	})
	p := pooled(t, backend, "", "")
	c := p.Dial()
	scenario.Eventually(t, "the closes to be noticed", func() bool {
		c.Post("/", "order")
		return strings.Contains(p.File("error.log"), "without saying so")
	})
	for range 50 {
		c.Post("/", "order").WantStatus(200)
	}
	mended.Store(true)
	wantReuseAfter(t, c, 0)
}
