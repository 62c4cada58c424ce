// Package resolve looks names up in DNS, as the resolver directive says.
//
// Lookups run on goroutines, never on a loop. Answers are kept for their TTL, but at
// least a second, and shared by all loops; failures are not kept.
package resolve

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/loop"
)

// Names can come from clients, so both are limited.
const (
	// maxLookups is how many different names a resolver looks up at once.
	maxLookups = 512
	// maxCached is how many answers it keeps.
	maxCached = 16384
)

// errBusy means that maxLookups others are under way.
var errBusy = errors.New("too many names are being looked up")

// A Resolver is a set of name servers and what they have said. Any goroutine may use it.
type Resolver struct {
	Servers []netip.AddrPort
	// Valid, unless 0, replaces the TTLs.
	Valid          time.Duration
	NoIPv4, NoIPv6 bool

	turn  atomic.Uint32
	cache sync.Map // from Name to *Answer; read without the lock

	mu      sync.Mutex
	cached  int
	waiting map[Name][]func(*Answer)
}

// A Name is something to look up.
type Name struct {
	// Text is in lower case.
	Text string
	// Service asks for SRV records, and for the addresses of their targets.
	Service bool
}

// An Answer is the end of a lookup. It does not change.
type Answer struct {
	// Targets are in the order of their priority. A host's name has one, with only Addrs set.
	Targets []Target
	Err     error
	Expires loop.Instant
}

// A Target is a host and its addresses, which are sorted.
type Target struct {
	Host                   string
	Port, Priority, Weight uint16
	Addrs                  []netip.Addr
	Err                    error
}

// Cached returns an answer that is still valid, or nil.
func (r *Resolver) Cached(name Name, now loop.Instant) *Answer {
	if value, ok := r.cache.Load(name); ok && now < value.(*Answer).Expires {
		return value.(*Answer)
	}
	return nil
}

// Lookup calls done once, at once or from another goroutine. It joins a lookup
// of the same name that is under way, whose timeout then applies.
func (r *Resolver) Lookup(name Name, timeout time.Duration, done func(*Answer)) {
	if known := r.join(Name{strings.Clone(name.Text), name.Service}, timeout, done); known != nil {
		done(known)
	}
}

func (r *Resolver) join(name Name, timeout time.Duration, done func(*Answer)) *Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.Cached(name, loop.Clock()); known != nil {
		return known
	}
	if r.waiting == nil {
		r.waiting = map[Name][]func(*Answer){}
	}
	if r.waiting[name] == nil {
		if len(r.waiting) >= maxLookups {
			return &Answer{Err: errBusy}
		}
		go r.run(name, timeout)
	}
	r.waiting[name] = append(r.waiting[name], done)
	return nil
}

func (r *Resolver) run(name Name, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	answer := &Answer{}
	var ttl time.Duration
	if name.Service {
		answer.Targets, ttl, answer.Err = r.lookupService(ctx, name.Text)
	} else {
		answer.Targets = make([]Target, 1)
		answer.Targets[0].Addrs, ttl, answer.Err = r.lookupHost(ctx, name.Text)
	}
	answer.Expires = loop.Clock() + cmp.Or(r.Valid, max(ttl, shortestRefresh))
	for _, done := range r.finish(name, answer) {
		done(answer)
	}
}

func (r *Resolver) finish(name Name, answer *Answer) (waiting []func(*Answer)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if answer.Err == nil {
		if _, replaced := r.cache.Swap(name, answer); !replaced {
			r.cached++
		}
		if r.cached > maxCached {
			r.evict()
		}
	}
	waiting = r.waiting[name]
	delete(r.waiting, name)
	return waiting
}

// evict drops a quarter of the answers, the expired ones first.
func (r *Resolver) evict() {
	now := loop.Clock()
	for _, expiredOnly := range []bool{true, false} {
		for name, value := range r.cache.Range {
			if value.(*Answer).Expires <= now || !expiredOnly && r.cached > maxCached*3/4 {
				r.cache.Delete(name)
				r.cached--
			}
		}
	}
}
