package acme

import (
	"errors"
	"net/netip"
	"strings"

	"golang.org/x/net/idna"
)

var hostNames = idna.New(idna.MapForLookup(), idna.VerifyDNSLength(true), idna.CheckHyphens(false), idna.BidiRule())

// ParseName returns a host name or an address in the form that a certificate has it.
func ParseName(text string) (string, error) {
	if ip, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil && ip.Zone() == "" {
		return ip.Unmap().String(), nil
	}
	if strings.Contains(text, "*") {
		return "", errors.New("a wildcard needs the DNS challenge, which is not supported")
	}
	name, err := hostNames.ToASCII(strings.TrimSuffix(text, "."))
	if err != nil || strings.HasSuffix(name, ".") {
		return "", errors.New("it is neither a host name nor an address")
	}
	return name, nil
}
