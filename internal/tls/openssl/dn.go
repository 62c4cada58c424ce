package openssl

import (
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.4": "SN", "2.5.4.5": "serialNumber", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST",
	"2.5.4.9": "street", "2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "title", "2.5.4.13": "description",
	"2.5.4.15": "businessCategory", "2.5.4.16": "postalAddress", "2.5.4.17": "postalCode", "2.5.4.18": "postOfficeBox",
	"2.5.4.20": "telephoneNumber", "2.5.4.41": "name", "2.5.4.42": "GN", "2.5.4.43": "initials",
	"2.5.4.44": "generationQualifier", "2.5.4.45": "x500UniqueIdentifier", "2.5.4.46": "dnQualifier",
	"2.5.4.65": "pseudonym", "2.5.4.72": "role", "2.5.4.97": "organizationIdentifier",
	"1.2.840.113549.1.9.1": "emailAddress", "1.2.840.113549.1.9.2": "unstructuredName",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
	"1.3.6.1.4.1.311.60.2.1.1": "jurisdictionL", "1.3.6.1.4.1.311.60.2.1.2": "jurisdictionST",
	"1.3.6.1.4.1.311.60.2.1.3": "jurisdictionC",
}

// An Attribute is one part of a distinguished name.
type Attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// AttributeSET is a SET to encoding/asn1 because of its name.
type AttributeSET []Attribute

// ParseName reads an encoded distinguished name.
func ParseName(der []byte) (name []AttributeSET, ok bool) {
	_, err := asn1.Unmarshal(der, &name)
	return name, err == nil
}

// RFC2253 formats an encoded name as $ssl_client_s_dn does. Backends compare
// that text, so every escape is OpenSSL's.
func RFC2253(der []byte) string {
	var text []byte
	sets, _ := ParseName(der) // crypto/x509 has parsed it before
	for _, set := range slices.Backward(sets) {
		separator := byte(',')
		for _, a := range slices.Backward(set) {
			if len(text) > 0 {
				text = append(text, separator)
			}
			separator = '+'
			if name, known := attributeNames[a.Type.String()]; known {
				text = appendEscaped(append(text, name+"="...), a.Text())
			} else {
				text = fmt.Appendf(text, "%s=#%X", a.Type, a.Value.FullBytes)
			}
		}
	}
	return string(text)
}

// Text returns the value in UTF-8.
func (a Attribute) Text() string {
	var text []byte
	switch raw := a.Value.Bytes; a.Value.Tag {
	case asn1.TagUTF8String:
		text = raw
	case asn1.TagBMPString:
		for ; len(raw) >= 2; raw = raw[2:] {
			text = utf8.AppendRune(text, rune(raw[0])<<8|rune(raw[1]))
		}
	default:
		for _, b := range raw {
			text = utf8.AppendRune(text, rune(b))
		}
	}
	return string(text)
}

func appendEscaped(dst []byte, value string) []byte {
	for i := range len(value) {
		switch b := value[i]; {
		case b < ' ' || b > '~':
			dst = fmt.Appendf(dst, `\%02X`, b)
		case strings.IndexByte(`,+"\<>;`, b) >= 0, i == 0 && (b == '#' || b == ' '), i == len(value)-1 && b == ' ':
			dst = append(dst, '\\', b)
		default:
			dst = append(dst, b)
		}
	}
	return dst
}

// OneLine formats an encoded name as $ssl_client_s_dn_legacy does.
func OneLine(der []byte) string {
	var text []byte
	sets, _ := ParseName(der) // crypto/x509 has parsed it before
	for _, set := range sets {
		separator := '/'
		for _, a := range set {
			name, known := attributeNames[a.Type.String()]
			if !known {
				name = a.Type.String()
			}
			text = fmt.Appendf(text, "%c%s=", separator, name)
			separator = '+'
			for _, b := range a.Value.Bytes {
				switch {
				case b < ' ' || b > '~':
					text = fmt.Appendf(text, `\x%02X`, b)
				case b == '/' || b == '+':
					text = append(text, '\\', b)
				default:
					text = append(text, b)
				}
			}
		}
	}
	return string(text)
}
