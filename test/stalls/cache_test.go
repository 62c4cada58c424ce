package stalls_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestStalledCacheDiskUnderLoad(t *testing.T) {
	t.Parallel()
	d := mountSlowDisk(t, time.Second)
	p := startOnSlowDisk(t, d, "worker_connections 1024;")
	pid := p.Worker()
	p.Get("/cached/hot").Want(200, large)

	// Clients of the cache ask for a stored page or for new ones, give up, and ask again.
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	var asked, slowestSince atomic.Int64
	defer clients.Wait()
	defer stop()
	d.stall(everything)
	for i := range cacheClients {
		clients.Go(func() {
			client := &http.Client{Transport: new(http.Transport), Timeout: clientTimeout}
			defer client.CloseIdleConnections()
			for ctx.Err() == nil {
				target := "/cached/hot"
				if i%2 == 0 {
					target = fmt.Sprint("/cached/", asked.Add(1))
				}
				began := time.Now()
				if !fetches(client, "http://"+p.Addr()+target) || time.Since(began) > clientTimeout/2 {
					slowestSince.Store(time.Now().UnixNano())
				}
				time.Sleep(clientTimeout / 4)
			}
		})
	}
	d.awaitCall()

	var served, mostThreads int
	var slowest time.Duration
	for end := time.Now().Add(stallTime); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		began := time.Now()
		wantOthersServed(p)
		p.Dial().Do("POST", "/upload", "small", "Connection: close").Want(200, "small")
		slowest = max(slowest, time.Since(began))
		mostThreads = max(mostThreads, threads(t, pid))
		served += 3
	}
	if mostThreads > threadLimit {
		t.Errorf("%d threads during the stall", mostThreads)
	}

	d.resume()
	resumed := time.Now()
	p.Get("/cached/hot").Want(200, large)
	p.Get("/cached/new").Want(200, large)
	time.Sleep(watchTime) // how long slow answers are watched for
	recovery := max(time.Unix(0, slowestSince.Load()).Sub(resumed), 0)
	t.Logf("%d other requests during the stall, the slowest three in %v; at most %d threads; last slow answer %v after it",
		served, slowest, mostThreads, recovery)
	if measuresTime && (slowest > time.Second || recovery > 2*time.Second) {
		t.Error("other locations were affected, or the cache was slow to recover")
	}
}

func fetches(client *http.Client, url string) bool {
	response, err := client.Get(url)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	n, _ := io.Copy(io.Discard, response.Body)
	return response.StatusCode == http.StatusOK && n == int64(len(large))
}
