package scenario

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
)

// A Load is clients that each repeat a request on one connection, and reconnect only when told to.
type Load struct {
	// Done counts the requests that were answered with 200.
	Done atomic.Int64

	t       testing.TB
	stopped atomic.Bool
	failure atomic.Pointer[string]
	clients sync.WaitGroup
}

// StartLoad runs clients against addr until [Load.Stop].
func StartLoad(t testing.TB, addr string, clients int, request func(*Client) *Response) *Load {
	l := &Load{t: t}
	for range clients {
		l.clients.Go(func() {
			for !l.stopped.Load() {
				if err := l.converse(addr, request); err != nil {
					l.failure.CompareAndSwap(nil, new(err.Error()))
					return
				}
			}
		})
	}
	t.Cleanup(func() { l.stopped.Store(true) })
	return l
}

func (l *Load) converse(addr string, request func(*Client) *Response) error {
	conn, err := Connect(addr)
	if err != nil {
		return err
	}
	c := Over(l.t, conn)
	defer c.Close()
	for !l.stopped.Load() {
		r := request(c)
		if r.Err != nil || r.Status != 200 {
			return fmt.Errorf("status %d, body %.100q, error %v", r.Status, r.Body, r.Err)
		}
		l.Done.Add(1)
		if r.Closes {
			break
		}
	}
	return nil
}

// Advance waits until n more requests have been answered.
func (l *Load) Advance(n int) {
	l.t.Helper()
	goal := l.Done.Load() + int64(n)
	Eventually(l.t, "the load to advance", func() bool { return l.Done.Load() >= goal || l.failure.Load() != nil })
	l.check()
}

// Stop ends the load, and checks that no request failed.
func (l *Load) Stop() {
	l.t.Helper()
	l.stopped.Store(true)
	l.clients.Wait()
	l.check()
}

func (l *Load) check() {
	l.t.Helper()
	if failure := l.failure.Load(); failure != nil {
		l.t.Fatalf("a request failed after %d good ones: %s", l.Done.Load(), *failure)
	}
}

// Together makes n requests at once, each on a connection of its own, and returns the responses.
func (p *Proxy) Together(n int, request func(*Client) *Response) []*Response {
	p.t.Helper()
	responses := make([]*Response, n)
	var all sync.WaitGroup
	for i := range n {
		c := p.Dial()
		all.Go(func() {
			defer c.Close()
			responses[i] = request(c)
		})
	}
	all.Wait()
	return responses
}

// Getting is a request for [StartLoad] and [Proxy.Together].
func Getting(target string) func(*Client) *Response {
	return func(c *Client) *Response { return c.Get(target) }
}
