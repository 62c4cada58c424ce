package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"warmline/internal/tls/openssl"
)

// A name is a distinguished name in a form that is the same for all its spellings
// (RFC 5280, 7.1). One name is a prefix of another if that lies below it.
type name string

func canonical(der []byte) name {
	sets, ok := openssl.ParseName(der)
	if !ok {
		return name(fmt.Sprintf("%q", der)) // equal only to itself
	}
	var text strings.Builder
	for _, set := range sets {
		var parts []string
		for _, a := range set {
			words := strings.FieldsFunc(lowerASCII(a.Text()), func(c rune) bool { return c == ' ' || c >= '\t' && c <= '\r' })
			parts = append(parts, fmt.Sprintf("%s=%q", a.Type, strings.Join(words, " ")))
		}
		slices.Sort(parts)
		text.WriteString(strings.Join(parts, "+") + "/")
	}
	return name(text.String())
}

func sameName(a, b []byte) bool { return bytes.Equal(a, b) || canonical(a) == canonical(b) }

// lowerASCII leaves other letters alone, of which some would turn into ASCII.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if c >= 'A' && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}
	return string(lower)
}

var (
	commonNameID = asn1.ObjectIdentifier{2, 5, 4, 3}
	emailID      = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}
)

// subjectValues returns every value of one attribute. A subject may have several Common Names.
func subjectValues(cert *x509.Certificate, id asn1.ObjectIdentifier) (values []string) {
	for _, a := range cert.Subject.Names {
		if text, ok := a.Value.(string); ok && a.Type.Equal(id) {
			values = append(values, text)
		}
	}
	return values
}

// Matches tells whether a server's certificate is for a host. As in nginx, one without DNS names goes by its Common Names.
func Matches(cert *x509.Certificate, host string) bool {
	if _, err := netip.ParseAddr(host); err == nil && cert.VerifyHostname(host) == nil {
		return true
	}
	patterns := cert.DNSNames
	if len(patterns) == 0 {
		patterns = subjectValues(cert, commonNameID)
	}
	host = strings.TrimSuffix(lowerASCII(host), ".")
	return host != "" && slices.ContainsFunc(patterns, func(pattern string) bool {
		return matchesHost(strings.TrimSuffix(lowerASCII(pattern), "."), host)
	})
}

// matchesHost allows a "*" at either end of the first of at least three labels.
func matchesHost(pattern, host string) bool {
	if pattern == host {
		return true
	}
	wild, domain, _ := strings.Cut(pattern, ".")
	label, hostDomain, _ := strings.Cut(host, ".")
	before, after, hasStar := strings.Cut(wild, "*")
	switch {
	case !hasStar || domain != hostDomain || !strings.Contains(domain, ".") || label == "":
		return false
	case wild == "*":
		return true
	case strings.HasPrefix(label, "xn--"): // a part of such a label is not a part of its name
		return false
	}
	return after == "" && strings.HasPrefix(label, before) || before == "" && strings.HasSuffix(label, after)
}
