package proxy

import (
	"errors"
	"strings"

	"warmline/internal/wire/header"
)

var errScheme = errors.New("invalid URL prefix")

// A target is the URL of proxy_pass.
type target struct {
	// address is a host with any port, or "unix:" and a path.
	address string
	// host and port are $proxy_host and $proxy_port.
	host, port  string
	uri         string
	defaultPort uint16
	secure      bool
}

func parseTarget(url string) (target, error) {
	var t target
	var rest string
	switch {
	case header.HasPrefixFold(url, "http://"):
		t = target{port: "80", defaultPort: 80}
		rest = url[len("http://"):]
	case header.HasPrefixFold(url, "https://"):
		t = target{port: "443", defaultPort: 443, secure: true}
		rest = url[len("https://"):]
	default:
		return t, errScheme
	}
	if header.HasPrefixFold(rest, "unix:") {
		var path string
		path, t.uri, _ = strings.Cut(rest[len("unix:"):], ":")
		t.address = rest[:len("unix:")+len(path)]
		t.host = "localhost"
		t.port = ""
		return t, nil
	}
	end := strings.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	t.address = rest[:end]
	t.host = rest[:end]
	t.uri = rest[end:]
	if colon := strings.LastIndexByte(t.address, ':'); colon > strings.LastIndexByte(t.address, ']') {
		if port := t.address[colon+1:]; port == t.port {
			t.host = t.address[:colon]
		} else {
			t.port = port
		}
	}
	return t, nil
}
