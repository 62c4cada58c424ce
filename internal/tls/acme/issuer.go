// Package acme gets certificates from an authority (RFC 8555), stores them and renews them. The protocol is acmez's.
//
// Each certificate has a goroutine, which follows the record in the issuer's store. Every step is
// written there before it is taken, so that another process, or the next one, goes on from it.
package acme

import (
	"context"
	"crypto"
	"crypto/x509"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/mholt/acmez/v3/acme"
)

// Settings say how to deal with an authority. They do not change once an [Issuer] has them.
type Settings struct {
	// Directory is the URL of the authority's directory.
	Directory string
	// AccountKey is nil if a key of AccountKeyKind is to be made.
	AccountKey     crypto.Signer
	AccountKeyKind KeyKind
	Contacts       []string
	AcceptsTerms   bool
	// Binding is nil without an external account.
	Binding        *Binding
	Challenge      ChallengeType
	CommonName     bool
	PreferredChain string
	Profile        string
	NeedsProfile   bool
	// NginxDirs are where nginx's module may have stored certificates. They are only read.
	NginxDirs []string

	// Roots is nil for the system's.
	Roots  *x509.CertPool
	Verify bool
	// Lookup is nil for the system's resolver.
	Lookup    func(ctx context.Context, host string) ([]netip.Addr, error)
	UserAgent string
	// Digest changes with the settings. Failures under other settings delay nothing.
	Digest string
	Log    Log
}

// A Binding is an account that the authority knows already. Its key is in base64url, without padding.
type Binding = acme.EAB

// A Log is told what happens.
type Log interface {
	Noticef(format string, args ...any)
	Errorf(format string, args ...any)
}

// An Issuer is an authority, with the store of what it has issued. Any goroutine may use it.
type Issuer struct {
	name  string
	store *store
	// settings is nil until [Issuer.Manage].
	settings atomic.Pointer[Settings]
	// presented is nil unless this process waits for challenges to be checked.
	presented atomic.Pointer[challenges]

	mu      sync.Mutex
	managed map[*Certificate]context.CancelFunc
}

// NewIssuer returns an issuer that keeps its state in a folder, or with "" in memory. It does nothing yet.
func NewIssuer(name, dir string) *Issuer { return &Issuer{name: name, store: newStore(dir)} }

// Manage keeps these certificates valid from now on, and no others. It returns once those that are stored can be served.
func (i *Issuer) Manage(settings *Settings, certificates []*Certificate) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.settings.Store(settings)
	earlier := i.managed
	i.managed = map[*Certificate]context.CancelFunc{}
	others := sync.OnceValue(func() standIns { return findStandIns(i.store, settings.NginxDirs) })
	for _, c := range certificates {
		stop, running := earlier[c]
		if running {
			c.hurry()
		} else {
			stop = c.start(others)
		}
		i.managed[c] = stop
		delete(earlier, c)
	}
	for _, stop := range earlier {
		stop()
	}
}

// Leave ends the work that began with settings, unless newer ones have taken their place.
func (i *Issuer) Leave(settings *Settings) {
	if i.settings.Load() == settings {
		i.Manage(settings, nil)
	}
}

// Close does nothing. It lets an issuer be kept across reloads.
func (i *Issuer) Close() {}

// States describes the certificates that are managed now, in no order.
func (i *Issuer) States() []State {
	i.mu.Lock()
	defer i.mu.Unlock()
	var states []State
	for c := range i.managed {
		states = append(states, *c.state.Load())
	}
	return states
}
