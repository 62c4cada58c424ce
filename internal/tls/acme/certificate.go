package acme

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// A Request says which certificate is wanted.
type Request struct {
	// Directory is the authority's, so that a certificate from its staging service does not count as a real one.
	Directory string
	// Names come from [ParseName]. Their order does not tell requests apart.
	Names []string
	Key   KeyKind
}

// A Certificate is whichever is the newest for a [Request].
type Certificate struct {
	Request
	issuer  *Issuer
	current atomic.Pointer[Issued]
	state   atomic.Pointer[State]
	hurried chan struct{}
}

// A State is what an operator may want to know of a certificate.
type State struct {
	Issuer string
	Names  []string
	Key    KeyKind
	// Expires is zero if there is none to serve. StandIn tells that it was issued for another request.
	Expires time.Time
	StandIn bool
	// NextOrder is the renewal, or the next try.
	NextOrder time.Time
	// Problem is why the last of some Tries failed, or "".
	Problem string
	Tries   int
}

// NewCertificate returns a certificate for [Issuer.Manage].
func (i *Issuer) NewCertificate(r Request) *Certificate {
	return &Certificate{Request: r, issuer: i, hurried: make(chan struct{}, 1)}
}

// Current returns what to serve, or nil. It does not block.
func (c *Certificate) Current() *Issued { return c.current.Load() }

// Close does nothing. It lets a certificate be kept across reloads.
func (c *Certificate) Close() {}

func (c *Certificate) String() string { return strings.Join(c.Names, " ") }

// start serves what is stored, and renews it until stop is called.
func (c *Certificate) start(others func() standIns) (stop context.CancelFunc) {
	r := &renewer{Certificate: c, file: c.FileName(), settings: c.issuer.settings.Load(), hurrying: true}
	_ = r.reread() // its first turn meets the same failure, and reports it
	if c.Current() == nil {
		// A name that was added must not take the others down until it is validated.
		c.current.Store(others().best(c.Names))
	}
	r.publish()
	ctx, stop := context.WithCancel(context.Background())
	go r.run(ctx)
	return stop
}

// hurry tells of a reload.
func (c *Certificate) hurry() {
	select {
	case c.hurried <- struct{}{}:
	default:
	}
}

// FileName is the same for requests that one certificate satisfies.
func (r Request) FileName() string {
	names := slices.Sorted(slices.Values(r.Names))
	return fileName(recordPrefix+names[0], append(names, r.Directory, string(r.Key))...)
}
