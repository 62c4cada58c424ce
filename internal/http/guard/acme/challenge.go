package acme

import (
	"crypto/tls"
	"errors"
	"strings"

	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/tls/acme"
)

// answers has the issuers that use each type of challenge.
type answers map[acme.ChallengeType][]*acme.Issuer

// finders look for challenges, since those of another worker are on the disk.
var finders = loop.Threads{Limit: 2, NewestFirst: true}

var errNoChallenge = errors.New("no ACME challenge is open for the name")

func (a answers) find(kind acme.ChallengeType, question string) *acme.Challenge {
	for _, issuer := range a[kind] {
		if c := issuer.Challenge(kind, question); c != nil {
			return c
		}
	}
	return nil
}

// overHTTP answers before any location or access rule. An unknown token is left to them, as it may be another client's.
func (a answers) overHTTP(r *httpd.Request) httpd.Result {
	token, isChallenge := strings.CutPrefix(r.URI, "/.well-known/acme-challenge/")
	if !isChallenge || r.Method != "GET" && r.Method != "HEAD" {
		return httpd.Next
	}
	return a.answerToken(r, strings.Clone(token))
}

func (a answers) answerToken(r *httpd.Request, token string) httpd.Result {
	var found *acme.Challenge
	if err := finders.Run(r.Task, func() { found = a.find(acme.HTTP01, token) }); err != nil {
		return r.NotRun(err, "an ACME challenge")
	}
	if found == nil {
		return httpd.Next
	}
	return r.Send(httpd.StatusOK, "application/octet-stream", found.Answer)
}

func (a answers) overTLS(t *loop.Task, serverName string) (*tls.Certificate, error) {
	var answer *tls.Certificate
	failure := errNoChallenge
	err := finders.Run(t, func() {
		if found := a.find(acme.TLSALPN01, strings.ToLower(serverName)); found != nil {
			answer, failure = found.Certificate()
		}
	})
	if err != nil {
		return nil, err
	}
	return answer, failure
}
