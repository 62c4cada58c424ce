package httpd

import (
	"strings"

	"warmline/internal/logging"
	"warmline/internal/session"
)

// Climbs counts a path's ".." segments.
func Climbs(path string) (n int) {
	if !strings.Contains(path, "..") {
		return 0
	}
	for segment := range strings.SplitSeq(path, "/") {
		if segment == ".." {
			n++
		}
	}
	return n
}

// Confined tells whether a path made from a template climbs no more than the
// configuration says, and logs if it does. A client's path has no ".." of its
// own, but "rewrite ^/img(.*) /$1" would make one of "/img../secret".
func (r *Request) Confined(path string, from *session.Template) bool {
	if n := Climbs(path); n == 0 || n <= Climbs(from.Source)+Climbs(r.URI) {
		return true
	}
	r.Logf(logging.Error, `unsafe path "%s" was detected`, path)
	return false
}

// ForwardFrom is [Request.Forward] for a target that a template has made.
func (r *Request) ForwardFrom(from *session.Template, target string) Result {
	if path, _, _ := strings.Cut(target, "?"); !from.IsConstant() && !r.Confined(path, from) {
		return StatusNotFound
	}
	return r.Forward(target)
}
