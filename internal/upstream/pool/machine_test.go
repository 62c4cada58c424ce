package pool

import (
	"flag"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line, read later, overrides this
	m.Run()
}

// A farEnd accepts connections, and forgets each when the pool closes it.
type farEnd struct {
	addr     netaddr.Addr
	mu       sync.Mutex
	open     map[net.Conn]bool
	accepted int64
}

func listen(t *testing.T) *farEnd {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	f := &farEnd{addr: netaddr.Addr{IP: netip.MustParseAddrPort(listener.Addr().String())}, open: map[net.Conn]bool{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			f.locked(func() { f.open[conn], f.accepted = true, f.accepted+1 })
			go func() {
				_, _ = conn.Read(make([]byte, 1))
				_ = conn.Close()
				f.locked(func() { delete(f.open, conn) })
			}()
		}
	}()
	return f
}

func (f *farEnd) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// A machine drives a real pool on real loops, and keeps its own account.
type machine struct {
	far   *farEnd
	loops []*loop.Loop
	pool  *Pool
	// dests has every Dest that reloads have made; the last is in use.
	dests []*Dest
	lent  []*Conn
	keys  map[*Conn]Key
	gets  int64
}

var machineKeys = []Key{{Protocol: "http"}, {Protocol: "fastcgi"}, {Protocol: "http", TLS: "t", TLSName: "a"}, {Protocol: "http", TLS: "t", TLSName: "b"}}

func (m *machine) get(t *rapid.T) {
	l, d := rapid.SampledFrom(m.loops).Draw(t, "loop"), m.dests[len(m.dests)-1]
	want := Want{Key: rapid.SampledFrom(machineKeys).Draw(t, "key"), Replayable: rapid.Bool().Draw(t, "replayable"),
		Fresh: rapid.IntRange(0, 9).Draw(t, "fresh") == 9, Deadline: loop.Clock() + time.Minute}
	want.Key.Owner = rapid.SampledFrom([]uint64{0, 0, 0, 1}).Draw(t, "owner")
	var c *Conn
	failed := make(chan error)
	l.Post(func() {
		l.Go(loop.JobFunc(func(task *loop.Task) {
			var err error
			c, err = d.Get(task, &want)
			if err == nil {
				c.Handler = nil // the task ends here
				c.Answered()
			}
			failed <- err
		}))
	})
	if err := <-failed; err != nil {
		t.Fatal(err)
	}
	key, known := m.keys[c]
	for _, other := range m.lent {
		if other == c {
			t.Fatal("a connection is lent twice")
		}
	}
	if known && (key != want.Key || want.Fresh) || known == c.Fresh || c.Loop != l || c.dest != d {
		t.Fatalf("wanted %+v, got a connection for %+v (known %v, fresh %v)", want, key, known, c.Fresh)
	}
	m.keys[c], m.lent, m.gets = want.Key, append(m.lent, c), m.gets+1
}

func (m *machine) end(t *rapid.T, how func(*Conn)) {
	if len(m.lent) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(m.lent)-1).Draw(t, "connection")
	c := m.lent[i]
	m.lent = append(m.lent[:i], m.lent[i+1:]...)
	c.Loop.Call(func() { how(c) })
}

func (m *machine) disturb(t *rapid.T) {
	stray := rapid.Bool().Draw(t, "stray")
	m.far.locked(func() {
		for conn := range m.far.open {
			if stray {
				_, _ = conn.Write([]byte("x"))
			} else {
				_ = conn.Close()
			}
			return
		}
	})
}

func (m *machine) reload(t *rapid.T) {
	policy := DefaultPolicy()
	policy.Auto, policy.Size = rapid.Bool().Draw(t, "auto"), rapid.IntRange(0, 3).Draw(t, "size")
	policy.Max, policy.Requests = rapid.IntRange(0, 3).Draw(t, "max"), rapid.IntRange(1, 9).Draw(t, "requests")
	policy.IdleTimeout = rapid.SampledFrom([]time.Duration{time.Hour, time.Millisecond}).Draw(t, "timeout")
	m.pool.SetPolicy(policy)
	if rapid.Bool().Draw(t, "server replaced") {
		m.dests[len(m.dests)-1].Release()
		m.dests = append(m.dests, m.pool.Dest(m.far.addr))
	}
}

// frozen runs f while no loop does anything.
func (m *machine) frozen(f func()) {
	var stopped, resumed sync.WaitGroup
	stopped.Add(len(m.loops))
	resumed.Add(1)
	defer resumed.Done()
	for _, l := range m.loops {
		l.Post(func() {
			stopped.Done()
			resumed.Wait()
		})
	}
	stopped.Wait()
	f()
}

// audit returns how many connections were dialed, and how many are open.
func (m *machine) audit(t *rapid.T) (dials int64, open int) {
	m.frozen(func() {
		var closes, requests, reused int64
		var active, idle, sockets int
		for _, d := range m.dests {
			for _, l := range m.loops {
				counters := d.Counters(l)
				for _, n := range counters.Dials {
					dials += n
				}
				for _, n := range counters.Closes {
					closes += n
				}
				requests += counters.Requests
				reused += counters.Reused
			}
			status := d.Status()
			open += status.Open
			active += status.Active
			idle += status.Idle
		}
		for _, l := range m.loops {
			sockets += l.Sockets()
		}
		if int(dials-closes) != open || open != sockets || open != active+idle || active != len(m.lent) ||
			requests != m.gets || requests != reused+dials {
			t.Fatalf("dials %d, closes %d, open %d, sockets %d, active %d of %d, idle %d, requests %d of %d, reused %d",
				dials, closes, open, sockets, active, len(m.lent), idle, requests, m.gets, reused)
		}
	})
	return dials, open
}

func TestNoConnectionIsLostOrMislent(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(6)) // as in the worker: a waiting loop keeps its processor
	rapid.Check(t, func(r *rapid.T) {
		m := &machine{far: listen(t), keys: map[*Conn]Key{}}
		for id := range 3 {
			l, err := loop.New(id)
			if err != nil {
				r.Fatal(err)
			}
			go l.Run()
			defer l.Stop()
			m.loops = append(m.loops, l)
		}
		m.pool = NewManager(m.loops, func() logging.ErrorLog { return nil }).NewPool("app")
		m.dests = []*Dest{m.pool.Dest(m.far.addr)}
		giveBack := func(r *rapid.T) { m.end(r, (*Conn).Return) }
		r.Repeat(map[string]func(*rapid.T){
			"get": m.get, "get too": m.get, "return": giveBack, "return too": giveBack,
			"discard": func(r *rapid.T) { m.end(r, func(c *Conn) { c.Discard(ClosedFailed) }) },
			"disturb": m.disturb, "reload": m.reload,
			"wait": func(*rapid.T) { time.Sleep(time.Millisecond) },
			"":     func(r *rapid.T) { m.audit(r) },
		})
		m.dests[len(m.dests)-1].Release()
		for len(m.lent) > 0 {
			giveBack(r)
		}
		dials, open := m.audit(r)
		for allClosed, deadline := false, time.Now().Add(30*time.Second); !allClosed; time.Sleep(time.Millisecond) {
			m.far.locked(func() { allClosed = m.far.accepted == dials && len(m.far.open) == 0 })
			if open != 0 || time.Now().After(deadline) {
				r.Fatalf("%d connections are left of %d", open, dials)
			}
		}
	})
}
