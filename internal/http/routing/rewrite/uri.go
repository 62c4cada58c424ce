package rewrite

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/wire/escape"
)

// A rewrite is one rewrite directive.
type rewrite struct {
	regex *session.Regex
	// query is nil if the replacement has none of its own.
	path, query *session.Template
	keepsArgs   bool
	// redirect is the status to answer with, or 0 for an internal rewrite, which then ends with after.
	redirect httpd.Result
	after    step
	log      bool
}

func (m *compiler) compileRewrite(c *conf.Call) (step, error) {
	w := &rewrite{after: func(*httpd.Request, groupForm) httpd.Result { return rewritten }}
	if c.Args[1] == "" {
		return nil, c.Errorf("empty replacement")
	}
	if isURL(c.Args[1]) {
		w.redirect = httpd.StatusFound
	}
	switch flag := strings.Join(c.Args[2:], ""); flag {
	case "":
	case "last":
		w.after = func(*httpd.Request, groupForm) httpd.Result { return stop }
	case "break":
		w.after = breakInLocation
	case "redirect":
		w.redirect = httpd.StatusFound
	case "permanent":
		w.redirect = httpd.StatusMovedPermanently
	default:
		return nil, c.InvalidParameter(flag)
	}
	replacement, dropsArgs := strings.CutSuffix(c.Args[1], "?")
	path, query, hasQuery := strings.Cut(replacement, "?")
	var err error
	w.regex, err = m.b.Regex(c.Pos, c.Args[0], false)
	if err == nil {
		w.path, err = m.b.Template(c, path)
	}
	w.keepsArgs = !dropsArgs
	if err == nil && hasQuery {
		w.query, err = m.b.Template(c, query)
	}
	m.b.Finish(func() error {
		w.log = m.settings.At(c.Scope).log
		return nil
	})
	return w.run, err
}

func (w *rewrite) run(r *httpd.Request, form groupForm) httpd.Result {
	matched := match(r, w.regex, r.URI)
	if w.log {
		verdict := map[bool]string{true: "matches", false: "does not match"}[matched]
		r.Logf(logging.Notice, `"%s" %s "%s"`, w.regex, verdict, r.URI)
	}
	if !matched {
		return httpd.Next
	}
	if w.redirect != 0 {
		return r.Redirect(w.redirect, w.location(r))
	}
	uri := r.Expand(w.path)
	if uri == "" {
		r.Logf(logging.Error, "the rewritten URI has a zero length")
		return httpd.StatusInternalServerError
	}
	if !r.Confined(uri, w.path) {
		return httpd.StatusNotFound
	}
	r.Args = w.args(r) // first, as it may read $uri
	r.URI = uri
	r.Internal = true
	r.TargetValid = false
	r.URIChanged = true
	if w.log {
		r.Logf(logging.Notice, `rewritten data: "%s", args: "%s"`, r.URI, r.Args)
	}
	return w.after(r, form)
}

// encoded evaluates a template that becomes part of a URL. Its groups come from the decoded URI, so they are encoded again.
func encoded(r *httpd.Request, t *session.Template) string {
	if !r.EncodedURI || t.IsConstant() {
		return r.Expand(t)
	}
	texts := make([]string, 0, 16)
	for i := range t.Parts {
		text, _ := t.Parts[i].Get(&r.Session)
		if t.Parts[i].Group > 0 {
			text = r.Escape(escape.Args, text)
		}
		texts = append(texts, text)
	}
	return r.Join(texts)
}

func (w *rewrite) args(r *httpd.Request) string {
	kept := r.Args
	if !w.keepsArgs {
		kept = ""
	}
	switch {
	case w.query == nil:
		return kept
	case kept == "":
		return encoded(r, w.query)
	}
	return r.Arena.Join(encoded(r, w.query), "&", kept)
}

// location decodes the printable characters before the query, as nginx does,
// so that a URL passed in an argument can be redirected to.
func (w *rewrite) location(r *httpd.Request) string {
	path, args := encoded(r, w.path), w.args(r)
	url := r.Arena.Begin(len(path) + len(args) + 1)
	for i := 0; i < len(path); i++ {
		c, size := path[i], 1
		if decoded, ok := escape.Percent(path[i:]); ok && decoded > '%' && decoded < 0x7f {
			c = decoded
			size = 3
		}
		url = append(url, c)
		i += size - 1
		if c == '?' {
			url = append(url, path[i+1:]...)
			break
		}
	}
	if args != "" || w.query != nil {
		url = append(append(url, '?'), args...)
	}
	return r.Arena.End(url)
}
