package pool_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

// BenchmarkSlowEndpoints shows what it costs to tell slow requests from pinned workers. Run it with -benchtime 1x.
func BenchmarkSlowEndpoints(b *testing.B) {
	const clients, longPolls, length = 200, 50, 20 * time.Second
	for _, pool := range []string{"keepalive 1024;", "keepalive auto;"} {
		b.Run(pool, func(b *testing.B) {
			backend := obliging(b, "")
			p := config(backend, pool, "").Start(b)
			var mu sync.Mutex
			var all sync.WaitGroup
			var quick []time.Duration
			end := time.Now().Add(length)
			for i := range clients + longPolls {
				c, random := p.Dial(), rand.New(rand.NewPCG(1, uint64(i)))
				all.Go(func() {
					for time.Sleep(time.Duration(random.Int64N(int64(length / 2)))); time.Now().Before(end); {
						switch began := time.Now(); {
						case i < longPolls:
							c.Get("/?sleep=8s")
						case random.IntN(200) == 0:
							c.Get("/?sleep=5s")
						case c.Get("/?sleep=5ms").Status == 200:
							mu.Lock()
							quick = append(quick, time.Since(began))
							mu.Unlock()
						default:
							b.Error("a request failed")
							return
						}
					}
				})
			}
			all.Wait()
			slices.Sort(quick)
			b.ReportMetric(float64(len(quick))/length.Seconds(), "requests/s")
			b.ReportMetric(quick[len(quick)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(float64(backend.Accepted.Load()), "dials")
		})
	}
}

// BenchmarkRandomArrivals sends 125 requests a second of 33 ms each. Run it with -benchtime 1x.
func BenchmarkRandomArrivals(b *testing.B) {
	const rate, requests = 125, 7500
	backend := obliging(b, "")
	p := config(backend, "", "").Start(b)
	random, held, due := rand.New(rand.NewPCG(1, 2)), 0, time.Now()
	var all sync.WaitGroup
	for range requests {
		due = due.Add(time.Duration(random.ExpFloat64() / rate * float64(time.Second)))
		time.Sleep(time.Until(due))
		held += backend.Open() // random arrivals see the average over time
		c := p.Dial()
		all.Go(func() {
			if c.Get("/?sleep=33ms").Status != 200 {
				b.Error("a request failed")
			}
			c.Close()
		})
	}
	all.Wait()
	b.ReportMetric(100-100*float64(backend.Accepted.Load())/requests, "reuse-%")
	b.ReportMetric(float64(held)/requests, "connections")
	b.ReportMetric(rate*0.033, "concurrency")
}
