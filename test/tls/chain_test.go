package tls_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"net/url"
	"strings"
	"testing"

	"warmline/test/certs"
	"warmline/test/scenario"
)

type (
	cert    = certs.Cert
	options = []certs.Option
)

// der encodes one short element.
func der(tag byte, content string) string { return string([]byte{tag, byte(len(content))}) + content }

// subjectsBelow limits an authority to the subjects that begin with a name.
func subjectsBelow(t *testing.T, critical bool, name pkix.Name) certs.Option {
	encoded, err := asn1.Marshal(name.ToRDNSequence())
	scenario.Must(t, err)
	return certs.Extension([]int{2, 5, 29, 30}, critical, der(0x30, der(0xa0, der(0x30, der(0xa4, string(encoded))))))
}

// The words are OpenSSL's, and the same test holds nginx to them.
func TestChainsAreJudgedAsOpenSSLDoes(t *testing.T) {
	t.Parallel()
	const (
		good     = "SUCCESS"
		outside  = "FAILED:permitted subtree violation"
		excluded = "FAILED:excluded subtree violation"
		purpose  = "FAILED:unsuitable certificate purpose"
	)
	named := func(organization, name string, email ...string) certs.Option {
		subject := pkix.Name{Organization: []string{organization}, CommonName: name}
		for _, address := range email {
			subject.ExtraNames = append(subject.ExtraNames, pkix.AttributeTypeAndValue{
				Type: []int{1, 2, 840, 113549, 1, 9, 1}, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte(address)}})
		}
		return certs.Subject(subject)
	}
	email := func(address string) certs.Option { return func(c *cert) { c.EmailAddresses = []string{address} } }
	uri := func(host string) certs.Option {
		return func(c *cert) { c.URIs = []*url.URL{{Scheme: "spiffe", Host: host}} }
	}
	ip := func(last byte) certs.Option { return func(c *cert) { c.IPAddresses = []net.IP{{192, 0, 2, last}} } }
	extended := func(u x509.ExtKeyUsage) certs.Option { return func(c *cert) { c.ExtKeyUsage = []x509.ExtKeyUsage{u} } }
	usage := func(u x509.KeyUsage) certs.Option { return func(c *cert) { c.KeyUsage = u } }
	signed := func(a x509.SignatureAlgorithm) certs.Option { return func(c *cert) { c.SignatureAlgorithm = a } }
	netscape := func(bits string) certs.Option {
		return certs.Extension([]int{2, 16, 840, 1, 113730, 1, 1}, true, der(3, bits))
	}
	hosts := func(c *cert) {
		c.PermittedDNSDomains = []string{"corp.test"}
		c.ExcludedDNSDomains = []string{"vault.corp.test"}
	}
	mailboxes := func(c *cert) { c.PermittedEmailAddresses = []string{"corp.test"} }
	uris := func(c *cert) { c.PermittedURIDomains = []string{"corp.test"} }
	network := func(c *cert) {
		c.PermittedIPRanges = []*net.IPNet{{IP: net.IP{192, 0, 2, 0}, Mask: net.CIDRMask(25, 32)}}
	}
	corp := pkix.Name{Organization: []string{"Corp Inc"}}

	p := start(t, verifying+`ssl_verify_client optional_no_ca; ssl_verify_depth 2;
		server { listen {{listen}} ssl; }
		server { listen {{listen "zero"}} ssl; ssl_ciphers HIGH:@SECLEVEL=0; }`, nil)
	judged := func(addr string, c *cert) string {
		client := hello{cert: c}.dial(t, addr)
		defer client.Close()
		return client.Get("/ok").Header.Get("X-Verify")
	}
	for name, c := range map[string]struct {
		issuer, leaf options
		want         string
	}{
		"host inside":            {options{hosts}, options{certs.Names("pc.CORP.test")}, good},
		"host outside":           {options{hosts}, options{certs.Names("pc.corp.test", "xcorp.test")}, outside},
		"host excluded":          {options{hosts}, options{certs.Names("a.vault.corp.test")}, excluded},
		"Common Name inside":     {options{hosts}, options{named("O", "pc.corp.test")}, good},
		"Common Name outside":    {options{hosts}, options{named("O", "pc.other.test")}, outside},
		"Common Name, no host":   {options{hosts}, options{named("O", "Dr. Ann")}, good},
		"Common Name, unused":    {options{hosts}, options{named("O", "other.test"), certs.Names("corp.test")}, good},
		"subject's mail inside":  {options{mailboxes}, options{named("O", "Ann", "ann@corp.test")}, good},
		"subject's mail outside": {options{mailboxes}, options{named("O", "Ann", "ann@other.test")}, outside},
		"mail of a subdomain":    {options{mailboxes}, options{email("ann@sub.corp.test")}, outside},
		"URI inside":             {options{uris}, options{uri("corp.test")}, good},
		"URI of a subdomain":     {options{uris}, options{uri("sub.corp.test")}, outside},
		"address inside":         {options{network}, options{ip(127)}, good},
		"address outside":        {options{network}, options{ip(128)}, outside},
		"subject inside":         {options{subjectsBelow(t, true, corp)}, options{named(" corp  INC", "Ann")}, good},
		"subject outside":        {options{subjectsBelow(t, false, corp)}, options{named("Corp Inc 2", "Ann")}, outside},

		"for clients":         {nil, options{extended(x509.ExtKeyUsageClientAuth), netscape("\x07\x80")}, good},
		"for anything":        {nil, options{extended(x509.ExtKeyUsageAny)}, purpose},
		"for encryption":      {nil, options{usage(x509.KeyUsageKeyEncipherment)}, purpose},
		"Netscape server":     {nil, options{netscape("\x06\x40")}, purpose},
		"issuer for servers":  {options{extended(x509.ExtKeyUsageServerAuth)}, nil, purpose},
		"issuer no authority": {options{func(c *cert) { c.IsCA = false }}, nil, purpose},
		"issuer may not sign": {options{usage(x509.KeyUsageCRLSign)}, nil, "FAILED:key usage does not include certificate signing"},
		"issuer expired":      {options{certs.Expired}, nil, "FAILED:certificate has expired"},
		"unknown extension":   {nil, options{certs.Extension([]int{1, 2, 3}, true, der(5, ""))}, "FAILED:unhandled critical extension"},

		"RSA-PSS":            {options{certs.RSA}, options{signed(x509.SHA384WithRSAPSS)}, good},
		"SHA-1":              {nil, options{signed(x509.ECDSAWithSHA1)}, "FAILED:CA signature digest algorithm too weak"},
		"short key":          {nil, options{certs.ShortRSA}, "FAILED:EE certificate key too weak"},
		"issuer's short key": {options{certs.ShortRSA}, nil, "FAILED:CA certificate key too weak"},
	} {
		leaf := root.Issue("middle", append(options{certs.Authority}, c.issuer...)...).Issue("leaf", c.leaf...)
		if got := judged(p.Addr(), leaf); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if strings.HasSuffix(c.want, "too weak") && judged(p.AddrOf("zero"), leaf) != good {
			t.Errorf("%s: refused at security level 0", name)
		}
	}

	last := root.Issue("last", certs.Authority, func(c *cert) { c.MaxPathLenZero = true })
	stranger := certs.SelfSigned("stranger", certs.Authority)
	for want, leaf := range map[string]*cert{
		"FAILED:path length constraint exceeded": last.Issue("more", certs.Authority).Issue("leaf"),
		outside:                                  root.Issue("upper", certs.Authority, hosts).Issue("lower", certs.Subject(corp), certs.Authority).Issue("other.test"),
		"FAILED:unable to verify the first certificate": stranger.Issue("leaf"),
		"FAILED:unable to get local issuer certificate": stranger.Issue("middle", certs.Authority).Issue("leaf"),
		"FAILED:certificate has expired":                certs.SelfSigned("self", certs.Expired),
	} {
		if got := judged(p.Addr(), leaf); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	scenario.Differs(t, "nginx logs an alert after a bad signature")
	forger := certs.SelfSigned("root", certs.Authority, func(c *cert) { c.SubjectKeyId = root.SubjectKeyId })
	hello{cert: forger.Issue("leaf")}.dial(t, p.Addr()).Get("/ok").WantStatus(400).WantHeader("X-Verify", "FAILED:certificate signature failure")
}
