package acme

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

// A ChallengeType is a way to show that a name is ours.
type ChallengeType string

// The types.
const (
	HTTP01    ChallengeType = acme.ChallengeTypeHTTP01
	TLSALPN01 ChallengeType = acme.ChallengeTypeTLSALPN01
)

// challengesFile is for a second worker on the same listeners, which the authority may reach instead.
const challengesFile = "challenges.json"

// A Challenge is one that the authority is about to check.
type Challenge struct {
	Type       ChallengeType   `json:"type"`
	Identifier acme.Identifier `json:"identifier"`
	// Question is the token of HTTP-01, or the server name of TLS-ALPN-01.
	Question string `json:"question"`
	Answer   string `json:"answer"`
}

type challenges []Challenge

// Challenge returns the one that this process or another has been set, or nil. It may read a file.
func (i *Issuer) Challenge(kind ChallengeType, question string) *Challenge {
	var open challenges
	if own := i.presented.Load(); own != nil {
		open = *own
	} else {
		open, _ = load[challenges](i.store, challengesFile) // the authority reports a missing answer
	}
	index := slices.IndexFunc(open, func(c Challenge) bool { return c.Type == kind && c.Question == question })
	if index < 0 {
		return nil
	}
	return &open[index]
}

// Certificate returns the answer to TLS-ALPN-01.
func (c *Challenge) Certificate() (*tls.Certificate, error) {
	return acmez.TLSALPN01ChallengeCert(acme.Challenge{Identifier: c.Identifier, KeyAuthorization: c.Answer})
}

// authorize has the authority check each name that it does not yet believe to be ours.
func (o *order) authorize(ctx context.Context) error {
	var pending []acme.Authorization
	var offers []acme.Challenge
	var open challenges
	for _, url := range o.remote.Authorizations {
		authz, err := o.client.GetAuthorization(ctx, o.account, url)
		if err != nil {
			return err
		}
		if authz.Status == acme.StatusValid {
			continue
		}
		index := slices.IndexFunc(authz.Challenges, func(c acme.Challenge) bool { return c.Type == string(o.Challenge) })
		if index < 0 {
			return fmt.Errorf("the authority does not offer the challenge %s for %s", o.Challenge, authz.Identifier.Value)
		}
		pending = append(pending, authz)
		offers = append(offers, authz.Challenges[index])
		open = append(open, newChallenge(authz.Identifier, authz.Challenges[index]))
	}
	o.issuer.presented.Store(&open)
	defer o.issuer.presented.Store(nil)
	if err := save(o.issuer.store, challengesFile, open); err != nil {
		return err
	}
	err := o.validate(ctx, pending, offers)
	if ctx.Err() == nil && !o.line.down { // else a check may still come
		o.issuer.store.remove(challengesFile)
	}
	return err
}

func (o *order) validate(ctx context.Context, pending []acme.Authorization, offers []acme.Challenge) error {
	for _, offer := range offers {
		if offer.Status != acme.StatusPending {
			continue
		}
		if _, err := o.client.InitiateChallenge(ctx, o.account, offer); err != nil {
			return err
		}
	}
	for _, authz := range pending {
		if _, err := o.client.PollAuthorization(ctx, o.account, authz); err != nil {
			return fmt.Errorf("validating %s by %s: %w", authz.Identifier.Value, o.Challenge, err)
		}
	}
	return nil
}

func newChallenge(id acme.Identifier, offer acme.Challenge) Challenge {
	c := Challenge{Type: ChallengeType(offer.Type), Identifier: id, Question: offer.Token, Answer: offer.KeyAuthorization}
	if c.Type == TLSALPN01 {
		c.Question = serverNameFor(id.Value)
	}
	return c
}

// serverNameFor returns what a handshake asks for. For an address, that is its name in reverse DNS (RFC 8738).
func serverNameFor(identifier string) string {
	ip, err := netip.ParseAddr(identifier)
	if err != nil {
		return strings.ToLower(identifier)
	}
	var name []byte
	for _, octet := range slices.Backward(ip.AsSlice()) {
		if ip.Is4() {
			name = fmt.Appendf(name, "%d.", octet)
		} else {
			name = fmt.Appendf(name, "%x.%x.", octet&0xf, octet>>4)
		}
	}
	if ip.Is4() {
		return string(name) + "in-addr.arpa"
	}
	return string(name) + "ip6.arpa"
}
