// Package http2 reads and writes the frames and header blocks of HTTP/2. It
// knows nothing of sockets or configuration, and does not allocate for a message.
package http2

import "encoding/binary"

// Preface is what a client sends before its first frame.
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// The protocol's sizes.
const (
	HeaderSize       = 9
	SettingSize      = 6
	DefaultFrameSize = 1 << 14
	MaxFrameSize     = 1<<24 - 1
	DefaultWindow    = 1<<16 - 1
	MaxWindow        = 1<<31 - 1
	MaxStreamID      = 1<<31 - 1
	TableSize        = 4096
)

// A Type is a kind of frame.
type Type uint8

// The kinds of frame.
const (
	Data Type = iota
	Headers
	Priority
	Reset
	Settings
	PushPromise
	Ping
	GoAway
	WindowUpdate
	Continuation
)

func (t Type) String() string {
	if t > Continuation {
		return "unknown"
	}
	return [...]string{"DATA", "HEADERS", "PRIORITY", "RST_STREAM", "SETTINGS", "PUSH_PROMISE", "PING",
		"GOAWAY", "WINDOW_UPDATE", "CONTINUATION"}[t]
}

// Flags qualify a frame.
type Flags uint8

// The flags. Ack is for SETTINGS and PING.
const (
	EndStream   Flags = 0x01
	Ack         Flags = 0x01
	EndHeaders  Flags = 0x04
	Padded      Flags = 0x08
	HasPriority Flags = 0x20
)

// A Frame is the header of a frame.
type Frame struct {
	Length int
	Stream uint32
	Type   Type
	Flags  Flags
}

// Has tells whether a flag is set.
func (f Frame) Has(flag Flags) bool { return f.Flags&flag != 0 }

// ParseFrame reads the first HeaderSize bytes of p.
func ParseFrame(p []byte) Frame {
	return Frame{Length: int(binary.BigEndian.Uint32(p) >> 8), Type: Type(p[3]), Flags: Flags(p[4]), Stream: Uint31(p[5:])}
}

// Uint31 reads a stream ID or a window increment, without its reserved bit.
func Uint31(p []byte) uint32 { return binary.BigEndian.Uint32(p) & MaxStreamID }

// Append appends the frame's header.
func (f Frame) Append(dst []byte) []byte {
	return append(dst, byte(f.Length>>16), byte(f.Length>>8), byte(f.Length), byte(f.Type), byte(f.Flags),
		byte(f.Stream>>24), byte(f.Stream>>16), byte(f.Stream>>8), byte(f.Stream))
}

// AppendWords appends a frame whose payload is 32-bit numbers.
func AppendWords(dst []byte, t Type, stream uint32, words ...uint32) []byte {
	dst = Frame{Length: 4 * len(words), Type: t, Stream: stream}.Append(dst)
	for _, word := range words {
		dst = binary.BigEndian.AppendUint32(dst, word)
	}
	return dst
}

// A SettingID names a parameter of SETTINGS.
type SettingID uint16

// The parameters.
const (
	SettingTableSize SettingID = iota + 1
	SettingEnablePush
	SettingMaxStreams
	SettingInitialWindow
	SettingMaxFrameSize
	// SettingConnectProtocol allows :protocol, for WebSocket (RFC 8441).
	SettingConnectProtocol SettingID = 8
)

// A Setting is one parameter with its value.
type Setting struct {
	ID    SettingID
	Value uint32
}

// ParseSetting reads the first SettingSize bytes of p.
func ParseSetting(p []byte) Setting {
	return Setting{SettingID(binary.BigEndian.Uint16(p)), binary.BigEndian.Uint32(p[2:])}
}

// AppendSettings appends a SETTINGS frame.
func AppendSettings(dst []byte, settings ...Setting) []byte {
	dst = Frame{Length: SettingSize * len(settings), Type: Settings}.Append(dst)
	for _, s := range settings {
		dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(dst, uint16(s.ID)), s.Value)
	}
	return dst
}
