// Package probe has a request and its result, and the client that makes one from the other.
package probe

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
)

// An Endpoint is where a server listens, and how it is spoken to.
type Endpoint struct {
	// Socket is a Unix socket's path. Without one, Addr counts; it may be unspecified.
	Socket string
	Addr   netip.AddrPort

	TLS, ProxyProtocol bool
}

// A Field is a header field or a parameter.
type Field struct{ Name, Value string }

// ReplyField is the field by which a request tells a stand-in backend how to answer.
const ReplyField = "X-Stand-In"

// A Request is all that a client sends.
type Request struct {
	Endpoint
	// Client is the address that it comes from. An invalid one is replaced with some stranger's.
	Client netip.Addr
	// Host has no port.
	Host, Method, Target string
	Header               []Field
	Body                 string
	// HTTP2 asks for that: by ALPN under TLS, and otherwise outright.
	HTTP2 bool
	// Twice sends it again, as to a cache, and takes the second result.
	Twice bool
}

// Authority returns the value of the Host field.
func (r *Request) Authority() string {
	if port := r.Addr.Port(); r.Socket != "" || port == 80 && !r.TLS || port == 443 && r.TLS {
		return r.Host
	}
	return r.Host + ":" + strconv.Itoa(int(r.Addr.Port()))
}

// URL returns the request's address, up to its target.
func (r *Request) URL() string {
	if r.TLS {
		return "https://" + r.Authority()
	}
	return "http://" + r.Authority()
}

// A Message is a response, or what a backend received.
type Message struct {
	// Fields are in the order of their names.
	Fields []Field
	// Body is the start of the body, and if that is not all, its length and digest.
	Body string
}

// A Result is all that came of a request.
type Result struct {
	// Status is a code and its reason, or why there was no response.
	Status   string
	Protocol string
	// Certificate identifies the server's.
	Certificate string
	Message
	Visits []Visit
	// Looped tells that the server passed the request to itself until it failed.
	Looped bool
}

// A Visit is a request that a backend received.
type Visit struct {
	// Addr is "unix:path" or an address and port; Name is the same with the host's name, if it has one.
	Addr, Name string
	// Protocol is such as "HTTP/1.1" or "FastCGI". TLS says whether that was used, and for what name.
	Protocol, TLS string
	// Line is the method and target, or memcached's command.
	Line string
	Message
}

// MaxBody is how much of a body is read, and maxKept how much of that is kept.
const (
	MaxBody = 4 << 20
	maxKept = 8 << 10
)

// ReadBody reads a [Message.Body].
func ReadBody(body io.Reader) string {
	start, err := io.ReadAll(io.LimitReader(body, maxKept))
	text := string(start)
	if len(start) == maxKept {
		digest := sha256.New()
		var rest int64
		rest, err = io.Copy(digest, io.LimitReader(body, MaxBody-maxKept))
		text += fmt.Sprintf("(and %d bytes with the digest %.8x)", rest, digest.Sum(nil))
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		text += NeverEnded
	case err != nil:
		text += "(cut short)"
	}
	return text
}

// NeverEnded follows a body that was waited for in vain.
const NeverEnded = "(the rest never came)"

// FieldsOf lists a header's fields.
func FieldsOf(header http.Header) (fields []Field) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			fields = append(fields, Field{name, value})
		}
	}
	return fields
}

// Get returns the value of the first field with the name.
func (m *Message) Get(name string) string {
	for _, f := range m.Fields {
		if f.Name == name {
			return f.Value
		}
	}
	return ""
}
