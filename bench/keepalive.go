package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An experiment repeats one that operators of nginx have published.
type experiment struct {
	name, about string
	backend     backend
	load        load
	// small and tuned are sizes for "keepalive".
	small, tuned int
	far          bool
}

func work(ms, connections int) load {
	return load{target: fmt.Sprint("/work.jsp?ms=", ms), size: pages["/7k"], connections: connections}
}

func paced(ms int) load {
	ld := work(ms, 64)
	ld.rate = 125
	return ld
}

var experiments = []experiment{
	{"E1", "400 clients, Tomcat, 25 ms", tomcat, work(25, 400), 64, 512, false},
	{"E1-far", "the same, 1 ms away", tomcat, work(25, 400), 64, 512, true},
	{"E2", "30 clients, 16 B from nginx", web, load{target: "/16", connections: 30}, 4, 64, false},
	{"E3", "30 clients, 7.8 kB from Tomcat", tomcat, work(0, 30), 4, 64, false},
	{"E3-far", "the same, 1 ms away", tomcat, work(0, 30), 4, 64, true},
	{"E4", "100 clients, Tomcat, 53 ms", tomcat, work(53, 100), 10, 128, false},
	{"E5", "125 requests/s, Tomcat, 33 ms", tomcat, paced(33), 10, 50, false},
	{"E5-slow", "125 requests/s, Tomcat, 115 ms", tomcat, paced(115), 10, 50, false},
	{"E6", "200 clients, memcached", memcached, load{target: "/2k", connections: 200}, 16, 256, false},
	{"E7", "800 clients, 2 kB from nginx", web, load{target: "/2k", connections: 800}, 32, 1024, false},
	{"E7-large", "800 clients, 50 kB from nginx", web, load{target: "/50k", connections: 800}, 32, 1024, false},
}

// A trial is a contender whose connections are counted. Each dials an address of its own, to tell its sockets from the others'.
type trial struct {
	contender
	pool                string
	dials               float64
	atProxy, atBackend  []float64
	held, busyThreads   []float64
	inBackendsNamespace []string
}

func (l *lab) keepaliveExperiments() error {
	c := &chart{file: "keepalive.svg", title: "Requests a second, nginx at its best setting = 1", series: []string{"warmline, untuned", "nginx, no pool"}}
	summary := &table{title: "Keepalive experiments", head: "Experiment|Load|nginx's best `keepalive`|Its requests/s|Without a pool|warmline, untuned|Ratio|Failed"}
	for _, e := range experiments {
		if !l.wanted.MatchString("keepalive/" + e.name) {
			continue
		}
		progress("keepalive/%s", e.name)
		trials, err := l.runExperiment(e)
		if err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
		theirs, untuned := trials[:len(trials)/2], trials[len(trials)-1]
		best := slices.MaxFunc(theirs, func(a, b *trial) int { return cmp.Compare(a.median(rate), b.median(rate)) })
		ratio := untuned.ratio(rate, &best.contender)
		l.report.add(summary, "%s|%s|%s|%.0f|%.0f|%.0f|**%.2f**|%.0f", e.name, e.about, best.pool, best.median(rate),
			theirs[0].median(rate), untuned.median(rate), ratio, untuned.failed())
		l.report.plot(c, e.name, ratio, theirs[0].ratio(rate, &best.contender))
		l.tabulate(e, trials)
	}
	return nil
}

func (l *lab) runExperiment(e experiment) ([]*trial, error) {
	addr, err := l.need(e.backend, e.far)
	if err != nil {
		return nil, err
	}
	var trials []*trial
	var contenders []*contender
	for _, program := range []string{"nginx", "warmline"} {
		pools := []string{"0", strconv.Itoa(e.small), strconv.Itoa(e.tuned), "default"}
		if e.name == "E4" {
			pools = slices.Insert(pools, 1, "0, HTTP/1.1 kept open")
		}
		for _, pool := range pools {
			t := &trial{contender: contender{program: program, load: e.load, setup: setup{Server: pass}}, pool: pool}
			t.around = t.count
			switch size, _, kept := strings.Cut(pool, ","); {
			case pool == "0":
				t.setup.Pool = "keepalive 0;"
				t.setup.HTTP = "proxy_set_header Connection close;"
			case kept || pool != "default":
				t.setup.Pool = "keepalive " + size + ";"
			}
			if e.backend == memcached {
				t.setup.Server = fromCache
			}
			t.setup.Backend = fmt.Sprintf("127.0.%d.%d:%d", 1+l.started/200, 1+l.started%200+len(trials), e.backend)
			if e.far {
				t.setup.Backend, t.inBackendsNamespace = fmt.Sprintf("%s%d:%d", farNetwork, 2+l.started%200+len(trials), e.backend), l.far.enter()
			}
			if e.load.rate > 0 {
				t.around = func(measure func() error) error {
					return t.count(func() error { return t.watchThreads(addr, measure) })
				}
			}
			trials = append(trials, t)
			contenders = append(contenders, &t.contender)
		}
	}
	return trials, l.contest(contenders...)
}

func (l *lab) tabulate(e experiment, trials []*trial) {
	t := &table{title: e.name + ": " + e.about, detail: true,
		head: "Proxy|`keepalive`|Requests/s|p50 ms|p99 ms|Failed|New connections for 1,000 requests|TIME_WAIT at the proxy|At the backend|Open after a round"}
	if e.load.rate > 0 {
		t.head += "|Busy threads"
	}
	for _, tr := range trials {
		var requests, busy float64
		for _, r := range tr.results {
			requests += r.requests
		}
		for _, n := range tr.busyThreads {
			busy += n / float64(len(tr.busyThreads))
		}
		row := fmt.Sprintf("%s|%s|%.0f|%.1f|%.1f|%.0f|%.0f|%.0f|%.0f|%.0f", tr.program, tr.pool, tr.median(rate), tr.median(p50), tr.median(p99),
			tr.failed(), 1000*tr.dials/requests, slices.Max(tr.atProxy), slices.Max(tr.atBackend), median(tr.held))
		if e.load.rate > 0 {
			row += fmt.Sprintf("|%.1f", busy)
		}
		l.report.add(t, "%s", row)
	}
}

func (t *trial) count(measure func() error) error {
	before := activeOpens()
	err := measure()
	clients := t.load.connections
	if t.load.rate == 0 {
		clients++ // wrk tries the address first
	}
	t.dials += max(0, activeOpens()-before-float64(clients))
	t.atProxy = append(t.atProxy, sockets(nil, "time-wait", "dst", t.setup.Backend))
	t.atBackend = append(t.atBackend, sockets(t.inBackendsNamespace, "time-wait", "src", t.setup.Backend))
	t.held = append(t.held, sockets(nil, "established", "dst", t.setup.Backend))
	return err
}

// activeOpens counts the connections that this namespace has begun.
func activeOpens() float64 {
	const column = 5
	text, _ := os.ReadFile("/proc/self/net/snmp")
	n, _ := strconv.ParseFloat(strings.Fields(string(text[strings.LastIndex(string(text), "\nTcp:"):]))[column], 64)
	return n
}

func sockets(enter []string, filter ...string) float64 {
	args := slices.Concat(enter, []string{"ss", "-Htn", "state"}, filter)
	text, _ := output(exec.Command(args[0], args[1:]...))
	return float64(strings.Count(text, "\n"))
}

// watchThreads asks Tomcat twenty times a second how many threads are busy.
func (t *trial) watchThreads(addr string, measure func() error) error {
	done := make(chan error, 1)
	go func() { done <- measure() }()
	time.Sleep(200 * time.Millisecond)
	for end := time.Now().Add(time.Duration(t.load.duration())*time.Second - 200*time.Millisecond); time.Now().Before(end); {
		if response, err := http.Get("http://" + addr + "/work.jsp?busy"); err == nil {
			body, _ := io.ReadAll(response.Body)
			if n, err := strconv.ParseFloat(string(body), 64); response.Body.Close() == nil && err == nil {
				t.busyThreads = append(t.busyThreads, n)
			}
		}
		time.Sleep(50 * time.Millisecond)
	}
	return <-done
}
