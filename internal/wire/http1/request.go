package http1

import (
	"errors"
	"strings"
)

// Errors of a request line.
var (
	ErrMethod  = errors.New("invalid method")
	ErrRequest = errors.New("invalid request")
	ErrVersion = errors.New("invalid version")
)

// A Version is ten times the major version plus the minor.
type Version uint8

// The versions of HTTP.
const (
	Version09 Version = 9
	Version10 Version = 10
	Version11 Version = 11
	Version2  Version = 20
	Version3  Version = 30
)

// A RequestLine is the first line of a request.
type RequestLine struct {
	Method string
	// Authority is the host and port of an absolute URI or a CONNECT.
	Authority string
	// Target is the path and query. It is empty, or only a query, if an absolute URI had no path.
	Target   string
	Protocol string
	Version  Version
}

// MethodLength returns how many bytes at the start of s can belong to a method.
func MethodLength(s string) int {
	n := 0
	for n < len(s) && (s[n]-'A' < 26 || s[n] == '_' || s[n] == '-') {
		n++
	}
	return n
}

// ParseRequestLine reads a request line without its line end.
func ParseRequestLine(line string, r *RequestLine) error {
	n := MethodLength(line)
	if n == 0 || n == len(line) || line[n] != ' ' {
		return ErrMethod
	}
	*r = RequestLine{Method: line[:n]}
	for n < len(line) && line[n] == ' ' {
		n++
	}
	start := n
	for n < len(line) && line[n] > ' ' && line[n] != 0x7f {
		n++
	}
	if n < len(line) && line[n] != ' ' {
		return ErrRequest
	}
	if err := r.parseTarget(line[start:n]); err != nil {
		return err
	}
	if line[n:] == " HTTP/1.1" {
		r.Protocol = line[n+1:]
		r.Version = Version11
		return nil
	}
	return r.parseProtocol(strings.Trim(line[n:], " "))
}

func (r *RequestLine) parseTarget(target string) error {
	if r.Method == "CONNECT" {
		r.Authority = target
		if target == "" || strings.ContainsAny(target, "/?#") {
			return ErrRequest
		}
		return nil
	}
	r.Target = target
	if strings.HasPrefix(target, "/") {
		return nil
	}
	scheme, rest, _ := strings.Cut(target, "://")
	end := strings.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	r.Authority = rest[:end]
	r.Target = rest[end:]
	if r.Authority == "" || !ValidScheme(scheme) {
		return ErrRequest
	}
	return nil
}

// ValidScheme tells whether text can be a URI's scheme.
func ValidScheme(scheme string) bool {
	for i := range len(scheme) {
		if c := scheme[i]; c|0x20-'a' >= 26 && (i == 0 || c-'0' > 9 && c != '+' && c != '-' && c != '.') {
			return false
		}
	}
	return scheme != ""
}

func (r *RequestLine) parseProtocol(protocol string) error {
	r.Protocol = protocol
	if protocol == "" {
		r.Version = Version09
		if r.Method != "GET" {
			return ErrRequest
		}
		return nil
	}
	number, ok := strings.CutPrefix(protocol, "HTTP/")
	major, minor, _ := strings.Cut(number, ".")
	switch {
	case !ok || !allDigits(major) || major[0] == '0' || !allDigits(minor) || len(minor) > 3:
		return ErrRequest
	case major != "1":
		return ErrVersion
	case strings.Trim(minor, "0") == "":
		r.Version = Version10
	default:
		r.Version = Version11
	}
	return nil
}

func allDigits(s string) bool {
	for i := range len(s) {
		if s[i]-'0' > 9 {
			return false
		}
	}
	return s != ""
}

// SplitAuthority checks a Host value and returns its name, without a final dot, and its port.
func SplitAuthority(authority string) (host, port string, ok bool) {
	end, allowed := 0, inName
	if strings.HasPrefix(authority, "[") {
		end++
		allowed = inLiteral
	}
	for before := hostByte(0); end < len(authority); end++ {
		kind := hostBytes[authority[end]]
		if kind&allowed == 0 {
			break
		} else if kind&before&isDot != 0 {
			return "", "", false
		}
		before = kind
	}
	if allowed == inLiteral {
		if !strings.HasPrefix(authority[end:], "]") {
			return "", "", false
		}
		end++
	}
	host = strings.TrimSuffix(authority[:end], ".")
	if end < len(authority) {
		port = authority[end+1:]
		if authority[end] != ':' || !validPort(port) {
			return "", "", false
		}
	}
	return host, port, host != ""
}

func validPort(port string) bool {
	n := 0
	for i := range len(port) {
		n = n*10 + int(port[i]-'0')
		if port[i]-'0' > 9 || n > 65535 {
			return false
		}
	}
	return true
}

// A hostByte says where in a host a byte may stand.
type hostByte uint8

const (
	inName hostByte = 1 << iota
	inLiteral
	isDot
)

var hostBytes = func() (kinds [256]hostByte) {
	for b := range kinds {
		if c := byte(b); c-'0' < 10 || c|0x20-'a' < 26 || strings.IndexByte("-._~!$&'()*+,;=%", c) >= 0 {
			kinds[b] = inName | inLiteral
		}
	}
	kinds['.'] |= isDot
	kinds[':'] = inLiteral
	return kinds
}()
