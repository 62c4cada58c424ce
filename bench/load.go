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
	tls, http2  bool
	// upload, if set, makes the requests POSTs of that size.
	upload int
	// visit, if set, ends the load once each HTTP/2 client has had that many answers.
	visit int
	// compressed tells that the answers may be a fraction of their size.
	compressed bool
	// rewrites has a text that the proxy replaces, and what with.
	rewrites [2]string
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
	wanted := bytes.ReplaceAll(page(ld.wantedSize()), []byte(ld.rewrites[0]), []byte(ld.rewrites[1]))
	if err != nil || !bytes.Equal(body, wanted) {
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
	h2loadResult = regexp.MustCompile(`(?s)([\d.]+) req/s.*?(\d+) succeeded, (\d+) failed.*\((\d+)\) data`)
)

func (ld load) apply(addr string) (result, error) {
	if ld.rate > 0 {
		return ld.pace(addr)
	}
	args := []string{fmt.Sprint("-c", ld.connections), fmt.Sprint("-t", min(runtime.NumCPU()/2+1, 4, ld.connections))}
	for _, header := range ld.headers {
		args = append(args, "-H"+header)
	}
	generate := ld.runWrk
	if ld.http2 {
		generate = ld.runH2load
	}
	r, received, err := generate(args, ld.url(addr))
	if err != nil {
		return r, err
	}
	least := (r.requests - r.failed) * float64(ld.wantedSize())
	if ld.compressed {
		least /= 10
	}
	if r.requests == 0 || received < least {
		return r, fmt.Errorf("%s: %.0f answers of %.0f bytes in all are too short", ld.url(addr), r.requests, received)
	}
	return r, nil
}

func (ld load) runWrk(args []string, url string) (r result, received float64, err error) {
	args = append(args, fmt.Sprint("-d", ld.duration()), "--timeout=10s", "-s", os.Getenv(isolated)+"/files/report.lua", url)
	if ld.upload > 0 {
		args = append(args, "--", fmt.Sprint(ld.upload))
	}
	n, err := numbers(wrkResult, "wrk", args)
	if err != nil {
		return r, 0, err
	}
	return result{requests: n[0], failed: n[2], rate: (n[0] - n[2]) * 1e6 / n[3], p50: n[4] / 1000, p99: n[5] / 1000}, n[1], nil
}

func (ld load) runH2load(args []string, url string) (r result, received float64, err error) {
	extent := fmt.Sprint("-D", ld.duration())
	if ld.visit > 0 {
		extent = fmt.Sprint("-n", ld.connections*ld.visit)
	}
	n, err := numbers(h2loadResult, "h2load", append(args, "-m4", extent, url))
	if err != nil {
		return r, 0, err
	}
	return result{rate: n[0], requests: n[1], failed: n[2]}, n[3], nil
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
