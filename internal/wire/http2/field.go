package http2

import (
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// ConnectionSpecific are the fields that HTTP/2 forbids.
var ConnectionSpecific = header.MaskOf(header.Connection, header.KeepAlive, header.ProxyConnection,
	header.TransferEncoding, header.Upgrade)

// IsPseudo tells a field such as :path.
func IsPseudo(f *header.Field) bool { return f.Name != "" && f.Name[0] == ':' }

// CheckField tells whether a decoded field is valid, and so means the same as a line of HTTP/1.
func CheckField(f *header.Field) (odd http1.Oddities, ok bool) {
	for i := range len(f.Name) {
		if f.Name[i]-'A' < 26 {
			return 0, false
		}
	}
	odd, ok = http1.CheckName(f.Name)
	return odd, ok && header.SafeValue(f.Value)
}

// TrimValue removes the white space that HTTP/1 ignores and HTTP/2 forbids.
func TrimValue(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

// ValidPath tells whether a :path can stand in a request line.
func ValidPath(path string) bool {
	for i := range len(path) {
		if path[i] <= ' ' || path[i] == 0x7f {
			return false
		}
	}
	return path != "" && path[0] == '/'
}
