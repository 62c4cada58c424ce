package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"slices"
	"testing"
	"time"

	"golang.org/x/crypto/ocsp"

	"warmline/test/certs"
)

var root = certs.SelfSigned("root", certs.Authority)

func TestRevocationListMustBeGenuineCurrentAndComplete(t *testing.T) {
	leaf := root.Issue("leaf", func(c *certs.Cert) { c.CRLDistributionPoints = []string{"http://a/1"} })
	scoped := func(id []int, value string) string {
		der, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
			Number: big.NewInt(1), ThisUpdate: time.Now().Add(-time.Hour), NextUpdate: time.Now().Add(time.Hour),
			ExtraExtensions: []pkix.Extension{{Id: id, Critical: true, Value: []byte(value)}},
		}, root.Certificate, root.Key)
		if err != nil {
			t.Fatal(err)
		}
		return string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der}))
	}
	const point = "\x30\x10\xa0\x0e\xa0\x0c\x86\x0ahttp://a/"
	for name, c := range map[string]struct {
		text  string
		later time.Duration
		want  *Fault
	}{
		"clean":             {root.CRL(), 0, nil},
		"revoked in either": {root.CRL() + root.CRL(leaf), 0, faultRevoked},
		"forged":            {certs.SelfSigned("root", certs.Authority).CRL(), 0, faultCRLSignature},
		"out of date":       {root.CRL(), 2 * time.Hour, faultCRLExpired},
		"its own part":      {scoped(distributionPointID, point+"1"), 0, nil},
		"another part":      {scoped(distributionPointID, point+"2"), 0, faultNoCRL},
		"only a delta":      {scoped([]int{2, 5, 29, 27}, "\x02\x01\x01"), 0, faultNoCRL},
	} {
		lists, err := ParseRevocationLists([]byte(c.text))
		if err != nil {
			t.Fatal(name, err)
		}
		if got := lists.check([]*x509.Certificate{leaf.Certificate, root.Certificate}, time.Now().Add(c.later)); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyASelfSignedAuthorityForThePurposeEndsAChain(t *testing.T) {
	middle := root.Issue("middle", certs.Authority)
	const rejectClients = "\x30\x0c\xa0\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x02"
	rejected := string(pem.EncodeToMemory(&pem.Block{Type: "TRUSTED CERTIFICATE", Bytes: []byte(string(root.Raw) + rejectClients)}))
	for trusted, want := range map[string]bool{middle.PEM(): false, middle.PEM() + root.PEM(): true, middle.PEM() + rejected: false} {
		v := Verifier{Authorities: NewAuthorities(x509.ExtKeyUsageClientAuth), Depth: 1}
		if err := v.Authorities.Add([]byte(trusted)); err != nil {
			t.Fatal(err)
		}
		if _, fault := v.Verify([]*x509.Certificate{middle.Issue("leaf").Certificate}, time.Now()); (fault == nil) != want {
			t.Errorf("got the fault %v from:\n%s", fault, trusted)
		}
	}
}

func FuzzFiles(f *testing.F) {
	f.Add([]byte(root.Bundle() + root.CRL() + "-----BEGIN ECHCONFIG-----\nAAT+DQAA\n-----END ECHCONFIG-----\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if chain, err := ParseChain(text); (err == nil) == (len(chain) == 0) {
			t.Errorf("got %d certificates and %v", len(chain), err)
		}
		_, _ = ParseKey(text, nil)
		_, _ = ParseRevocationLists(text)
		_, _ = ParseECH(text, true)
		_ = NewAuthorities(x509.ExtKeyUsageClientAuth).Add(text)
	})
}

func TestNamesThatACertificateIsFor(t *testing.T) {
	for _, c := range []struct {
		pattern, host string
		want          bool
	}{
		{"A.test", "a.TEST", true}, {"*.a.test", "b.a.test", true}, {"w*.a.test", "www.a.test", true},
		{"*.a.test", "a.test", false}, {"*.a.test", "c.b.a.test", false}, {"*.test", "a.test", false},
		{"w*w.a.test", "www.a.test", false}, {"x*.a.test", "xn--a.a.test", false}, {"k.test", "\u212a.test", false},
	} {
		for _, option := range []certs.Option{certs.Names(c.pattern), certs.Names()} {
			if got := Matches(root.Issue(c.pattern, option).Certificate, c.host); got != c.want {
				t.Errorf("%q for %q: got %v", c.pattern, c.host, got)
			}
		}
	}
}

func FuzzOCSPResponse(f *testing.F) {
	leaf := root.Issue("leaf")
	answer := ocsp.Response{SerialNumber: leaf.SerialNumber, ThisUpdate: time.Now(), Status: ocsp.Revoked}
	revoked, err := ocsp.CreateResponse(root.Certificate, root.Certificate, answer, root.Key)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(revoked)
	f.Fuzz(func(t *testing.T, raw []byte) {
		q := Question{Certificate: leaf.Certificate, Issuer: root.Certificate}
		if status, err := q.read(raw, time.Now()); err == nil && status.Fault != faultRevoked {
			t.Error("a status that the issuer never signed was believed")
		}
		q.Unverified = true
		_, _ = q.read(raw, time.Now())
	})
}

func FuzzChain(f *testing.F) {
	middle := root.Issue("middle", certs.Authority, func(c *certs.Cert) {
		c.PermittedDNSDomains = []string{"a.test"}
		c.ExcludedEmailAddresses = []string{"b.test"}
	})
	leaf := middle.Issue("x.a.test")
	v := Verifier{Authorities: NewAuthorities(x509.ExtKeyUsageClientAuth), Depth: 1, Level: 2}
	if err := v.Authorities.Add([]byte(root.PEM())); err != nil {
		f.Fatal(err)
	}
	f.Add(slices.Concat(leaf.Raw, middle.Raw))
	f.Fuzz(func(t *testing.T, der []byte) {
		presented, _ := x509.ParseCertificates(der)
		if len(presented) == 0 {
			return
		}
		_, fault := v.Verify(presented, time.Now())
		isIssued := slices.ContainsFunc([]*certs.Cert{leaf, middle, root}, func(c *certs.Cert) bool {
			return bytes.Equal(c.RawTBSCertificate, presented[0].RawTBSCertificate)
		})
		if fault == nil && !isIssued {
			t.Error("a certificate that nobody issued was accepted")
		}
	})
}
