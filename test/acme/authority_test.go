package acme_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/certs"
	"warmline/test/scenario"
)

// Parts of Pebble's paths.
const (
	newAccount  = "/sign-me-up"
	newOrder    = "/order-plz"
	challenge   = "/chalZ/"
	download    = "/certZ/"
	renewalInfo = "/renewalInfo/"
)

// An authority is Pebble, behind a front that a test can make fail or wait.
type authority struct {
	// URL is its directory, and Trust a file with the certificate of its front.
	URL, Trust string
	// HTTP and TLS are where it checks challenges. DNS gives every name under .test the address 127.0.0.1.
	HTTP, TLS, DNS string

	t        *testing.T
	pebble   *scenario.Process
	client   *http.Client
	manager  string
	requests atomic.Int64
	// interceptor returns true if it has answered in Pebble's place.
	interceptor atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

// settings are added to Pebble's configuration.
type settings map[string]any

// lasting makes certificates last some seconds.
func lasting(seconds int) settings {
	return settings{"profiles": settings{"default": settings{"validityPeriod": seconds}}}
}

func portOf(addr string) uint16 { return netip.MustParseAddrPort(addr).Port() }

func startAuthority(t *testing.T, more settings) *authority {
	dir, listen := scenario.Dir(t), scenario.FreeAddr(t)
	a := &authority{
		t: t, Trust: filepath.Join(dir, "front.pem"),
		HTTP: scenario.FreeAddr(t), TLS: scenario.FreeAddr(t), DNS: scenario.FreeAddr(t), manager: scenario.FreeAddr(t),
	}
	scenario.Run(t, a.DNS, exec.Command(scenario.Need(t, "dnsmasq"), "--keep-in-foreground", "--pid-file=", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
		"--local=/#/", "--address=/test/127.0.0.1", "--bind-interfaces", "--listen-address=127.0.0.1", fmt.Sprint("--port=", portOf(a.DNS))))

	own := certs.SelfSigned("localhost", certs.Names("localhost", "authority.test"))
	scenario.Must(t, os.WriteFile(a.Trust, []byte(own.Bundle()), 0o644))
	config := settings{
		"listenAddress": listen, "managementListenAddress": a.manager, "certificate": a.Trust, "privateKey": a.Trust,
		"httpPort": portOf(a.HTTP), "tlsPort": portOf(a.TLS), "keyAlgorithm": "ecdsa", "retryAfter": settings{"authz": -1, "order": -1},
	}
	maps.Copy(config, more)
	text, err := json.Marshal(settings{"pebble": config})
	scenario.Must(t, err)
	scenario.Must(t, os.WriteFile(filepath.Join(dir, "pebble.json"), text, 0o644))
	cmd := exec.Command(os.Getenv(pebbleVariable), "-config", filepath.Join(dir, "pebble.json"), "-dnsserver", a.DNS)
	cmd.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0", "PEBBLE_ALTERNATE_ROOTS=1"}
	a.pebble = scenario.Run(t, listen, cmd)

	a.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	onward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: listen})
	onward.Transport = a.client.Transport
	onward.ErrorLog = log.New(io.Discard, "", 0)
	onward.ModifyResponse = func(r *http.Response) error {
		if r.Request.Method == http.MethodPost {
			r.Header.Del("Retry-After") // Pebble would have orders polled after seconds
		}
		return nil
	}
	front := scenario.ServeAt(t, "", &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{own.TLS()}}, ErrorLog: onward.ErrorLog,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			a.requests.Add(1)
			if intercept := a.interceptor.Load(); intercept == nil || !(*intercept)(w, r) {
				onward.ServeHTTP(w, r)
			}
		}),
	})
	a.URL = fmt.Sprintf("https://localhost:%d/dir", portOf(front.Addr))
	return a
}

// on replaces what the front does with paths that hold some text.
func (a *authority) on(path string, intercept func(http.ResponseWriter, *http.Request) (answered bool)) {
	a.interceptor.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.Contains(r.URL.Path, path) && intercept(w, r)
	}))
}

func (a *authority) goDown() {
	a.on("/", func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
}

func (a *authority) recover() { a.interceptor.Store(nil) }

// hold keeps requests for a path from Pebble. It returns functions that wait for the first, and that let them go on.
func (a *authority) hold(path string) (await, release func()) {
	var arrived atomic.Bool
	released := make(chan struct{})
	a.on(path, func(http.ResponseWriter, *http.Request) bool {
		arrived.Store(true)
		select {
		case <-released:
		case <-a.t.Context().Done():
		}
		return false
	})
	return func() { scenario.Eventually(a.t, "a request for "+path, arrived.Load) }, func() { close(released) }
}

func (a *authority) logged(text string) int { return strings.Count(a.pebble.Output(), text) }

func (a *authority) orders() int { return a.logged("Added order") }

// wantTotals checks how many accounts and certificates there are.
func (a *authority) wantTotals(accounts, certificates int) {
	a.t.Helper()
	gotAccounts, gotCertificates := a.logged("accounts in memory"), a.logged("Issued certificate serial")
	if gotAccounts != accounts || gotCertificates != certificates {
		a.t.Errorf("%d accounts and %d certificates, want %d and %d", gotAccounts, gotCertificates, accounts, certificates)
	}
}

// root returns the default root for 0, and the other for 1.
func (a *authority) root(index int) *x509.Certificate {
	var text []byte
	scenario.Eventually(a.t, "Pebble's root", func() bool {
		response, err := a.client.Get(fmt.Sprintf("https://%s/roots/%d", a.manager, index))
		if err != nil {
			return false
		}
		defer func() { _ = response.Body.Close() }()
		text, err = io.ReadAll(response.Body)
		return err == nil
	})
	block, _ := pem.Decode(text)
	root, err := x509.ParseCertificate(block.Bytes)
	scenario.Must(a.t, err)
	return root
}

// trusting returns the settings of a client that checks certificates as a browser would.
func (a *authority) trusting(name string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.root(0))
	return &tls.Config{ServerName: name, RootCAs: roots}
}

func handshake(addr string, config *tls.Config) (*x509.Certificate, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: scenario.Patience}, "tcp", addr, config)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return conn.ConnectionState().PeerCertificates[0], nil
}

// served returns the certificate of a handshake that must succeed.
func (a *authority) served(name string) *x509.Certificate {
	a.t.Helper()
	leaf, err := handshake(a.TLS, a.trusting(name))
	scenario.Must(a.t, err)
	return leaf
}

const issuerBlock = `acme_issuer pebble { uri {{.URL}}; ssl_trusted_certificate {{.Trust}}; accept_terms_of_service; %s }`

// site returns a configuration with more directives for its issuer and its server.
func site(issuer, server string) string {
	return fmt.Sprintf(issuerBlock+`
		server { listen {{.HTTP}}; deny all; return 301 https://$host$request_uri; }
		server {
			listen {{.TLS}} ssl; %s
			ssl_certificate $acme_certificate; ssl_certificate_key $acme_certificate_key;
			return 200 secure;
		}`, issuer, server)
}

const oneName = "server_name site.test; acme_certificate pebble;"

// awaitIssues waits until the log tells of so many certificates.
func awaitIssues(t *testing.T, p *scenario.Proxy, n int) {
	t.Helper()
	scenario.Eventually(t, fmt.Sprint(n, " certificates"), func() bool { return strings.Count(p.File("error.log"), "got a certificate") >= n })
}

// A report is what "warmline status --json" says of certificates.
type report struct {
	Verdicts     []struct{ Kind, Severity, Summary, Evidence string }
	Certificates []struct {
		Expires   time.Time
		NextOrder time.Time `json:"next_order"`
		StandIn   bool      `json:"stand_in"`
		Problem   string
		Tries     int
	} `json:"acme"`
}

// awaitStatus returns the first report whose only certificate satisfies a condition.
func awaitStatus(t *testing.T, p *scenario.Proxy, what string, holds func(report) bool) (r report) {
	t.Helper()
	scenario.Eventually(t, what, func() bool {
		r = report{}
		out, _ := status(t, p, "--json").Output()
		return json.Unmarshal(out, &r) == nil && len(r.Certificates) == 1 && holds(r)
	})
	return r
}

func status(t *testing.T, p *scenario.Proxy, args ...string) *exec.Cmd {
	return exec.Command(scenario.Binary(t), append([]string{"status", "-p", p.Dir, "-c", "nginx.conf"}, args...)...)
}

func failing(r report) bool { return r.Certificates[0].Problem != "" }

func settled(r report) bool {
	c := r.Certificates[0]
	return !c.Expires.IsZero() && !c.StandIn && c.Tries == 0
}
