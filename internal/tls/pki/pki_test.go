package pki

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"testing"
	"time"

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
