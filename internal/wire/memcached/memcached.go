// Package memcached writes the get command of memcached's text protocol, and reads its reply.
package memcached

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"warmline/internal/wire/escape"
	"warmline/internal/wire/header"
)

// MaxKey is the length of the longest key that memcached stores.
const MaxKey = 250

// KeyEscapes has the bytes that would end a key, and "%" so that two keys never become one.
var KeyEscapes = func() *escape.Set {
	s := escape.NewSet("%")
	clear(s[0x7f:])
	return s
}()

// AppendGet appends the request for a key that is already escaped.
func AppendGet(dst []byte, key string) []byte {
	return append(append(append(dst, "get "...), key...), "\r\n"...)
}

// A Reply is the first line of the answer to a get.
type Reply struct {
	Found  bool
	Flags  uint32
	Length int64
}

// ParseReply reads the reply for a key. It returns the line's length, or 0 if that has not all arrived.
func ParseReply(data, key string) (reply Reply, n int, err error) {
	n = strings.IndexByte(data, '\n') + 1
	if n == 0 {
		return reply, 0, nil
	}
	line, ended := strings.CutSuffix(data[:n], "\r\n")
	if ended && line == "END" {
		return reply, n, nil
	}
	rest, isValue := strings.CutPrefix(line, "VALUE ")
	if !ended || !isValue {
		return reply, 0, fmt.Errorf(`invalid response: "%.300s"`, line)
	}
	echoed, rest, _ := strings.Cut(rest, " ")
	flagsText, lengthText, _ := strings.Cut(rest, " ")
	flags, flagsErr := strconv.ParseUint(flagsText, 10, 32)
	length, lengthOK := header.ParseLength(lengthText)
	var wrong string
	switch {
	case echoed != key:
		wrong = "key"
	case flagsErr != nil:
		wrong = "flags"
	case !lengthOK:
		wrong = "length"
	default:
		return Reply{Found: true, Flags: uint32(flags), Length: length}, n, nil
	}
	return reply, 0, fmt.Errorf(`invalid %s in response "%.300s" for key "%s"`, wrong, line, key)
}

const trailer = "\r\nEND\r\n"

// errTrailer means that a value does not end where its length says.
var errTrailer = errors.New("invalid trailer")

// A Value reads the bytes that follow a reply. It is how many are still to come.
type Value int64

// Decode returns the part of the value in data. It holds the last byte back
// until the trailer is seen, so that a broken reply never looks complete.
func (left *Value) Decode(data []byte) (payload []byte, consumed int, done bool, err error) {
	if n := int64(*left); int64(len(data)) > n {
		seen := data[n:min(n+int64(len(trailer)), int64(len(data)))]
		if string(seen) != trailer[:len(seen)] {
			return nil, 0, false, errTrailer
		}
		if len(seen) == len(trailer) {
			*left = 0
			return data[:n], int(n) + len(trailer), true, nil
		}
	}
	consumed = int(min(int64(len(data)), max(int64(*left)-1, 0)))
	*left -= Value(consumed)
	return data[:consumed], consumed, false, nil
}
