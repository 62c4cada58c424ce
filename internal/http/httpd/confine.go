package httpd

import (
	"strings"

	"warmline/internal/logging"
	"warmline/internal/session"
)

// Confined tells whether a path that a template has just made has no ".." from
// a client, and logs if it has. A client's path has none of its own, but
// "rewrite ^/img(.*) /$1" would make one of "/img../secret".
func (r *Request) Confined(path string, from *session.Template) bool {
	n := session.CountDotDots(path)
	if n > 0 && r.Failed() {
		return false // the path is not what was meant, and the cause has been logged
	}
	if n == 0 || n <= r.TrustedDotDots(from)+session.CountDotDots(r.URI) {
		return true
	}
	r.Logf(logging.Error, `unsafe path "%s" was detected`, path)
	return false
}

// ForwardFrom is [Request.forward] for a target that a template has made.
func (r *Request) ForwardFrom(from *session.Template, target string) Result {
	if path, _, _ := strings.Cut(target, "?"); !from.IsConstant() && !r.Confined(path, from) {
		return StatusNotFound
	}
	return r.forward(target)
}
