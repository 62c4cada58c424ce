package trace

import (
	"fmt"
	"strings"

	"warmline/internal/wire/header"
)

const hidden = "(hidden)"

// harmless are the fields whose values are shown. Any other may hold a secret.
var harmless = header.NewSet(strings.Fields(`
	Accept Accept-Charset Accept-Encoding Accept-Language Accept-Ranges Age Allow Alt-Svc
	Access-Control-Allow-Credentials Access-Control-Allow-Headers Access-Control-Allow-Methods Access-Control-Allow-Origin
	Access-Control-Expose-Headers Access-Control-Max-Age Access-Control-Request-Headers Access-Control-Request-Method
	Cache-Control Connection Content-Encoding Content-Language Content-Length Content-Range Content-Type
	Date Early-Data ETag Expect Expires Grpc-Encoding Grpc-Status Grpc-Timeout Host
	If-Match If-Modified-Since If-None-Match If-Range If-Unmodified-Since Keep-Alive Last-Modified
	Pragma Priority Range Referrer-Policy Retry-After Sec-Fetch-Dest Sec-Fetch-Mode Sec-Fetch-Site Sec-WebSocket-Version
	Server Strict-Transport-Security TE Traceparent Trailer Transfer-Encoding Upgrade User-Agent Vary Via
	X-Content-Type-Options X-Forwarded-For X-Forwarded-Host X-Forwarded-Port X-Forwarded-Proto X-Frame-Options
	X-Real-IP X-Request-ID`)...)

// urls are the fields that are shown without the parts of a URL that carry secrets.
var urls = header.NewSet("Content-Location", "Location", "Origin", "Referer")

func describe(fields header.List) string {
	var text []byte
	for i := range fields {
		f, value := &fields[i], hidden
		if harmless.Has(f) {
			value = f.Value
		} else if urls.Has(f) {
			value = redactURL(f.Value)
		}
		text = fmt.Appendf(text, ", %s: %q", f.Name, value)
	}
	return string(text)
}

// redactURL also hides a user and a password.
func redactURL(url string) string {
	scheme, rest, found := strings.Cut(url, "//")
	if !found || strings.ContainsAny(scheme, "/?#;") {
		return redactPath(url)
	}
	authority := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority = rest[:end]
	}
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		rest = hidden + rest[at:]
	}
	return scheme + "//" + redactPath(rest)
}

// redactPath hides a query, a fragment, and parameters such as ";jsessionid=".
func redactPath(path string) string {
	if i := strings.IndexAny(path, "?#;"); i >= 0 {
		return path[:i+1] + hidden
	}
	return path
}
