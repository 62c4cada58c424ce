package compare

import (
	"net/netip"
	"regexp"
	"strings"

	"warmline/internal/tools/compare/probe"
)

var plainWord = regexp.MustCompile(`^[\w:/.,@=-]+$`)

// quote makes one word of a text, for a POSIX shell.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// curlFor returns a command that makes the request, to the server on this machine.
func curlFor(r *probe.Request) string {
	words := []string{"curl", "-i"}
	add := func(needed bool, more ...string) {
		if needed {
			words = append(words, more...)
		}
	}
	addr := r.Addr.Addr()
	if addr.IsUnspecified() {
		addr = map[bool]netip.Addr{true: netip.AddrFrom4([4]byte{127, 0, 0, 1}), false: netip.IPv6Loopback()}[addr.Is4()]
	}
	add(r.Socket != "", "--unix-socket", r.Socket)
	add(r.Socket == "", "--connect-to", "::"+netip.AddrPortFrom(addr, r.Addr.Port()).String())
	add(r.ProxyProtocol, "--haproxy-protocol")
	add(r.TLS, "-k")
	add(r.TLS && !r.HTTP2, "--http1.1")
	add(!r.TLS && r.HTTP2, "--http2-prior-knowledge")
	add(strings.Contains(r.Target, "/."), "--path-as-is")
	add(strings.ContainsAny(r.Host+r.Target, "[]{}"), "-g")
	add(r.Method == "HEAD", "-I")
	add(r.Method != "HEAD" && r.Method != "GET", "-X", r.Method)
	for _, f := range r.Header {
		add(true, "-H", f.Name+": "+f.Value)
	}
	add(r.Body != "", "--data-raw", r.Body)
	add(true, r.URL()+r.Target)
	add(r.Twice, r.URL()+r.Target)
	for i, word := range words {
		words[i] = quote(word)
	}
	return strings.Join(words, " ")
}
