// Package clienthello reads the first message of a TLS client, for ssl_preread.
// Unlike crypto/tls it takes every version, judges nothing, and does not allocate.
package clienthello

import (
	"encoding/binary"
	"errors"

	"golang.org/x/crypto/cryptobyte"
)

// The ways in which parsing fails.
var (
	ErrIncomplete = errors.New("incomplete ClientHello")
	ErrNotHello   = errors.New("not a ClientHello")
)

// A Hello is what a client has asked for. Its slices point into the arguments of [Parse].
type Hello struct {
	// Version is the highest that the client offers, as it is written on the wire.
	Version    uint16
	ServerName []byte
	// protocols is ALPN's list, still encoded.
	protocols cryptobyte.String
}

const (
	recordHeader    = 5
	handshakeRecord = 22
	helloMessage    = 1
	versionTLS13    = 0x0304
)

// Parse reads the hello at the start of data. One that spans several records
// is put together in scratch, which should have room for as much as data.
func Parse(data, scratch []byte) (Hello, error) {
	message := scratch[:0]
	if len(data) >= recordHeader && isVersion2(data) {
		return Hello{Version: binary.BigEndian.Uint16(data[3:])}, nil
	}
	for len(data) >= recordHeader {
		if data[0] != handshakeRecord || data[1] != 3 {
			return Hello{}, ErrNotHello
		}
		end := recordHeader + int(binary.BigEndian.Uint16(data[3:]))
		if end > len(data) {
			break
		}
		message = append(message, data[recordHeader:end]...)
		data = data[end:]
		if len(message) > 0 && message[0] != helloMessage {
			return Hello{}, ErrNotHello
		}
		var body cryptobyte.String
		if whole := cryptobyte.String(message); whole.Skip(1) && whole.ReadUint24LengthPrefixed(&body) {
			return parseBody(body)
		}
	}
	return Hello{}, ErrIncomplete
}

// isVersion2 tells SSL 2's form of the hello, which old clients also use to offer later versions.
func isVersion2(data []byte) bool {
	return data[0]&0x80 != 0 && data[2] == helloMessage && (data[3] == 0 || data[3] == 3)
}

func parseBody(body cryptobyte.String) (h Hello, err error) {
	const random = 32
	var skipped, extensions cryptobyte.String
	valid := body.ReadUint16(&h.Version) && body.Skip(random) &&
		body.ReadUint8LengthPrefixed(&skipped) && // the session ID
		body.ReadUint16LengthPrefixed(&skipped) && // the ciphers
		body.ReadUint8LengthPrefixed(&skipped) && // the compression methods
		(body.Empty() || body.ReadUint16LengthPrefixed(&extensions))
	for valid && !extensions.Empty() {
		var kind uint16
		var content cryptobyte.String
		extensions.ReadUint16(&kind)
		if !extensions.ReadUint16LengthPrefixed(&content) {
			content = extensions // like nginx, take what there is of one that is cut short
			extensions = nil
		}
		valid = h.takeExtension(kind, content)
	}
	if !valid {
		return Hello{}, ErrNotHello
	}
	return h, nil
}

// takeExtension keeps the first of each kind, and tells whether it is well formed.
func (h *Hello) takeExtension(kind uint16, content cryptobyte.String) bool {
	const serverName, alpn, supportedVersions = 0, 16, 43
	var list, item cryptobyte.String
	switch {
	case kind == serverName && h.ServerName == nil:
		var nameType uint8
		valid := content.ReadUint16LengthPrefixed(&list) && list.ReadUint8(&nameType) && list.ReadUint16LengthPrefixed(&item)
		h.ServerName = item
		return valid && nameType == 0
	case kind == alpn && h.protocols == nil:
		valid := content.ReadUint16LengthPrefixed(&list)
		h.protocols = list
		for valid && !list.Empty() {
			valid = list.ReadUint8LengthPrefixed(&item) && !item.Empty()
		}
		return valid
	case kind == supportedVersions: // only clients that know TLS 1.3 send it
		h.Version = versionTLS13
	}
	return true
}

// AppendProtocols appends the names that the client offers by ALPN, with commas between them.
func (h Hello) AppendProtocols(dst []byte) []byte {
	var name cryptobyte.String
	for list := h.protocols; list.ReadUint8LengthPrefixed(&name); {
		dst = append(dst, name...)
		if !list.Empty() {
			dst = append(dst, ',')
		}
	}
	return dst
}

// VersionName returns OpenSSL's name for the version, or "".
func (h Hello) VersionName() string { return versionNames[h.Version] }

var versionNames = map[uint16]string{
	0x0002: "SSLv2", 0x0300: "SSLv3", 0x0301: "TLSv1", 0x0302: "TLSv1.1", 0x0303: "TLSv1.2", versionTLS13: "TLSv1.3",
}
