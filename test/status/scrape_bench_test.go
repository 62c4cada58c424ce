package status

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/test/scenario"
)

// BenchmarkScrapeOfTenThousandSites reports the longest that another client's request takes during a
// scrape. Each scrape is followed by a pause of the same length, which shows the machine's own delays.
func BenchmarkScrapeOfTenThousandSites(b *testing.B) {
	b.Run("plain", func(b *testing.B) { benchmarkScrapes(b, func(int) string { return "" }) })
	b.Run("backends", func(b *testing.B) { benchmarkScrapes(b, ownBackend) })
}

func benchmarkScrapes(b *testing.B, more func(site int) string) {
	for _, s := range scrapes {
		b.Run(s.name, func(b *testing.B) {
			p := startSitesWith(b, 10_000, more)
			other := newProbe(b, p)
			scrape := func() {
				scraper := p.Dial().Send(scenario.Request("GET", s.path, "", "Accept-Encoding: gzip", "Connection: close"))
				defer scraper.Close()
				_, _ = io.Copy(io.Discard, scraper.Conn)
			}
			var scraping, pausing []time.Duration
			var spent time.Duration
			for b.Loop() {
				began := time.Now()
				scraping = append(scraping, other.longestDuring(scrape))
				took := time.Since(began)
				spent += took
				pausing = append(pausing, other.longestDuring(func() { time.Sleep(took) }))
			}
			b.Log("during each scrape:", scraping)
			b.Log("during each pause:", pausing)
			slices.Sort(scraping)
			b.ReportMetric(float64(spent)/float64(b.N), "ns/op")
			b.ReportMetric(scraping[len(scraping)/2].Seconds()*1e3, "ms-median-longest")
			b.ReportMetric(slices.Max(scraping).Seconds()*1e3, "ms-longest")
			b.ReportMetric(slices.Max(pausing).Seconds()*1e3, "ms-longest-in-pauses")
			b.ReportMetric(float64(p.WorkerMemory("VmRSS"))/(1<<20), "MB")
		})
	}
}

// A probe times requests until the kernel has their answer, so that its own wait for a core does not count.
type probe struct {
	b  *testing.B
	fd int
}

func newProbe(b *testing.B, p *scenario.Proxy) *probe {
	file, err := p.Dial().Conn.(*net.TCPConn).File()
	scenario.Must(b, err)
	b.Cleanup(func() { _ = file.Close() })
	fd := int(file.Fd())
	scenario.Must(b, unix.SetNonblock(fd, false))
	scenario.Must(b, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS_NEW, 1))
	return &probe{b: b, fd: fd}
}

func (p *probe) longestDuring(work func()) (longest time.Duration) {
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		work()
	}()
	request := []byte(scenario.Request("GET", "/", ""))
	answer, control := make([]byte, 1024), make([]byte, 64)
	for ; !done.Load(); time.Sleep(200 * time.Microsecond) {
		began := time.Now()
		_, err := unix.Write(p.fd, request)
		scenario.Must(p.b, err)
		_, n, _, _, err := unix.Recvmsg(p.fd, answer, control, 0)
		scenario.Must(p.b, err)
		answered := time.Now()
		if n > 0 { // the kernel takes a moment to begin stamping
			stamp := control[unix.CmsgLen(0):n]
			answered = time.Unix(int64(binary.NativeEndian.Uint64(stamp)), int64(binary.NativeEndian.Uint64(stamp[8:])))
		}
		longest = max(longest, answered.Sub(began))
	}
	return longest
}
