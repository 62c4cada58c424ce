package gzip

import (
	"strings"

	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
)

// proxied is a set of the cases of gzip_proxied.
type proxied uint16

const (
	never proxied = 1 << iota
	expired
	noCache
	noStore
	private
	noLastModified
	noETag
	authorized
	always
)

var proxiedCases = map[string]proxied{
	"off": never, "expired": expired, "no-cache": noCache, "no-store": noStore, "private": private,
	"no_last_modified": noLastModified, "no_etag": noETag, "auth": authorized, "any": always,
}

// accepts tells whether the client may be sent gzip.
func (s *settings) accepts(r *httpd.Request) bool {
	return r.Parent == nil && Lists(r.In.Get(header.AcceptEncoding), "gzip") &&
		r.Version >= s.version && (!r.Has(header.Via) || s.proxied.allows(r)) && !s.excludes(r)
}

// Lists tells whether a value of Accept-Encoding allows a coding. As in nginx, "*" is not enough.
func Lists(codings, wanted string) bool {
	for item := range strings.SplitSeq(codings, ",") {
		coding, weight, weighted := strings.Cut(item, ";")
		if header.EqualFold(strings.Trim(coding, " \t"), wanted) {
			return !weighted || isPositive(strings.Trim(weight, " \t"))
		}
	}
	return false
}

// isPositive tells a well-formed weight above zero, such as "q=0.5".
func isPositive(weight string) bool {
	if !header.HasPrefixFold(weight, "q=") {
		return false
	}
	whole, fraction, _ := strings.Cut(weight[len("q="):], ".")
	if len(fraction) > 3 || strings.Trim(fraction, "0123456789") != "" {
		return false
	}
	integral := strings.Trim(fraction, "0") == ""
	return whole == "1" && integral || whole == "0" && !integral
}

// allows looks at Expires, or else Cache-Control, or else the validators: the first that is there decides.
func (p proxied) allows(r *httpd.Request) bool {
	fields := r.Out.Header
	switch {
	case p&never != 0:
		return false
	case p&always != 0, p&authorized != 0 && r.Has(header.Authorization):
		return true
	case fields.Has(header.Expires):
		return p&expired != 0 && hasExpired(r)
	case fields.Has(header.CacheControl):
		return p&noCache != 0 && controls(fields, "no-cache") || p&noStore != 0 && controls(fields, "no-store") ||
			p&private != 0 && controls(fields, "private")
	}
	return (p&noLastModified == 0 || !fields.Has(header.LastModified)) && (p&noETag == 0 || !fields.Has(header.ETag))
}

func hasExpired(r *httpd.Request) bool {
	expires, valid := header.ParseDate(r.Out.Header.Get(header.Expires))
	date, dated := r.Loop.Wall().Unix(), true
	if f := r.Out.Header.Find(header.Date); f != nil {
		date, dated = header.ParseDate(f.Value)
	}
	return valid && dated && expires < date
}

func controls(fields header.List, directive string) bool {
	for i := range fields {
		if fields[i].ID == header.CacheControl && header.HasToken(fields[i].Value, directive) {
			return true
		}
	}
	return false
}

// excludes applies gzip_disable.
func (s *settings) excludes(r *httpd.Request) bool {
	if !s.skipsMSIE6 && s.disabled == nil || !r.Has(header.UserAgent) {
		return false
	}
	agent := r.In.Get(header.UserAgent)
	for _, re := range s.disabled {
		// A pattern that takes too long counts as a match: every client can read a plain body.
		if _, matched, err := re.Match(agent, nil); matched || err != nil {
			return true
		}
	}
	return s.skipsMSIE6 && isMSIE6(agent)
}

func isMSIE6(agent string) bool {
	_, version, found := strings.Cut(agent, "MSIE ")
	return found && !strings.Contains(agent, "Opera") && (strings.HasPrefix(version, "4.") ||
		strings.HasPrefix(version, "5.") || strings.HasPrefix(version, "6.") && !strings.Contains(version, "SV1"))
}
