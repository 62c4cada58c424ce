package main

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// An overload is one kind of work, made dear enough that a second core can offer five times what the proxy can do.
type overload struct {
	name, title string
	setup       setup
	reuse       bool
	// saturating is how many clients keep the proxy busy without a queue to speak of.
	saturating int
	request    func(n int) []byte
}

const (
	// A backend that takes backendDelay, behind narrowProxy connections, makes these the limit.
	backendDelay = 100 * time.Millisecond
	narrowProxy  = 128
	// passwordUsers is large enough that no password is checked twice while it could be remembered.
	passwordUsers = 20000
)

var errServesNothing = errors.New("serves nothing")

var multiples = []float64{0.5, 1, 2, 5}

func plainRequest(int) []byte { return []byte("GET /16 HTTP/1.1\r\nHost: bench\r\n\r\n") }

func (l *lab) overloads(backend string) []overload {
	narrow := setup{Backend: backend, Pool: "keepalive 64;", Server: pass, Connections: narrowProxy}
	rsa := fmt.Sprintf("ssl_certificate %s/rsa.pem; ssl_certificate_key %[1]s/rsa.pem;", l.dir)
	guarded := fmt.Sprintf("auth_basic bench; auth_basic_user_file %s/users;", l.dir)
	return []overload{
		{"requests", "Requests on kept connections", narrow, true, narrowProxy/2 - 2, plainRequest},
		{"connections", "New connections", narrow, false, narrowProxy/2 - 4, plainRequest},
		{"handshakes", "TLS handshakes", setup{TLS: true, Server: rsa, Connections: 4096}, false, 4, plainRequest},
		{"passwords", "Password checks", setup{Server: guarded, Connections: 4096}, true, 4, nextLogin()},
	}
}

// nextLogin returns requests that each name another user.
func nextLogin() func(int) []byte {
	var logins atomic.Int64
	return func(int) []byte {
		login := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "u%d:secret", logins.Add(1)%passwordUsers))
		return []byte("GET /16 HTTP/1.1\r\nHost: bench\r\nAuthorization: Basic " + login + "\r\n\r\n")
	}
}

func (l *lab) writeSecrets() error {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), 7)
	var users strings.Builder
	for i := range passwordUsers {
		fmt.Fprintf(&users, "u%d:%s\n", i, hash)
	}
	return errors.Join(err, os.WriteFile(l.dir+"/users", []byte(users.String()), 0o644),
		command("openssl", "req", "-x509", "-newkey", "rsa:4096", "-nodes", "-subj", "/CN=localhost", "-keyout", l.dir+"/rsa.pem", "-out", l.dir+"/rsa.pem"))
}

// serveHere runs a backend in this process, until it ends.
func serveHere(handler http.HandlerFunc) (addr string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() { _ = http.Serve(listener, handler) }()
	return listener.Addr().String(), nil
}

func (l *lab) overload() error {
	backend, err := serveHere(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(backendDelay)
		_, _ = w.Write(page(16))
	})
	secrets := sync.OnceValue(l.writeSecrets)
	t := &table{
		title: "Answers a second, to clients that give up after 3 s",
		head:  "Work|Proxy|Capacity|0.5×|1×|2×|5×|At 5×, of the peak|Normal again after",
	}
	chart := &curveChart{file: "overload.svg", series: []string{"warmline", "nginx"}}
	for _, o := range l.overloads(backend) {
		if err != nil || !l.wanted.MatchString("overload/"+o.name) {
			continue
		}
		if o.setup.Backend == "" {
			err = secrets()
		}
		panel := curvePanel{title: o.title}
		for _, program := range chart.series {
			progress("overload/%s: %s", o.name, program)
			c, failure := l.overloadCurve(o, program)
			if errors.Is(failure, errServesNothing) && program == "nginx" && o.name == "passwords" {
				progress("this nginx accepts no bcrypt hash, and is left out")
				continue
			}
			if failure != nil {
				return failure
			}
			l.report.add(t, "%s|%s|%s", o.title, program, c.cells())
			panel.curves = append(panel.curves, c)
		}
		l.report.plotCurves(chart, panel)
	}
	return err
}

// A curve is how one proxy bears one kind of overload.
type curve struct {
	capacity float64
	// served has the answers a second at each of the multiples.
	served []float64
	// recovery is how long after the last of them latency was normal again, or calmAfter if it never was.
	recovery time.Duration
}

const (
	// Answers are counted from when the first clients have given up.
	warmUp    = clientTimeout
	calmAfter = 3 * time.Second
)

func (l *lab) overloadCurve(o overload, program string) (c curve, err error) {
	proxy, err := l.startProxy(program, o.setup)
	if err != nil {
		return c, err
	}
	defer proxy.stop()
	r := &rush{addr: proxy.addr, request: o.request, reuse: o.reuse}
	if o.setup.TLS {
		r.tls = &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
	}
	c.capacity = r.saturate(o.saturating, *length)
	if c.capacity == 0 {
		return c, fmt.Errorf("overload/%s: %s %w", o.name, program, errServesNothing)
	}
	// Each multiple follows the one before without a pause, as a load rises.
	counted := 2 * *length
	var phases []phase
	for _, multiple := range multiples {
		p := phase{multiple * c.capacity, warmUp + counted}
		if multiple <= 1 {
			p.length = counted + time.Second/2 // no queue has to form
		}
		phases = append(phases, p)
	}
	visits := r.run(append(phases, phase{c.capacity / 2, calmAfter})...)
	var end time.Duration
	for _, p := range phases {
		end += p.length
		c.served = append(c.served, servedRate(visits, end-counted, end))
	}
	c.recovery = recovery(visits, latency(visits, 0, phases[0].length, 0.9), end)
	return c, nil
}

// recovery returns from when on nine clients in ten wait at most twice as long as is usual, and 20 ms.
func recovery(visits []visit, usual, end time.Duration) time.Duration {
	const step = 250 * time.Millisecond
	after := calmAfter
	for after > 0 && latency(visits, end+after-step, end+after, 0.9) <= 2*usual+20*time.Millisecond {
		after -= step
	}
	return after
}

func (c curve) cells() string {
	cells := fmt.Sprintf("%.0f", c.capacity)
	for _, rate := range c.served {
		cells += fmt.Sprintf("|%.0f", rate)
	}
	again := fmt.Sprintf("%.2f s", c.recovery.Seconds())
	if c.recovery == calmAfter {
		again = fmt.Sprintf("over %.0f s", calmAfter.Seconds())
	}
	return fmt.Sprintf("%s|%.0f%%|%s", cells, 100*c.served[len(c.served)-1]/slices.Max(c.served), again)
}
