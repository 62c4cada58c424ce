package status

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"warmline/internal/status"
	"warmline/test/certs"
	"warmline/test/scenario"
)

// figures are numbers under names such as "a.test /api/ 404".
type figures map[string]int64

func (f figures) addUsage(name string, u *status.Usage) {
	for code, n := range u.Responses.All {
		f[fmt.Sprint(name, " ", code)] += n
	}
	f[name+" requests"] += u.Requests
	f[name+" received"] += u.ReceivedBytes
	f[name+" sent"] += u.SentBytes
	f[name+" HIT"] += u.Cache.Hit
	f[name+" MISS"] += u.Cache.Miss
	f[name+" REJECTED"] += u.Refused.Requests
}

func figuresOfReport(r *status.Report) figures {
	f := figures{}
	for _, site := range r.Sites {
		if strings.HasSuffix(site.Name, ".test") && site.Usage != nil {
			f.addUsage(site.Name, site.Usage)
			for _, route := range site.Routes {
				f.addUsage(site.Name+" "+route.Name, route.Usage)
			}
		}
	}
	backend := &r.Upstreams[0].Servers[0]
	for code, n := range backend.Responses.All {
		f[fmt.Sprint("backend ", code)] = n
	}
	f["backend sent"] = backend.SentBytes
	f["backend received"] = backend.ReceivedBytes
	maps.DeleteFunc(f, func(_ string, n int64) bool { return n == 0 })
	return f
}

const countedFormat = `log_format counted '$server_name $route $status $request_length $bytes_sent $upstream_cache_status '
	'$limit_req_status $upstream_status $upstream_bytes_sent $upstream_bytes_received';`

// figuresOfLog counts a route that is gone only for its site.
func figuresOfLog(log, gone string) figures {
	f := figures{}
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64)
		return n
	}
	for line := range strings.Lines(log) {
		field := strings.Fields(line)
		names := []string{field[0]}
		if field[1] != gone {
			names = append(names, field[0]+" "+field[1])
		}
		for _, name := range names {
			f[name+" requests"]++
			f[name+" received"] += number(field[3])
			f[name+" sent"] += number(field[4])
			for _, word := range []string{field[2], field[5], field[6]} {
				if word != "-" && word != "PASSED" {
					f[name+" "+word]++
				}
			}
		}
		if field[7] != "-" {
			f["backend "+field[7]]++
			f["backend sent"] += number(field[8])
			f["backend received"] += number(field[9])
		}
	}
	return f
}

func transports(t *testing.T) map[string]http.RoundTripper {
	insecure := func() *tls.Config { return &tls.Config{InsecureSkipVerify: true} }
	first := &http.Transport{TLSClientConfig: insecure()}
	second := &http.Transport{TLSClientConfig: insecure(), ForceAttemptHTTP2: true}
	t.Cleanup(first.CloseIdleConnections)
	t.Cleanup(second.CloseIdleConnections)
	third := &http3.Transport{TLSClientConfig: insecure(), QUICConfig: &quic.Config{HandshakeIdleTimeout: scenario.Patience}}
	t.Cleanup(func() { _ = third.Close() })
	return map[string]http.RoundTripper{"HTTP/1.1": first, "HTTP/2.0": second, "HTTP/3.0": third}
}

func TestCountsEqualTheAccessLog(t *testing.T) {
	begin(t)
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		code, _ := strconv.Atoi(cmp.Or(r.URL.Query().Get("code"), "200"))
		w.WriteHeader(code)
		_, _ = w.Write(make([]byte, 70*code))
	})
	config := func(extra string) string {
		return countedFormat + `ssl_certificate site.pem; ssl_certificate_key site.pem; http2 on;
		proxy_cache_path cache keys_zone=pages:1m; limit_req_zone $host zone=slow:32k rate=1r/m;
		upstream app { server {{.Addr}}; }
		server { listen {{listen}}; access_log off; location = /status { warmline_status; } }
		server { listen {{listen "tls"}} ssl; listen {{listen "tls"}} quic; server_name a.test; access_log counted.log counted;
			location / { set $route /; proxy_pass http://app; }
			location /cached { set $route /cached; proxy_pass http://app; proxy_cache pages; proxy_cache_valid 1h; }
			location /limited { set $route /limited; limit_req zone=slow; empty_gif; }
			location /if { set $route /if; if ($arg_code) { return 410; } return 301 /; }
			location /try { try_files /absent @app; }
			location @app { set $route @app; proxy_pass http://app; }
			` + extra + ` }
		server { listen {{listen "tls"}} ssl; listen {{listen "tls"}} quic; server_name b.test; access_log counted.log counted; set $route (server); }`
	}
	p := scenario.Config[*scenario.Backend]{
		Main: "worker_processes 2;", Data: backend, HTTP: config("location /old { set $route /old; return 204; }"),
		Files: map[string]string{"site.pem": certs.SelfSigned("a.test").Bundle()},
	}.Start(t)
	paths := []string{"/", "/?code=404", "/?code=500", "/?code=299", "/cached", "/limited", "/if", "/if?code=1", "/try", "/old", "/nginx.conf"}
	sent := 0
	for round := range 3 {
		var clients sync.WaitGroup
		for protocol, transport := range transports(t) {
			for _, host := range []string{"a.test", "b.test"} {
				sent += len(paths)
				clients.Go(func() {
					for i, path := range paths {
						ask(t, transport, protocol, host, "https://"+p.AddrOf("tls")+path, i%4 == 1)
					}
				})
			}
		}
		clients.Wait()
		if round < 2 {
			p.Reload(config(""))
		}
	}
	scenario.Eventually(t, "the log", func() bool { return strings.Count(p.File("counted.log"), "\n") == sent })
	r := report(t, p)
	if got, want := figuresOfReport(&r), figuresOfLog(p.File("counted.log"), "/old"); !maps.Equal(got, want) {
		t.Errorf("the report has\n%v\nand the log\n%v", got, want)
	}
	metrics := p.Get("/status").Body
	if got := total(metrics, `warmline_route_responses_total{site="b.test"`); got != int64(sent/2) {
		t.Errorf("the metrics have %d responses for b.test, want %d", got, sent/2)
	}
	if total(metrics, "warmline_site_tls_handshakes_total") != total(metrics, "warmline_client_tls_handshakes_total") {
		t.Error("the sites' handshakes do not add up")
	}
	promtool(t, metrics, "check", "metrics")
}

func ask(t *testing.T, via http.RoundTripper, protocol, host, url string, post bool) {
	request, _ := http.NewRequestWithContext(t.Context(), "GET", url, nil)
	if post {
		request, _ = http.NewRequestWithContext(t.Context(), "POST", url, strings.NewReader(strings.Repeat("x", 300)))
	}
	request.Host = host
	response, err := via.RoundTrip(request)
	if err != nil {
		t.Error(err)
		return
	}
	defer func() { _ = response.Body.Close() }()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.Proto != protocol {
		t.Errorf("%s over %s: %v", url, response.Proto, err)
	}
}

func TestPercentilesAreThoseOfTheAccessLog(t *testing.T) {
	begin(t)
	backend := scenario.Serve(t, func(http.ResponseWriter, *http.Request) { time.Sleep(150 * time.Millisecond) })
	p := scenario.Start(t, `log_format times '$request_time $upstream_header_time'; upstream app { server {{.Addr}}; }`+
		strings.Replace(site, "proxy_pass", "access_log times.log times; proxy_pass", 1), backend)
	burst(t, p, 9)
	scenario.Eventually(t, "the log", func() bool { return strings.Count(p.File("times.log"), "\n") == 9 })
	r := report(t, p)
	for column, got := range []*status.Seconds{r.Sites[0].Routes[0].Recent.P50, r.Upstreams[0].Recent.P50} {
		var times []float64
		for line := range strings.Lines(p.File("times.log")) {
			seconds, _ := strconv.ParseFloat(strings.Fields(line)[column], 64)
			times = append(times, seconds)
		}
		slices.Sort(times)
		if ratio := float64(*got) / times[4]; ratio < 0.9 || ratio > 1.1 {
			t.Errorf("the median is %v, of %v", *got, times)
		}
	}
}

func TestSitesAndRoutesHaveDistinctNames(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `server { listen {{listen}}; location = /status { warmline_status; } }
		server { listen {{listen}}; server_name "a\"b.test"; return 204; }
		server { listen {{listen "other"}}; server_name twin.test; }
		server { listen {{listen}}; server_name twin.test;
			location ~ \.php$ { return 204; } location /blog/ { location ~ \.php$ { return 204; } } }`, scenario.None)
	p.Get("/", `Host: a"b.test`)
	p.Get("/a.php", "Host: twin.test").WantStatus(204)
	p.Get("/blog/a.php", "Host: twin.test").WantStatus(204)
	var names []string
	for _, site := range report(t, p).Sites {
		names = append(names, site.Name)
		for _, route := range site.Routes {
			if strings.Contains(route.Name, "php") {
				names = append(names, route.Name)
			}
		}
	}
	want := []string{p.Addr(), `a"b.test`, "twin.test (" + p.AddrOf("other") + ")", "twin.test (" + p.Addr() + ")", `~ \.php$`, `/blog/ ~ \.php$`}
	if !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
	promtool(t, p.Get("/status").Body, "check", "metrics")
	if out, _ := command(t, p, "status"); !strings.Contains(out, "SITE") || !strings.Contains(out, `  /blog/ ~ \.php$`) {
		t.Error(out)
	}
}

func TestLocationsBeyondTheCapCountTogether(t *testing.T) {
	scenario.Differs(t, "nginx has no such status") // not in parallel: with the race detector, the start alone takes seconds
	var locations strings.Builder
	for i := range 20_002 {
		fmt.Fprintf(&locations, "location = /%d {}\n", i)
	}
	p := scenario.Start(t, `server { listen {{listen}}; log_not_found off; location = /status { warmline_status; }`+locations.String()+`}`, scenario.None)
	for _, path := range []string{"/0", "/20000", "/20001"} {
		p.Get(path).WantStatus(404)
	}
	scenario.Eventually(t, "two to count together", func() bool {
		return total(p.Get("/status").Body, fmt.Sprintf(`warmline_route_responses_total{site="%s",route="(others)"`, p.Addr())) == 2
	})
}
