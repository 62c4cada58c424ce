package proxyproto

import (
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"strconv"
)

// TLS describes a client's TLS connection, for a binary header. Empty texts are left out.
type TLS struct {
	ServerName, Protocol, Version, Cipher string
	// SignatureAlgorithm and KeyAlgorithm are of the certificate that the client was shown.
	SignatureAlgorithm, KeyAlgorithm string
	// HasCertificate tells that the client has shown one, now or in the session that it has Resumed.
	HasCertificate, Resumed bool
	CommonName              string
	// Verify is 0 if the client's certificate was good.
	Verify uint32
}

// ends returns the two addresses in one family, since a header cannot mix them. ok is false if one is not an IP address.
func (h *Header) ends() (source, destination netip.Addr, ok bool) {
	source = h.Source.Addr()
	destination = h.Destination.Addr()
	if !source.IsValid() || !destination.IsValid() {
		return source, destination, false
	}
	if source.Is4() != destination.Is4() {
		return netip.AddrFrom16(source.As16()), netip.AddrFrom16(destination.As16()), true
	}
	return source, destination, true
}

// AppendText appends the header in version 1.
func (h *Header) AppendText(dst []byte) []byte {
	source, destination, known := h.ends()
	switch {
	case !known:
		return append(dst, textPrefix+"UNKNOWN\r\n"...)
	case source.Is4():
		dst = append(dst, textPrefix+"TCP4 "...)
	default:
		dst = append(dst, textPrefix+"TCP6 "...)
	}
	dst = append(source.AppendTo(dst), ' ')
	dst = append(destination.AppendTo(dst), ' ')
	dst = append(strconv.AppendUint(dst, uint64(h.Source.Port()), 10), ' ')
	return append(strconv.AppendUint(dst, uint64(h.Destination.Port()), 10), "\r\n"...)
}

// A Transport is what a binary header says that the client used.
type Transport byte

// The transports.
const (
	Stream   Transport = 1
	Datagram Transport = 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// AppendBinary appends the header in version 2, with a checksum. secured may be nil. The header's own TLVs are not written.
func (h *Header) AppendBinary(dst []byte, transport Transport, secured *TLS) []byte {
	const checksum = 0x03
	start := len(dst)
	dst = h.appendAddresses(append(dst, signature...), transport)
	if secured != nil {
		dst = secured.appendTLVs(dst)
	}
	dst = appendTLV(dst, checksum, "\x00\x00\x00\x00")
	header := dst[start:]
	binary.BigEndian.PutUint16(header[fixedSize-2:], uint16(len(header)-fixedSize))
	binary.BigEndian.PutUint32(header[len(header)-4:], crc32.Checksum(header, castagnoli))
	return dst
}

// appendAddresses leaves the header's length 0.
func (h *Header) appendAddresses(dst []byte, transport Transport) []byte {
	const localCommand, proxyCommand, inet, inet6 = 0x20, 0x21, 0x10, 0x20
	source, destination, known := h.ends()
	if !known {
		return append(dst, localCommand, 0, 0, 0)
	}
	family := byte(inet6)
	if source.Unmap().Is4() && destination.Unmap().Is4() {
		family = inet
		source = source.Unmap()
		destination = destination.Unmap()
	}
	dst = append(dst, proxyCommand, family|byte(transport), 0, 0)
	dst, _ = source.AppendBinary(dst) // it never fails
	dst, _ = destination.AppendBinary(dst)
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(dst, h.Source.Port()), h.Destination.Port())
}

func (t *TLS) appendTLVs(dst []byte) []byte {
	const (
		alpn, authority, ssl                                   = 0x01, 0x02, 0x20
		version, commonName, cipher, signatureAlg, keyAlg      = 0x21, 0x22, 0x23, 0x24, 0x25
		usedTLS, certificateNow, certificateInSession     byte = 1, 2, 4
	)
	dst = appendTLV(dst, authority, t.ServerName)
	dst = appendTLV(dst, alpn, t.Protocol)
	flags := usedTLS
	if t.HasCertificate {
		flags |= certificateInSession
	}
	if t.HasCertificate && !t.Resumed {
		flags |= certificateNow
	}
	dst = append(dst, ssl, 0, 0)
	start := len(dst)
	dst = binary.BigEndian.AppendUint32(append(dst, flags), t.Verify)
	dst = appendTLV(dst, version, t.Version)
	dst = appendTLV(dst, commonName, t.CommonName)
	dst = appendTLV(dst, cipher, t.Cipher)
	dst = appendTLV(dst, signatureAlg, t.SignatureAlgorithm)
	dst = appendTLV(dst, keyAlg, t.KeyAlgorithm)
	binary.BigEndian.PutUint16(dst[start-2:], uint16(len(dst)-start))
	return dst
}

// appendTLV leaves out a value that no honest client sends, so that the header stays within [MaxSize].
// A part of it could pass for another name.
func appendTLV(dst []byte, kind byte, value string) []byte {
	const longest = 1024
	if value == "" || len(value) > longest {
		return dst
	}
	return append(binary.BigEndian.AppendUint16(append(dst, kind), uint16(len(value))), value...)
}
