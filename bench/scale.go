package main

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"
)

var bothPrograms = []string{"nginx", "warmline"}

func (l *lab) smallPages(connections int) (all []*contender, err error) {
	s := setup{Pool: "keepalive 10000; keepalive_requests 100000000;", Server: pass}
	s.Backend, err = l.need(web, false)
	for _, program := range bothPrograms {
		all = append(all, &contender{program: program, setup: s, load: load{target: "/2k", connections: connections}})
	}
	return all, err
}

// tailLatency finds nginx's capacity, and sends both proxies half of that.
func (l *lab) tailLatency() error {
	if !l.wanted.MatchString("latency") {
		return nil
	}
	progress("latency")
	all, err := l.smallPages(200)
	if err == nil {
		err = l.faultlessContest(all[0])
	}
	if err != nil {
		return err
	}
	half := all[0].median(rate) / 2
	for _, c := range all {
		c.results, c.load.rate, c.load.seconds = nil, half, 3*c.load.duration()
	}
	err = l.faultlessContest(all...)
	if err != nil {
		return err
	}
	t := &table{title: fmt.Sprintf("Latency at %.0f requests a second, half of nginx's capacity", half), head: "Proxy|p50 ms|p99 ms|p99.9 ms"}
	for _, c := range all {
		l.report.add(t, "%s|%.3f|%.3f|%.3f", c.program, c.median(p50), c.median(p99), c.median(p999))
	}
	return nil
}

func (l *lab) scale() error {
	var errs []error
	for _, part := range []struct {
		name string
		run  func() error
	}{{"scale/light", l.lightLoad}, {"scale/clients", l.manyClients}, {"scale/idle", l.idleClients}} {
		if l.wanted.MatchString(part.name) {
			progress("%s", part.name)
			errs = append(errs, part.run())
		}
	}
	return errors.Join(errs...)
}

// lightLoad measures requests that each wake the proxy from sleep.
func (l *lab) lightLoad() error {
	t := &table{title: "CPU per request under light load", head: "Requests/s|nginx µs|warmline µs|nginx ÷ warmline|warmline's share of a core"}
	for _, perSecond := range []float64{20, 200, 2000} {
		all, err := l.smallPages(10)
		if err != nil {
			return err
		}
		for _, c := range all {
			c.load.rate = perSecond
		}
		err = l.faultlessContest(all...)
		if err != nil {
			return err
		}
		theirs, ours := all[0], all[1]
		l.report.add(t, "%.0f|%.0f|%.0f|%.2f|%.1f%%", perSecond, theirs.median(cpu), ours.median(cpu), theirs.ratio(cpu, ours),
			ours.median(cpu)*ours.median(rate)/1e4)
	}
	return nil
}

func (l *lab) manyClients() error {
	var all []*contender
	for _, size := range []struct{ clients, loops, lengths int }{{800, 1, 1}, {8000, 1, 3}, {800, 2, 1}} {
		pair, err := l.smallPages(size.clients)
		if err != nil {
			return err
		}
		for _, c := range pair {
			c.setup.Loops, c.load.seconds = size.loops, size.lengths*c.load.duration()
		}
		all = append(all, pair...)
	}
	if err := l.contest(all...); err != nil {
		return err
	}
	t := &table{title: "Clients and loops", head: "Proxy|Clients|Loops|µs a request|Against 800 on one loop|Requests/s|Failed"}
	for i, c := range all {
		l.report.add(t, "%s|%d|%d|%.1f|%.2f|%.0f|%.0f", c.program, c.load.connections, c.setup.Loops, c.median(cpu), c.ratio(cpu, all[i%2]), c.median(rate), c.failed())
	}
	return nil
}

// idleClients compares each proxy with a twin that also holds idle clients.
func (l *lab) idleClients() error {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it cannot fail
	n := min(100_000, int(limit.Cur)-1000)
	t := &table{title: fmt.Sprint(n, " idle clients"),
		head: "Proxy|Bytes each|CPU while only they are there|CPU a request beside them, against none|Rate, against none|MB before|With them|10 s after they left"}
	for i, program := range bothPrograms {
		alone, err := l.smallPages(100)
		if err != nil {
			return err
		}
		crowded := *alone[i]
		var idle []net.Conn
		var before, with, after, idleShare float64
		crowded.around = func(measure func() error) (err error) {
			if s := crowded.server; len(crowded.results) == 0 {
				time.Sleep(10 * time.Second)
				before = s.memory()
				idle, err = connectIdle(s.addr, n)
				if err != nil {
					return err
				}
				time.Sleep(10 * time.Second)
				used := s.cpu()
				time.Sleep(10 * time.Second)
				with = s.memory()
				idleShare = (s.cpu() - used) / 10e6
			}
			err = measure()
			if len(crowded.results) == *rounds {
				for _, conn := range idle {
					_ = conn.Close()
				}
				time.Sleep(10 * time.Second)
				after = crowded.server.memory()
			}
			return err
		}
		err = l.faultlessContest(alone[i], &crowded)
		if err != nil {
			return err
		}
		l.report.add(t, "%s|%.0f|%.3f%%|%.2f|%.2f|%.1f|%.1f|%.1f", program, (with-before)/float64(n), 100*idleShare,
			crowded.ratio(cpu, alone[i]), crowded.ratio(rate, alone[i]), before/1e6, with/1e6, after/1e6)
	}
	return nil
}

// connectIdle opens connections that have each been served once.
func connectIdle(addr string, n int) (conns []net.Conn, err error) {
	answer := make([]byte, 1024)
	for i := 0; i < n && err == nil; i++ {
		dialer := net.Dialer{KeepAlive: -1, LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 1, 0, byte(1+i/5000))}}
		var conn net.Conn
		conn, err = dialer.Dial("tcp", addr)
		if err == nil {
			conns = append(conns, conn)
			_, _ = conn.Write([]byte("GET /16 HTTP/1.1\r\nHost: bench\r\n\r\n")) // the read fails too
			_, err = conn.Read(answer)
		}
	}
	return conns, err
}
