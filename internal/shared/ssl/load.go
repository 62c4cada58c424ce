package ssl

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/tls/pki"
	"warmline/internal/tls/tlsconn"
)

var (
	errNoCurve = errors.New("none of them is available")
	errWeakKey = errors.New("ee key too small")
)

// A loader reads the files of one configuration, each once however many blocks name it.
type loader struct {
	b           *block.Builder
	warned      map[string]bool
	identities  map[[2]string]*pki.Identity
	authorities map[authoritiesKey]*pki.Authorities
	lists       map[string]*pki.RevocationLists
	digests     map[string]digest
}

type digest = [sha256.Size]byte

type authoritiesKey struct {
	usage x509.ExtKeyUsage
	files digest
}

func newLoader(b *block.Builder) *loader {
	return &loader{
		b: b, warned: map[string]bool{}, identities: map[[2]string]*pki.Identity{}, digests: map[string]digest{},
		authorities: map[authoritiesKey]*pki.Authorities{}, lists: map[string]*pki.RevocationLists{},
	}
}

func (l *loader) warnOnce(c *conf.Call, topic, message string) {
	if !l.warned[topic] {
		l.warned[topic] = true
		c.Warn(c.Errorf("%s", message).Hint("docs/tls.md lists what warmline's TLS lacks"))
	}
}

// inlinePrefix marks an argument that is the PEM text itself.
const inlinePrefix = "data:"

func (l *loader) read(f file, what string) ([]byte, error) {
	if text, inline := strings.CutPrefix(f.Source, inlinePrefix); inline {
		return []byte(text), nil
	}
	text, err := l.b.Host.ReadFile(l.b.ConfPath(f.Source))
	return text, l.explain(f, what, err)
}

func (l *loader) explain(f file, what string, err error) error {
	if err == nil {
		return nil
	}
	e := f.at.Errorf(`cannot load %s "%s" (%s)`, what, shownPath(l.b.ConfPath(""), f.Source), conf.Cause(err))
	switch err {
	case pki.ErrPassword:
		return e.Hint("name a file with its password in the password_file directive")
	case pki.ErrPSSKey:
		return e.Hint("get a certificate for an ordinary RSA key, which also signs with PSS, or for an ECDSA key")
	case errWeakKey:
		return e.Hint("use an RSA key of 2048 bits, or add @SECLEVEL=1 to the ciphers")
	case pki.ErrMismatch:
		return e.Hint("the key belongs to another certificate, or the site's own is not the first in its file")
	}
	return e.Hint("a relative path starts from the folder of the main configuration file")
}

func resolvePath(dir, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return dir + path
}

// shownPath keeps an inline key out of the logs.
func shownPath(dir, path string) string {
	if strings.HasPrefix(path, inlinePrefix) {
		return inlinePrefix + "..."
	}
	return resolvePath(dir, path)
}

func (l *loader) passwords(c *conf.Call, path string) ([]string, error) {
	text, err := l.read(file{c.Pos, &session.Template{Source: path}}, "password file")
	return pki.ParsePasswords(text), err
}

// checkKeys makes sure that each certificate has a key.
func (s *common) checkKeys(prefix string) error {
	if n := len(s.keys); n < len(s.certificates) {
		return s.certificates[n].at.Errorf(`no "%scertificate_key" is defined for certificate "%s"`, prefix, s.certificates[n].Source).
			Hint("add %scertificate_key beside it", prefix)
	}
	return nil
}

// identity returns the ith certificate and key.
func (l *loader) identity(s *common, i int) (*pki.Identity, error) {
	id, err := l.readIdentity(s, i)
	if err == nil && pki.HasWeakKey(id.Leaf, s.ciphers.Level) {
		return nil, l.explain(s.certificates[i], "certificate", errWeakKey)
	}
	return id, err
}

func (l *loader) readIdentity(s *common, i int) (*pki.Identity, error) {
	cert, key := s.certificates[i], s.keys[i]
	paths := [2]string{cert.Source, key.Source}
	if id := l.identities[paths]; id != nil {
		return id, nil
	}
	text, err := l.read(cert, "certificate")
	if err != nil {
		return nil, err
	}
	chain, err := pki.ParseChain(text)
	if err != nil {
		return nil, l.explain(cert, "certificate", err)
	}
	text, err = l.read(key, "certificate key")
	if err != nil {
		return nil, err
	}
	signer, err := pki.ParseKey(text, s.passwords)
	if err == nil {
		l.identities[paths], err = pki.NewIdentity(chain, signer)
	}
	return l.identities[paths], l.explain(key, "certificate key", err)
}

// digestOf tells the content of files apart. A file that is not named counts as empty.
func (l *loader) digestOf(files ...file) (digest, error) {
	var all []byte
	for _, f := range files {
		var one digest
		if f.Template != nil {
			var known bool
			one, known = l.digests[f.Source]
			if !known {
				text, err := l.read(f, "file")
				if err != nil {
					return one, err
				}
				one = sha256.Sum256(text)
				l.digests[f.Source] = one
			}
		}
		all = append(all, one[:]...)
	}
	return sha256.Sum256(all), nil
}

func (l *loader) authoritiesIn(usage x509.ExtKeyUsage, files ...file) (*pki.Authorities, error) {
	sum, err := l.digestOf(files...)
	key := authoritiesKey{usage, sum}
	if err != nil || l.authorities[key] != nil {
		return l.authorities[key], err
	}
	a := pki.NewAuthorities(usage)
	for _, f := range files {
		if f.Template == nil {
			continue
		}
		text, _ := l.read(f, "certificate") // digestOf has read it
		if err := a.Add(text); err != nil {
			return nil, l.explain(f, "certificate", err)
		}
	}
	l.authorities[key] = a
	return a, nil
}

// A verifier has a digest that is the same wherever the same certificates would be accepted.
type verifier struct {
	pki.Verifier
	digest digest
}

func (l *loader) verifier(s *common, usage x509.ExtKeyUsage, more file) (*verifier, error) {
	sum, err := l.digestOf(more, s.trusted, s.crl)
	if err != nil {
		return nil, err
	}
	v := &verifier{Verifier: pki.Verifier{Depth: s.depth, Level: s.ciphers.Level}}
	v.digest = sha256.Sum256(fmt.Append(sum[:], v.Depth, v.Level))
	v.Authorities, err = l.authoritiesIn(usage, more, s.trusted)
	if err != nil || s.crl.Template == nil {
		return v, err
	}
	v.Revoked = l.lists[s.crl.Source]
	if v.Revoked == nil {
		text, _ := l.read(s.crl, "CRL") // digestOf has read it
		v.Revoked, err = pki.ParseRevocationLists(text)
		if err != nil {
			return nil, l.explain(s.crl, "CRL", err)
		}
		l.lists[s.crl.Source] = v.Revoked
	}
	return v, nil
}

// queues are the same for all handshakes, with clients and with backends.
func (l *loader) queues() tlsconn.Queues {
	return engine.Keep(l.b, "", func() tlsconn.Queues { return tlsconn.NewQueues(len(l.b.Runtime.Loops)) })
}

// An outcome is how a handshake ended.
type outcome int

const (
	fullHandshake outcome = iota
	resumedHandshake
	failedHandshake
)

func (l *loader) handshakeCounter(side, help string) *metric.Counter {
	return l.b.Metric(metric.Spec{
		Name: side + "_tls_handshakes_total", Help: help, Label: "result", Values: metric.HandshakeResults[:],
	})
}

func outcomeOf(c *tlsconn.Conn, err error) int {
	switch {
	case err != nil:
		return int(failedHandshake)
	case c.State().DidResume:
		return int(resumedHandshake)
	}
	return int(fullHandshake)
}
