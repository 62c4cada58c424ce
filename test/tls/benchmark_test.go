package tls_test

import (
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"warmline/test/certs"
	"warmline/test/scenario"
)

// The benchmarks here take -benchtime 1x, and WARMLINE_TEST_NGINX for nginx's figures.

func startRSA(b *testing.B) *scenario.Proxy {
	config := configure(own+`keepalive_requests 1000000; server { listen {{listen}} ssl backlog=4096; return 200 ok; }`,
		files{"site.pem": root.Issue("localhost", certs.RSA).Bundle()}, scenario.None)
	config.Main = "worker_cpu_affinity 1; worker_rlimit_nofile 20000;"
	config.Events = "worker_connections 16000;"
	return config.Start(b)
}

// recordHello returns a ClientHello. Sending it again costs the server a signature, and the sender nothing.
func recordHello(b *testing.B) []byte {
	near, far := net.Pipe()
	defer far.Close()
	go func() { _ = tls.Client(near, hello{curves: []tls.CurveID{tls.X25519}}.config()).Handshake() }()
	record := make([]byte, 4096)
	n, err := far.Read(record)
	scenario.Must(b, err)
	return record[:n]
}

// BenchmarkHandshakeStorm measures an established connection while 32 others begin RSA handshakes without pause.
func BenchmarkHandshakeStorm(b *testing.B) {
	const stormers, duration = 32, 4 * time.Second
	p, record := startRSA(b), recordHello(b)
	client := hello{}.dial(b, p.Addr())
	var storm sync.WaitGroup
	var answered atomic.Int64
	end := time.Now().Add(duration)
	for range stormers {
		storm.Go(func() {
			for reply := make([]byte, 4096); time.Now().Before(end); {
				conn, err := scenario.Connect(p.Addr())
				if err != nil {
					return
				}
				_, _ = conn.Write(record)
				if n, _ := conn.Read(reply); n > 0 {
					answered.Add(1)
				}
				_ = conn.Close()
			}
		})
	}
	var times []time.Duration
	for began := time.Now(); began.Before(end); began = time.Now() {
		client.Get("/").Want(200, "ok")
		times = append(times, time.Since(began))
		time.Sleep(time.Millisecond)
	}
	storm.Wait()
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(float64(answered.Load())/duration.Seconds(), "handshakes/s")
}

// BenchmarkIdleClient measures the resident memory of a client that has made one request.
func BenchmarkIdleClient(b *testing.B) {
	const first, more = 1000, 4000
	config := configure(own+`server { listen {{listen}} ssl; return 200 ok; }`, nil, scenario.None)
	config.Main = "worker_rlimit_nofile 20000;"
	config.Events = "worker_connections 16000;"
	p := config.Start(b)
	open := func(n int) int {
		for range n {
			hello{name: "localhost"}.dial(b, p.Addr()).Get("/").Want(200, "ok")
		}
		return p.WorkerMemory("VmRSS")
	}
	before := open(first)
	b.ReportMetric(float64(open(more)-before)/more, "bytes/client")
}
