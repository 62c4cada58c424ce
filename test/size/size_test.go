// Package size_test holds "warmline size" to what real nginx does.
package size_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"warmline/internal/tools/size"
	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func command(t testing.TB, args ...string) *exec.Cmd {
	scenario.Differs(t, "warmline size")
	return exec.Command(scenario.Binary(t), append([]string{"size"}, args...)...)
}

func advise(t testing.TB, args ...string) size.Advice {
	t.Helper()
	cmd := command(t, append(args, "--json")...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	scenario.Must(t, err)
	var report size.Report
	scenario.Must(t, json.Unmarshal(output, &report))
	return report.Upstreams[0]
}

// A rig is nginx with one upstream block, whose servers count their connections.
type rig struct {
	dir, addr string
	nginx     *scenario.Process
	dials     atomic.Int64
	client    *http.Client
}

const workers, servers = 2, 3

func newRig(t testing.TB, keepalive int) *rig {
	r := &rig{dir: scenario.Dir(t), addr: scenario.FreeAddr(t)}
	r.client = &http.Client{Timeout: scenario.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	t.Cleanup(r.client.CloseIdleConnections)
	var block string
	for range servers {
		listener, err := net.Listen("tcp", scenario.FreeAddr(t))
		scenario.Must(t, err)
		server := &http.Server{Handler: http.HandlerFunc(sleep), ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				r.dials.Add(1)
			}
		}}
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(func() { _ = server.Close() })
		block += fmt.Sprintf("server %s; ", listener.Addr())
	}
	scenario.Must(t, os.WriteFile(r.path("nginx.conf"), fmt.Appendf(nil, `daemon off; pid pid; user nobody nogroup; worker_processes %d;
		events { worker_connections 1000; }
		http { client_body_temp_path b; proxy_temp_path p; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
			log_format timing '%s'; access_log timing.log timing;
			upstream app { %s keepalive %d; }
			server { listen %s reuseport; location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; } } }`,
		workers, size.SuggestedFormat, block, keepalive, r.addr), 0o644))
	r.nginx = scenario.Run(t, r.addr, exec.Command(scenario.Need(t, "nginx"), "-p", r.dir, "-c", r.path("nginx.conf"), "-e", "stderr"))
	t.Cleanup(r.stop)
	return r
}

func sleep(_ http.ResponseWriter, r *http.Request) {
	d, _ := time.ParseDuration(r.URL.RawQuery)
	time.Sleep(d)
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) stop() {
	r.nginx.Signal(syscall.SIGTERM)
	r.nginx.Wait()
}

// A shape is a load of 600 requests a second and 50 ms, as "warmline size" assumes it.
type shape struct {
	burst int
	sizes []int
	// slowness stretches time, which changes nothing for the pool.
	slowness float64
}

var shapes = map[string]shape{"steady": {1, []int{1, 3, 8}, 1}, "bursty": {40, []int{4, 12, 24}, 1}}

func (s shape) flags() []string {
	return strings.Fields(fmt.Sprintf("--rps 600 --latency 50ms --burst %d --workers %d --servers %d", s.burst, workers, servers))
}

// send makes n requests without waiting for answers, and returns the share that got a new connection.
func (r *rig) send(t testing.TB, s shape, n int, seed uint64) float64 {
	const sigma = 0.5334 // of a log-normal distribution whose 99th percentile is three times its mean
	random, before := rand.New(rand.NewPCG(seed, 7)), r.dials.Load()
	var requests sync.WaitGroup
	for i, due := 0, time.Now(); i < n; i++ {
		if i%s.burst == 0 {
			due = due.Add(time.Duration(random.ExpFloat64() * float64(s.burst) / 600 * s.slowness * float64(time.Second)))
			time.Sleep(time.Until(due))
		}
		latency := 50 * s.slowness * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2)
		requests.Go(func() {
			response, err := r.client.Get(fmt.Sprintf("http://%s/?%.2fms", r.addr, latency))
			if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
				t.Errorf("got %v, %v", response, err)
			}
		})
	}
	requests.Wait()
	return float64(r.dials.Load()-before) / float64(n)
}

// The log holds the arrivals as they really were, so a busy machine changes both figures alike.
func TestReplayPredictsNginx(t *testing.T) {
	scenario.Differs(t, "warmline size")
	scenario.Binary(t)
	var all sync.WaitGroup
	for name, s := range shapes {
		s.slowness = 4 // so that few requests share one of the log's milliseconds
		for _, keepalive := range s.sizes {
			all.Go(func() {
				t.Run(fmt.Sprint(name, keepalive), func(t *testing.T) {
					r := newRig(t, keepalive)
					counted := r.send(t, s, 600, 1)
					r.stop()
					a := advise(t, "--log", r.path("timing.log"), "-c", r.path("nginx.conf"))
					predicted := 1 - a.Row(a.Written).Reuse
					t.Logf("new connections: %.1f%% predicted, %.1f%% counted", 100*predicted, 100*counted)
					if math.Abs(predicted-counted) > 0.05 {
						t.Fail()
					}
				})
			})
		}
	}
	all.Wait()
}

func TestCommandLine(t *testing.T) {
	t.Parallel()
	output, err := command(t, strings.Fields("--rps 10000 --latency 50ms --workers 8 --servers 10 --keepalive 16")...).Output()
	for _, want := range []string{"keepalive 96;", "500 in flight; 62.5 for each of 8 workers", "TIME_WAIT", " 16  ", "Ports run out"} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Errorf("want %q, got %v:\n%s", want, err, output)
		}
	}
	piped := command(t, "--log", "-", "--format", "$msec $upstream_response_time")
	piped.Stdin = strings.NewReader("1800000000.000 0.100\n1800000001.000 0.100\nrubbish\n")
	output, err = piped.CombinedOutput()
	if err != nil || !strings.HasPrefix(string(output), "Lines: 2 replayed, 0 not proxied, 1 skipped") {
		t.Errorf("got %v:\n%s", err, output)
	}
	for args, want := range map[string]string{
		"": "either --rps", "--rps 5 --log x": "either --rps", "--rps 5": "--latency must be", "--rps NaN --latency 1s": "--rps must be",
		"--rps 1e9 --latency 1s": "in flight", "--rps 5 --latency 1s --workers -1": "--workers must be", "--log /no/such": "/no/such",
	} {
		cmd := command(t, strings.Fields(args)...)
		if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), want) {
			t.Errorf("size %s: want status 2 and %q, got %v:\n%s", args, want, cmd.ProcessState, output)
		}
	}
}

// The benchmarks take -benchtime 1x.

// BenchmarkEstimate compares the answer from figures alone with nginx, at three sizes and the recommended one.
func BenchmarkEstimate(b *testing.B) {
	for name, s := range shapes {
		b.Run(name, func(b *testing.B) {
			a := advise(b, append(s.flags(), "--keepalive", fmt.Sprintf("%d,%d,%d", s.sizes[0], s.sizes[1], s.sizes[2]))...)
			var all sync.WaitGroup
			for _, keepalive := range append(s.sizes, a.Keepalive) {
				r := newRig(b, keepalive)
				all.Go(func() {
					r.send(b, s, 3000, 2) // fills the pools
					b.Logf("keepalive %d: %.1f%% predicted, %.1f%% counted", keepalive, 100-100*a.Row(keepalive).Reuse, 100*r.send(b, s, 8000, 3))
				})
			}
			all.Wait()
		})
	}
}

// BenchmarkTenMillionLines measures the command on a log of 5,000 requests a second.
func BenchmarkTenMillionLines(b *testing.B) {
	const format = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" ` + size.SuggestedFormat
	file, err := os.Create(filepath.Join(b.TempDir(), "access.log"))
	scenario.Must(b, err)
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 1))
	for i := range 10_000_000 {
		took, server := random.IntN(100), random.IntN(20)
		fmt.Fprintf(out, `192.0.2.1 - - [15/Jan/2027:08:00:00 +0000] "GET /items/%d HTTP/1.1" 200 512 "-" "Mozilla/5.0 (X11; Linux x86_64)" `+
			`%d.%03d %d 0.%03d app%d "192.0.2.%d:8080" "0.%03d"`+"\n", i, 1_800_000_000+i/5000, i/5%1000, 900+random.IntN(8), took, server%2, server, took)
	}
	scenario.Must(b, out.Flush())
	scenario.Must(b, file.Close())
	cmd := command(b, "--log", file.Name(), "--format", format)
	b.ResetTimer()
	output, err := cmd.Output()
	b.StopTimer()
	if err != nil || !strings.Contains(string(output), "10,000,000 replayed") {
		b.Fatalf("got %v:\n%s", err, output)
	}
	b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MB")
	b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "cpu-s")
}
