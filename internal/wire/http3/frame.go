// Package http3 reads and writes HTTP/3's frames (RFC 9114) and field sections (RFC 9204).
// It takes bytes as they arrive, and knows nothing of QUIC.
package http3

import (
	"encoding/binary"
	"math/bits"
)

// A Code is the reason for closing a stream or a connection.
type Code uint64

// The codes that are sent.
const (
	NoError              Code = 0x100
	GeneralProtocolError Code = 0x101
	InternalError        Code = 0x102
	StreamCreationError  Code = 0x103
	ClosedCriticalStream Code = 0x104
	FrameUnexpected      Code = 0x105
	FrameError           Code = 0x106
	ExcessiveLoad        Code = 0x107
	IDError              Code = 0x108
	SettingsError        Code = 0x109
	MissingSettings      Code = 0x10a
	RequestRejected      Code = 0x10b
	RequestCancelled     Code = 0x10c
	DecompressionFailed  Code = 0x200
	EncoderStreamError   Code = 0x201
)

// A Violation is something that the peer should not have sent. It ends the connection.
type Violation struct {
	Code Code
	// What follows "client sent " in a log.
	What string
}

func (v *Violation) Error() string { return v.What }

// A Type is the kind of a frame.
type Type uint64

// The types.
const (
	Data        Type = 0
	Headers     Type = 1
	cancelPush  Type = 3
	Settings    Type = 4
	pushPromise Type = 5
	GoAway      Type = 7
	maxPushID   Type = 0xd
)

// isHTTP2Only tells PRIORITY, PING, WINDOW_UPDATE and CONTINUATION.
func (t Type) isHTTP2Only() bool { return t == 2 || t == 6 || t == 8 || t == 9 }

// The first number on a stream that goes one way.
const (
	ControlStream = 0
	PushStream    = 1
	EncoderStream = 2
	DecoderStream = 3
)

const (
	// MaxNumber is the largest number that frames can hold.
	MaxNumber = 1<<62 - 1
	// MaxHeaderSize is the most bytes that come before a frame's payload.
	MaxHeaderSize = 16
)

// AppendNumber appends one of QUIC's integers of variable length.
func AppendNumber(dst []byte, n uint64) []byte {
	switch width := bits.Len64(n); {
	case width <= 6:
		return append(dst, byte(n))
	case width <= 14:
		return binary.BigEndian.AppendUint16(dst, 1<<14|uint16(n))
	case width <= 30:
		return binary.BigEndian.AppendUint32(dst, 2<<30|uint32(n))
	}
	return binary.BigEndian.AppendUint64(dst, 3<<62|n)
}

// ParseNumber undoes [AppendNumber]. size is 0 if p is too short.
func ParseNumber(p []byte) (n uint64, size int) {
	if len(p) == 0 || len(p) < 1<<(p[0]>>6) {
		return 0, 0
	}
	size = 1 << (p[0] >> 6)
	n = uint64(p[0] & 0x3f)
	for _, b := range p[1:size] {
		n = n<<8 | uint64(b)
	}
	return n, size
}

// AppendHeader appends what comes before a payload of the given length.
func AppendHeader(dst []byte, t Type, length int) []byte {
	return AppendNumber(AppendNumber(dst, uint64(t)), uint64(length))
}

// AppendFrame appends a frame whose payload is numbers, as SETTINGS and GOAWAY are.
func AppendFrame(dst []byte, t Type, numbers ...uint64) []byte {
	var payload []byte
	for _, n := range numbers {
		payload = AppendNumber(payload, n)
	}
	return append(AppendHeader(dst, t, len(payload)), payload...)
}

// The settings that are sent.
const (
	SettingTableCapacity   = 1
	SettingBlockedStreams  = 7
	SettingConnectProtocol = 8
)

// A framer finds the frames in a stream's bytes, wherever those are cut.
type framer struct {
	kind Type
	// left is how much of the payload is still to come.
	left   uint64
	header [MaxHeaderSize]byte
	held   uint8
}

// readHeader takes what p has of the next frame's header.
func (f *framer) readHeader(p []byte) (used int, whole bool) {
	before := int(f.held)
	header := f.header[:before+copy(f.header[before:], p)]
	kind, kindSize := ParseNumber(header)
	length, lengthSize := ParseNumber(header[kindSize:])
	if kindSize == 0 || lengthSize == 0 {
		f.held = uint8(len(header))
		return len(p), false
	}
	f.kind = Type(kind)
	f.left = length
	f.held = 0
	return kindSize + lengthSize - before, true
}

// readPayload returns what p has of the current frame.
func (f *framer) readPayload(p []byte) []byte {
	p = p[:min(uint64(len(p)), f.left)]
	f.left -= uint64(len(p))
	return p
}
