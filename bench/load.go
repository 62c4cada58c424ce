package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// A load is what the clients do.
type load struct {
	target string
	// size is that of the answer, if the target is not one of the pages.
	size        int
	connections int
	headers     []string
	post, tls   bool
	http2       bool
	// rate, if set, is the requests a second, at random moments. Otherwise each client sends as fast as it is answered.
	rate    float64
	seconds int
}

// A result is one measurement. Latencies are in milliseconds.
type result struct {
	requests, failed, rate float64
	p50, p99, p999         float64
	// cpu is the proxy's microseconds for each request.
	cpu float64
}

func (ld load) url(addr string) string {
	if ld.tls {
		return "https://" + addr + ld.target
	}
	return "http://" + addr + ld.target
}

func (ld load) wantedSize() int { return cmp.Or(ld.size, pages[strings.TrimPrefix(ld.target, "/api")]) }

func (ld load) duration() int { return cmp.Or(ld.seconds, max(1, int(length.Seconds()))) }

// warm checks one answer byte for byte, and then applies the load.
func (ld load) warm(addr string) (result, error) {
	client := http.Client{Timeout: time.Minute,
		Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Get(ld.url(addr))
	if err != nil {
		return result{}, err
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	if err != nil || !bytes.Equal(body, page(ld.wantedSize())) {
		return result{}, fmt.Errorf("%s gave %s with %.200q, %v", ld.url(addr), response.Status, body, err)
	}
	return ld.apply(addr)
}

// measure applies the load to a proxy.
func (ld load) measure(proxy *server) (result, error) {
	before := proxy.cpu()
	r, err := ld.apply(proxy.addr)
	time.Sleep(60 * time.Millisecond) // for work that it has put off, such as logs
	r.cpu = (proxy.cpu() - before) / r.requests
	return r, err
}

var (
	wrkResult    = regexp.MustCompile(`result (\d+) (\d+) (\d+) (\d+) (\d+) (\d+)`)
	h2loadResult = regexp.MustCompile(`(?s)(\d+) succeeded, (\d+) failed.*\((\d+)\) data`)
)

func (ld load) apply(addr string) (r result, err error) {
	if ld.rate > 0 {
		return ld.pace(addr)
	}
	shared := []string{fmt.Sprint("-c", ld.connections), fmt.Sprint("-t", min(runtime.NumCPU()/2+1, 4, ld.connections))}
	var received float64
	var n []float64
	if ld.http2 {
		n, err = numbers(h2loadResult, "h2load", append(shared, "-m4", fmt.Sprint("-D", ld.duration()), ld.url(addr)))
		if err != nil {
			return r, err
		}
		r = result{requests: n[0], failed: n[1], rate: n[0] / float64(ld.duration())}
		received = n[2]
	} else {
		for _, header := range ld.headers {
			shared = append(shared, "-H"+header)
		}
		shared = append(shared, fmt.Sprint("-d", ld.duration()), "--timeout=10s", "-s", os.Getenv(isolated)+"/files/report.lua", ld.url(addr))
		if ld.post {
			shared = append(shared, "--", "1024")
		}
		n, err = numbers(wrkResult, "wrk", shared)
		if err != nil {
			return r, err
		}
		r = result{requests: n[0], failed: n[2], rate: (n[0] - n[2]) * 1e6 / n[3], p50: n[4] / 1000, p99: n[5] / 1000}
		received = n[1]
	}
	if r.requests == 0 || received < (r.requests-r.failed)*float64(ld.wantedSize()) {
		return r, fmt.Errorf("%s: %.0f answers of %.0f bytes in all are too short", ld.url(addr), r.requests, received)
	}
	return r, nil
}

// numbers runs a program and picks numbers from its output.
func numbers(pattern *regexp.Regexp, program string, args []string) ([]float64, error) {
	text, err := output(exec.Command(program, args...))
	groups := pattern.FindStringSubmatch(text)
	if groups == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s said:\n%s", program, text))
	}
	values := make([]float64, len(groups)-1)
	for i := range values {
		values[i], _ = strconv.ParseFloat(groups[i+1], 64)
	}
	return values, nil
}
