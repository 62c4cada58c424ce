package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go/http3"
)

// No load generator at hand speaks both HTTP/2 and HTTP/3, so Go's clients are used for both.

// A multiplexer is one connection.
type multiplexer struct {
	http.RoundTripper
	close func()
}

var versions = []struct {
	name string
	dial func() multiplexer
}{
	{"HTTP/2.0", func() multiplexer {
		t := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}
		return multiplexer{t, t.CloseIdleConnections}
	}},
	{"HTTP/3.0", func() multiplexer {
		t := &http3.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
		return multiplexer{t, func() { _ = t.Close() }}
	}},
}

func (m multiplexer) get(addr, target, version string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, "GET", "https://"+addr+target, nil)
	response, err := m.RoundTrip(request)
	if err != nil {
		return err
	}
	n, err := io.Copy(io.Discard, response.Body)
	if n != int64(pages[target]) || response.Proto != version {
		err = fmt.Errorf("%s gave %s %s with %d bytes", target, response.Proto, response.Status, n)
	}
	return errors.Join(err, response.Body.Close())
}

// A fleet is connections of one version to one proxy.
type fleet struct {
	proxy   *server
	version string
	conns   []multiplexer
}

// gather opens connections, with one request on each.
func gather(proxy *server, version, connections int, target string) (*fleet, error) {
	c := &fleet{proxy: proxy, version: versions[version].name}
	for range connections {
		m := versions[version].dial()
		c.conns = append(c.conns, m)
		if err := m.get(proxy.addr, target, c.version); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (c *fleet) disperse() {
	for _, m := range c.conns {
		m.close()
	}
}

// cpuPerRequest keeps so many streams of each connection busy for one round.
func (c *fleet) cpuPerRequest(target string, streams int) (float64, error) {
	var requests atomic.Int64
	var all sync.WaitGroup
	errs := make([]error, len(c.conns)*streams)
	before, end := c.proxy.cpu(), time.Now().Add(*length)
	for i := range errs {
		all.Go(func() {
			for ; errs[i] == nil && time.Now().Before(end); requests.Add(1) {
				errs[i] = c.conns[i/streams].get(c.proxy.addr, target, c.version)
			}
		})
	}
	all.Wait()
	return (c.proxy.cpu() - before) / float64(requests.Load()), errors.Join(errs...)
}

func (l *lab) startForHTTP3() (*server, error) {
	backend, err := l.need(web, false)
	if err != nil {
		return nil, err
	}
	const addr = "127.0.0.1:8443"
	return l.startProxy("warmline", setup{
		Listen: addr, TLS: true, HTTP: "http2 on;", Backend: backend, Pool: tunedPool, Server: "listen " + addr + " quic;" + pass,
	})
}

func (l *lab) compareHTTP3() error {
	t := &table{title: "HTTP/3 beside HTTP/2", head: "Case|Load|HTTP/2|HTTP/3|HTTP/3 ÷ HTTP/2"}
	for _, w := range []struct {
		name, about, unit string
		measure           func() ([2]float64, error)
	}{
		{"small", "2 kB, 50 clients of 4 streams", "µs", func() ([2]float64, error) { return l.cpuByVersion("/2k", 50, 4) }},
		{"download", "1 MB, 8 clients", "µs", func() ([2]float64, error) { return l.cpuByVersion("/1m", 8, 1) }},
		{"idle", "memory for each of 1,000 connections", "kB", l.memoryByVersion},
	} {
		if !l.wanted.MatchString("http3/" + w.name) {
			continue
		}
		progress("http3/%s", w.name)
		got, err := w.measure()
		if err != nil {
			return err
		}
		l.report.add(t, "%s|%s|%.0f %s|%.0f %s|%.1f", w.name, w.about, got[0], w.unit, got[1], w.unit, got[1]/got[0])
	}
	return nil
}

func (l *lab) cpuByVersion(target string, connections, streams int) (medians [2]float64, err error) {
	proxy, err := l.startForHTTP3()
	if err != nil {
		return medians, err
	}
	defer proxy.stop()
	var fleets [2]*fleet
	for i := range fleets {
		fleets[i], err = gather(proxy, i, connections, target)
		defer fleets[i].disperse()
		if err != nil {
			return medians, err
		}
	}
	var figures [2][]float64
	for range *rounds {
		for i, c := range fleets {
			figure, err := c.cpuPerRequest(target, streams)
			if err != nil {
				return medians, err
			}
			figures[i] = append(figures[i], figure)
		}
	}
	return [2]float64{median(figures[0]), median(figures[1])}, nil
}

func (l *lab) memoryByVersion() (kilobytes [2]float64, err error) {
	for i := 0; i < len(kilobytes) && err == nil; i++ {
		kilobytes[i], err = l.memoryOfIdle(i)
	}
	return kilobytes, err
}

func (l *lab) memoryOfIdle(version int) (float64, error) {
	const connections = 1000
	proxy, err := l.startForHTTP3()
	if err != nil {
		return 0, err
	}
	defer proxy.stop()
	before := proxy.memory()
	c, err := gather(proxy, version, connections, "/16")
	defer c.disperse()
	time.Sleep(time.Second)
	return (proxy.memory() - before) / connections / 1000, err
}
