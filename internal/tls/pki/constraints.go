package pki

import (
	"cmp"
	"crypto/x509"
	"encoding/asn1"
	"slices"
	"strings"
)

// The kinds of a GeneralName (RFC 5280, 4.2.1.6).
const (
	otherName     = 0
	emailName     = 1
	dnsName       = 2
	directoryName = 4
	uriName       = 6
	addressName   = 7
)

// A generalName is a name that a certificate claims, or the base of a subtree.
type generalName struct {
	kind int
	// form is the OID of an otherName.
	form string
	// value is canonical for a directoryName.
	value string
}

func parseGeneralName(raw asn1.RawValue) generalName {
	const unicodeMailbox = "1.3.6.1.5.5.7.8.9"
	n := generalName{kind: raw.Tag, value: string(raw.Bytes)}
	switch n.kind {
	case directoryName:
		n.value = string(canonical(raw.Bytes))
	case otherName:
		// What cannot be read stays empty, and matches no constraint.
		var form asn1.ObjectIdentifier
		var mailbox string
		rest, _ := asn1.Unmarshal(raw.Bytes, &form)
		n.form = form.String()
		if n.form == unicodeMailbox {
			_, _ = asn1.UnmarshalWithParams(rest, &mailbox, "explicit,tag:0")
			return generalName{kind: emailName, value: mailbox}
		}
	}
	return n
}

// claimedNames lists what constraints apply to (RFC 5280, 4.2.1.10).
func claimedNames(cert *x509.Certificate, isPeer bool) (names []generalName, ok bool) {
	if subject := canonical(cert.RawSubject); subject != "" {
		names = append(names, generalName{kind: directoryName, value: string(subject)})
	}
	for _, address := range subjectValues(cert, emailID) {
		names = append(names, generalName{kind: emailName, value: address})
	}
	if e := extension(cert, altNamesID); e != nil {
		var list []asn1.RawValue
		if _, err := asn1.Unmarshal(e.Value, &list); err != nil {
			return nil, false
		}
		for _, raw := range list {
			names = append(names, parseGeneralName(raw))
		}
	}
	if isPeer && len(cert.DNSNames) == 0 {
		for _, text := range subjectValues(cert, commonNameID) {
			if looksLikeHost(text) {
				names = append(names, generalName{kind: dnsName, value: text})
			}
		}
	}
	return names, true
}

// looksLikeHost tells a Common Name of two labels or more. One with a NUL counts, so that it cannot hide a host.
func looksLikeHost(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-_*"
	labels := strings.Split(lowerASCII(text), ".")
	isOdd := func(label string) bool {
		return label == "" || label[0] == '-' || label[len(label)-1] == '-' || strings.Trim(label, allowed) != ""
	}
	return len(labels) > 1 && !slices.ContainsFunc(labels, isOdd) || strings.Contains(text, "\x00")
}

type subtree struct {
	Base    asn1.RawValue
	Minimum int           `asn1:"optional,tag:0"`
	Maximum asn1.RawValue `asn1:"optional,tag:1"`
}

type constraints struct {
	Permitted []subtree `asn1:"optional,tag:0"`
	Excluded  []subtree `asn1:"optional,tag:1"`
}

// checkConstraints holds each certificate to the name constraints of all above it.
func checkConstraints(chain []*x509.Certificate) *Fault {
	// A peer may make up both the names and the constraints, and the work is their product.
	budget := 1 << 18
	for i, issuer := range chain {
		e := extension(issuer, constraintsID)
		if e == nil {
			continue
		}
		var limits constraints
		if _, err := asn1.Unmarshal(e.Value, &limits); err != nil {
			return faultNameSyntax
		}
		for j, cert := range chain[:i] {
			if j > 0 && selfIssued(cert) {
				continue
			}
			names, ok := claimedNames(cert, j == 0)
			budget -= len(names) * (1 + len(limits.Permitted) + len(limits.Excluded))
			if !ok || budget < 0 {
				return faultUnspecified
			}
			if fault := limits.check(names); fault != nil {
				return fault
			}
		}
	}
	return nil
}

func (c *constraints) check(names []generalName) *Fault {
	permitted, permittedFault := basesOf(c.Permitted)
	excluded, excludedFault := basesOf(c.Excluded)
	if fault := cmp.Or(permittedFault, excludedFault); fault != nil {
		return fault
	}
	for _, n := range names {
		isPermitted, fault := n.withinAny(permitted)
		if fault != nil {
			return fault
		}
		if !isPermitted && slices.ContainsFunc(permitted, n.sameKind) {
			return faultNotPermitted
		}
		isExcluded, fault := n.withinAny(excluded)
		if fault != nil {
			return fault
		}
		if isExcluded {
			return faultExcluded
		}
	}
	return nil
}

func basesOf(subtrees []subtree) (bases []generalName, fault *Fault) {
	for _, s := range subtrees {
		if s.Minimum != 0 || s.Maximum.FullBytes != nil {
			return nil, faultSubtreeBounds
		}
		bases = append(bases, parseGeneralName(s.Base))
	}
	return bases, nil
}

func (n generalName) sameKind(other generalName) bool {
	return n.kind == other.kind && n.form == other.form
}

func (n generalName) withinAny(bases []generalName) (bool, *Fault) {
	for _, base := range bases {
		if !n.sameKind(base) {
			continue
		}
		if inside, fault := n.within(base.value); inside || fault != nil {
			return inside, fault
		}
	}
	return false, nil
}

func (n generalName) within(base string) (bool, *Fault) {
	switch {
	case n.kind == directoryName:
		return strings.HasPrefix(n.value, base), nil
	case n.kind == addressName:
		return addressWithin(n.value, base), nil
	case n.kind != dnsName && n.kind != emailName && n.kind != uriName:
		return false, faultConstraintType
	case strings.Contains(n.value, "\x00"):
		return false, faultNameSyntax
	case n.kind == dnsName:
		return base == "" || hostWithin(n.value, base) || hostWithin(n.value, "."+base), nil
	case n.kind == emailName:
		return mailboxWithin(n.value, base)
	}
	_, rest, hasHost := strings.Cut(n.value, "://")
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	host, _, _ := strings.Cut(authority[strings.LastIndexByte(authority, '@')+1:], ":")
	if !hasHost || host == "" {
		return false, faultNameSyntax
	}
	return hostWithin(host, base), nil
}

// hostWithin takes a base with a leading dot for all hosts below it, and any other for one host.
func hostWithin(host, base string) bool {
	if strings.HasPrefix(base, ".") && len(host) > len(base) {
		host = host[len(host)-len(base):]
	}
	return len(host) == len(base) && lowerASCII(host) == lowerASCII(base)
}

func mailboxWithin(mailbox, base string) (bool, *Fault) {
	at, baseAt := strings.LastIndexByte(mailbox, '@'), strings.LastIndexByte(base, '@')
	if at < 0 {
		return false, faultNameSyntax
	}
	otherUser := baseAt > 0 && base[:baseAt] != mailbox[:at]
	return !otherUser && hostWithin(mailbox[at+1:], base[baseAt+1:]), nil
}

// addressWithin takes a base that is an address followed by its mask.
func addressWithin(address, base string) bool {
	if len(base) != 2*len(address) {
		return false
	}
	for i := range len(address) {
		if (address[i]^base[i])&base[len(address)+i] != 0 {
			return false
		}
	}
	return true
}
