// Package proxyproto parses the header of HAProxy's PROXY protocol, versions 1
// and 2. Like nginx, and unlike go-proxyproto, it reads past a header for an
// unspecified or unknown family, which load balancers send for health checks.
package proxyproto

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"strings"
)

// MaxSize is the longest header accepted.
const MaxSize = 4096

const (
	textPrefix  = "PROXY "
	longestLine = 107
	signature   = "\r\n\r\n\x00\r\nQUIT\n"
	fixedSize   = len(signature) + 4
)

// The ways in which parsing fails.
var (
	ErrIncomplete = errors.New("incomplete header")
	ErrBroken     = errors.New("broken header")
	ErrTooLarge   = errors.New("header is too large")
)

// A Header tells of the connection that the proxy accepted.
type Header struct {
	// Source and Destination are not valid if the proxy did not name them.
	Source, Destination netip.AddrPort
	TLVs                TLVs
}

// Parse reads the header at the start of data, and returns its size.
func Parse(data []byte) (h Header, size int, err error) {
	begins := func(prefix string) bool {
		n := min(len(prefix), len(data))
		return string(data[:n]) == prefix[:n]
	}
	switch {
	case begins(textPrefix + "TCP4 "), begins(textPrefix + "TCP6 "), begins(textPrefix + "UNKNOWN"):
		return parseText(data)
	case begins(signature):
		return parseBinary(data)
	}
	return h, 0, ErrBroken
}

func parseText(data []byte) (h Header, size int, err error) {
	line, _, complete := bytes.Cut(data[:min(len(data), longestLine)], []byte("\r\n"))
	if !complete && len(data) < longestLine {
		return h, 0, ErrIncomplete
	} else if !complete {
		return h, 0, ErrTooLarge
	}
	switch words := strings.Split(string(line), " "); {
	case words[1] == "UNKNOWN":
	case len(words) != 6 || words[1] != "TCP4" && words[1] != "TCP6":
		return h, 0, ErrBroken
	default:
		h.Source = parseEndpoint(words[2], words[4])
		h.Destination = parseEndpoint(words[3], words[5])
		if !h.Source.IsValid() || !h.Destination.IsValid() {
			return Header{}, 0, ErrBroken
		}
	}
	return h, len(line) + 2, nil
}

func parseEndpoint(address, port string) netip.AddrPort {
	ip, ipErr := netip.ParseAddr(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if ipErr != nil || portErr != nil || ip.Zone() != "" {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ip, uint16(number))
}

func parseBinary(data []byte) (h Header, size int, err error) {
	const version, proxyCommand, tcp4, tcp6 = 2, 1, 0x11, 0x21
	if len(data) < fixedSize {
		return h, 0, ErrIncomplete
	}
	command, family := data[len(signature)], data[len(signature)+1]
	size = fixedSize + int(binary.BigEndian.Uint16(data[fixedSize-2:]))
	switch {
	case command>>4 != version:
		return h, 0, ErrBroken
	case size > MaxSize:
		return h, 0, ErrTooLarge
	case size > len(data):
		return h, 0, ErrIncomplete
	case command&0xf != proxyCommand || family != tcp4 && family != tcp6:
		return h, size, nil
	}
	body, width := data[fixedSize:size], 4
	if family == tcp6 {
		width = 16
	}
	if len(body) < 2*width+4 {
		return h, 0, ErrBroken
	}
	source, _ := netip.AddrFromSlice(body[:width])
	destination, _ := netip.AddrFromSlice(body[width : 2*width])
	h.Source = netip.AddrPortFrom(source, binary.BigEndian.Uint16(body[2*width:]))
	h.Destination = netip.AddrPortFrom(destination, binary.BigEndian.Uint16(body[2*width+2:]))
	h.TLVs = TLVs(body[2*width+4:])
	return h, size, nil
}

// TLVs are the extensions of a binary header, still encoded.
type TLVs string

// Find returns the first value of a type. It looks no further than a broken entry.
func (t TLVs) Find(kind byte) (value string, found bool) {
	for len(t) >= 3 {
		end := 3 + int(t[1])<<8 + int(t[2])
		if end > len(t) {
			break
		}
		if t[0] == kind {
			return string(t[3:end]), true
		}
		t = t[end:]
	}
	return "", false
}

// SSL takes apart the entry on the client's TLS connection. verify is 0 if its certificate was good.
func (t TLVs) SSL() (verify uint32, inner TLVs, found bool) {
	const ssl, fixed = 0x20, 5
	value, _ := t.Find(ssl)
	if len(value) < fixed {
		return 0, "", false
	}
	return binary.BigEndian.Uint32([]byte(value[1:fixed])), TLVs(value[fixed:]), true
}
