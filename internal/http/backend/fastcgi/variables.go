package fastcgi

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/regex"
	"warmline/internal/session"
)

func (m *module) parseSplit(c *conf.Call, pattern string) (*regex.Regexp, error) {
	re, err := m.b.Regex(c.Pos, pattern, false)
	if err != nil {
		return nil, err
	}
	if len(re.Names()) != 3 {
		return nil, c.Errorf(`pattern "%s" must have 2 captures`, pattern).Hint(`as in ^(.+?\.php)(/.*)$`)
	}
	return re.Regexp, nil
}

// A split is a URI divided by fastcgi_split_path_info. Unlike a location's
// pattern, that leaves $1 and $2 alone.
type split struct {
	by                    *regex.Regexp
	uri, script, pathInfo string
	spans                 []int
}

var splits = httpd.NewSlot[split]()

// Reset implements [session.State].
func (s *split) Reset() { *s = split{spans: s.spans} }

func splitURI(r *httpd.Request, re *regex.Regexp) (script, pathInfo string) {
	if re == nil {
		return r.URI, ""
	}
	s := splits.Get(r)
	if s.by != re || s.uri != r.URI {
		s.by = re
		s.uri = r.URI
		s.script = r.URI
		s.pathInfo = ""
		if s.match(r) {
			s.script = s.group(1)
			s.pathInfo = s.group(2)
		}
	}
	return s.script, s.pathInfo
}

func (s *split) match(r *httpd.Request) (matched bool) {
	var err error
	s.spans, matched, err = s.by.Match(s.uri, s.spans)
	if err != nil {
		return s.matchOffLoop(r)
	}
	return matched
}

func (s *split) matchOffLoop(r *httpd.Request) (matched bool) {
	var err error
	s.spans, matched, err = session.MatchOffLoop(r.Task, s.by, s.uri)
	if err != nil {
		r.Logf(logging.Error, `pcre2_match() failed: %v on "%s" using "%s"`, err, s.uri, s.by)
		r.Fail()
	}
	return matched
}

func (s *split) group(n int) string {
	if s.spans[2*n] < 0 {
		return ""
	}
	return s.uri[s.spans[2*n]:s.spans[2*n+1]]
}

func (m *module) declareVariables() {
	m.b.Variable("fastcgi_script_name", httpd.Always(func(r *httpd.Request) string {
		s := m.settings.At(r.Loc.Scope)
		script, _ := splitURI(r, s.split)
		if strings.HasSuffix(script, "/") {
			return r.Arena.Join(script, s.index)
		}
		return script
	}))
	m.b.Variable("fastcgi_path_info", httpd.Always(func(r *httpd.Request) string {
		_, pathInfo := splitURI(r, m.settings.At(r.Loc.Scope).split)
		return pathInfo
	}))
}
