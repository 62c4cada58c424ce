// Package fastcgi writes FastCGI requests and reads their responses. A
// connection carries one request at a time, so every record has the same ID.
package fastcgi

import "encoding/binary"

const (
	version    = 1
	requestID  = 1
	headerSize = 8
	// MaxContent is the most that one record holds.
	MaxContent = 1<<16 - 1
)

// The types of record.
const (
	typeBegin  = 1
	typeEnd    = 3
	typeParams = 4
	typeStdin  = 5
	typeStdout = 6
	typeStderr = 7
)

func appendHeader(dst []byte, recordType byte, length int) []byte {
	return append(dst, version, recordType, 0, requestID, byte(length>>8), byte(length), byte(-length&7), 0)
}

func appendPadding(dst []byte, length int) []byte {
	return append(dst, "\x00\x00\x00\x00\x00\x00\x00"[:-length&7]...)
}

// BeginRequest appends what precedes the parameters. keep asks the application to leave the connection open.
func BeginRequest(dst []byte, keep bool) []byte {
	const responder = 1
	var flags byte
	if keep {
		flags = 1
	}
	dst = append(appendHeader(dst, typeBegin, 8), 0, responder, flags, 0, 0, 0, 0, 0)
	return appendHeader(dst, typeParams, 0)
}

// AppendParam appends one parameter.
func AppendParam(dst []byte, name, value string) []byte {
	return append(append(appendLength(appendLength(dst, len(name)), len(value)), name...), value...)
}

func appendLength(dst []byte, n int) []byte {
	if n < 0x80 {
		return append(dst, byte(n))
	}
	return binary.BigEndian.AppendUint32(dst, uint32(n)|1<<31)
}

// EndParams ends the parameters, which begin at dst[start] and are at most MaxContent bytes.
func EndParams(dst []byte, start int) []byte {
	length := len(dst) - start
	if length == 0 {
		return dst // the empty record is their end
	}
	appendHeader(dst[:start-headerSize], typeParams, length)
	return appendHeader(appendPadding(dst, length), typeParams, 0)
}

// AppendStdin appends a part of the body, and with last its end.
func AppendStdin(dst, p []byte, last bool) []byte {
	const mostPerRecord = 32 << 10
	for len(p) > 0 {
		n := min(len(p), mostPerRecord)
		dst = appendPadding(append(appendHeader(dst, typeStdin, n), p[:n]...), n)
		p = p[n:]
	}
	if last {
		dst = appendHeader(dst, typeStdin, 0)
	}
	return dst
}
