// Package openssl speaks OpenSSL's notation, which nginx's configuration and
// variables use: cipher lists, names of curves and protocols, and
// distinguished names. It maps them to what crypto/tls has.
package openssl

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
)

// A Cipher is a cipher suite of TLS 1.2 or below.
type Cipher struct {
	ID   uint16
	Name string
	// ECDHE tells forward secrecy; ECDSA, that the certificate is not RSA.
	ECDHE, ECDSA bool
	// NeedsTLS12 tells that older versions lack it.
	NeedsTLS12 bool

	bits  int
	words []string
}

// ciphers are those that both crypto/tls and a stock OpenSSL 3 have, in the order of OpenSSL's "ALL".
var ciphers = describe([]Cipher{
	{ID: tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, Name: "ECDHE-ECDSA-AES256-GCM-SHA384"},
	{ID: tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, Name: "ECDHE-RSA-AES256-GCM-SHA384"},
	{ID: tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, Name: "ECDHE-ECDSA-CHACHA20-POLY1305"},
	{ID: tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, Name: "ECDHE-RSA-CHACHA20-POLY1305"},
	{ID: tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, Name: "ECDHE-ECDSA-AES128-GCM-SHA256"},
	{ID: tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, Name: "ECDHE-RSA-AES128-GCM-SHA256"},
	{ID: tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256, Name: "ECDHE-ECDSA-AES128-SHA256"},
	{ID: tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256, Name: "ECDHE-RSA-AES128-SHA256"},
	{ID: tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA, Name: "ECDHE-ECDSA-AES256-SHA"},
	{ID: tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA, Name: "ECDHE-RSA-AES256-SHA"},
	{ID: tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, Name: "ECDHE-ECDSA-AES128-SHA"},
	{ID: tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA, Name: "ECDHE-RSA-AES128-SHA"},
	{ID: tls.TLS_RSA_WITH_AES_256_GCM_SHA384, Name: "AES256-GCM-SHA384"},
	{ID: tls.TLS_RSA_WITH_AES_128_GCM_SHA256, Name: "AES128-GCM-SHA256"},
	{ID: tls.TLS_RSA_WITH_AES_128_CBC_SHA256, Name: "AES128-SHA256"},
	{ID: tls.TLS_RSA_WITH_AES_256_CBC_SHA, Name: "AES256-SHA"},
	{ID: tls.TLS_RSA_WITH_AES_128_CBC_SHA, Name: "AES128-SHA"},
})

// describe derives from each name the words that select the cipher.
func describe(list []Cipher) []Cipher {
	for i := range list {
		c := &list[i]
		has := func(part string) bool { return strings.Contains(c.Name, part) }
		c.ECDHE = has("ECDHE")
		c.ECDSA = has("ECDSA")
		c.NeedsTLS12 = !strings.HasSuffix(c.Name, "SHA")
		c.bits = 256
		if has("AES128") {
			c.bits = 128
		}
		c.words = []string{c.Name, tls.CipherSuiteName(c.ID), "ALL", "HIGH", "FIPS"}
		for words, applies := range map[string]bool{
			"kECDHE kEECDH ECDHE EECDH ECDH": c.ECDHE, "kRSA RSA": !c.ECDHE,
			"aECDSA ECDSA": c.ECDSA, "aRSA": !c.ECDSA,
			"AES": has("AES"), "AES128": has("AES128"), "AES256": has("AES256"), "AESGCM": has("GCM"),
			"CHACHA20": has("CHACHA20"), "CBC": has("AES") && !has("GCM"),
			"SHA SHA1": !c.NeedsTLS12, "SHA256": has("SHA256") && !has("GCM"),
			"TLSv1.2": c.NeedsTLS12, "TLSv1 TLSv1.0": !c.NeedsTLS12 && c.ECDHE, "SSLv3": !c.NeedsTLS12 && !c.ECDHE,
		} {
			if applies {
				c.words = append(c.words, strings.Fields(words)...)
			}
		}
		if has("CHACHA20") {
			c.words = slices.DeleteFunc(c.words, func(word string) bool { return word == "FIPS" })
		}
	}
	return list
}

// A CipherList is what a cipher string leaves, best first.
type CipherList struct {
	Ciphers []*Cipher
	// Level is the @SECLEVEL that was written, or 2 as in OpenSSL.
	Level int
	// WantsDHE tells that the string asks by name for finite-field Diffie-Hellman, which crypto/tls lacks.
	WantsDHE bool
}

// IDs returns the list for [tls.Config].
func (l *CipherList) IDs() []uint16 {
	ids := make([]uint16, len(l.Ciphers))
	for i, c := range l.Ciphers {
		ids[i] = c.ID
	}
	return ids
}

// Has tells whether a suite is in the list.
func (l *CipherList) Has(id uint16) bool {
	return slices.ContainsFunc(l.Ciphers, func(c *Cipher) bool { return c.ID == id })
}

// ParseCiphers applies a cipher string. As in OpenSSL, a word that is unknown selects nothing.
func ParseCiphers(text string) (*CipherList, error) {
	list := &CipherList{Level: 2}
	order := make([]*Cipher, len(ciphers))
	for i := range ciphers {
		order[i] = &ciphers[i]
	}
	active := map[*Cipher]bool{}
	if rest, ok := strings.CutPrefix(text, "DEFAULT"); ok {
		text = "ALL:" + rest
	}
	for rule := range strings.FieldsFuncSeq(strings.ReplaceAll(text, "@", ":@"), func(c rune) bool { return strings.ContainsRune(":, ;", c) }) {
		selects := func(c *Cipher) bool { return c.matches(strings.TrimLeft(rule, "!-+")) }
		switch rule[0] {
		case '@':
			level := slices.Index([]string{"@SECLEVEL=0", "@SECLEVEL=1", "@SECLEVEL=2"}, rule)
			if level >= 0 {
				list.Level = level
				continue
			}
			if rule != "@STRENGTH" {
				return nil, fmt.Errorf(`"%s" is not supported`, rule)
			}
			moved, rest := partition(order, func(c *Cipher) bool { return active[c] })
			slices.SortStableFunc(moved, func(a, b *Cipher) int { return cmp.Compare(b.bits, a.bits) })
			order = slices.Concat(rest, moved)
		case '!':
			order = slices.DeleteFunc(order, selects)
		case '+':
			moved, rest := partition(order, func(c *Cipher) bool { return active[c] && selects(c) })
			order = slices.Concat(rest, moved)
		case '-':
			moved, rest := partition(order, func(c *Cipher) bool { return active[c] && selects(c) })
			order = slices.Concat(moved, rest)
			setAll(active, moved, false)
		default:
			moved, rest := partition(order, func(c *Cipher) bool { return !active[c] && selects(c) })
			order = slices.Concat(rest, moved)
			setAll(active, moved, true)
			list.WantsDHE = list.WantsDHE || namesDHE(rule)
		}
	}
	list.Ciphers = slices.DeleteFunc(order, func(c *Cipher) bool { return !active[c] })
	return list, nil
}

func (c *Cipher) matches(selector string) bool {
	if strings.Contains(selector, "HIGH") && strings.Contains(selector, "FIPS") {
		return false // OpenSSL takes them for two strengths
	}
	for word := range strings.SplitSeq(selector, "+") {
		if !slices.Contains(c.words, word) {
			return false
		}
	}
	return true
}

func namesDHE(rule string) bool {
	rule = strings.TrimPrefix(rule, "k")
	return strings.HasPrefix(rule, "DH") || strings.HasPrefix(rule, "EDH")
}

func partition(order []*Cipher, selects func(*Cipher) bool) (selected, rest []*Cipher) {
	for _, c := range order {
		if selects(c) {
			selected = append(selected, c)
		} else {
			rest = append(rest, c)
		}
	}
	return selected, rest
}

func setAll(active map[*Cipher]bool, list []*Cipher, on bool) {
	for _, c := range list {
		active[c] = on
	}
}

// CipherName returns OpenSSL's name for a suite, or its number in hexadecimal.
func CipherName(id uint16) string {
	for i := range ciphers {
		if ciphers[i].ID == id {
			return ciphers[i].Name
		}
	}
	if id >= tls.TLS_AES_128_GCM_SHA256 && id <= tls.TLS_CHACHA20_POLY1305_SHA256 {
		return tls.CipherSuiteName(id)
	}
	return cmp.Or(offeredOnly[id], fmt.Sprintf("0x%04x", id))
}

// offeredOnly names what clients commonly offer and crypto/tls lacks.
var offeredOnly = map[uint16]string{
	0x0033: "DHE-RSA-AES128-SHA", 0x0039: "DHE-RSA-AES256-SHA", 0x003d: "AES256-SHA256",
	0x0067: "DHE-RSA-AES128-SHA256", 0x006b: "DHE-RSA-AES256-SHA256",
	0x009e: "DHE-RSA-AES128-GCM-SHA256", 0x009f: "DHE-RSA-AES256-GCM-SHA384", 0xccaa: "DHE-RSA-CHACHA20-POLY1305",
	0xc024: "ECDHE-ECDSA-AES256-SHA384", 0xc028: "ECDHE-RSA-AES256-SHA384",
	0x00ff: "TLS_EMPTY_RENEGOTIATION_INFO_SCSV", 0x5600: "TLS_FALLBACK_SCSV",
}
