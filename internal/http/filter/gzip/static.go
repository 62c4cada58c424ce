package gzip

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/content/static"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

type staticMode uint8

const (
	staticOff staticMode = iota
	staticIfAccepted
	staticAlways
)

type staticSettings struct{ mode staticMode }

func staticDirectives() []conf.Directive[staticSettings] {
	return []conf.Directive[staticSettings]{{
		Name: "gzip_static", In: conf.AnyLevel, Default: "off",
		Set: conf.Enum(func(s *staticSettings) *staticMode { return &s.mode },
			map[string]staticMode{"off": staticOff, "on": staticIfAccepted, "always": staticAlways}),
		Doc: "Serves `name.gz` in place of a file: to clients that accept gzip, or `always`.",
	}}
}

// ServeCompressed adds the handler for gzip_static. It goes just before that for plain files.
func (m *Module) ServeCompressed(files *static.Module) {
	m.b.EachLocation(func(loc *httpd.Location) error {
		if mode := m.static.At(loc.Scope).mode; mode != staticOff && loc.Content == nil {
			p := &precompressed{m.settings.At(loc.Scope), mode == staticAlways, files.Files, files.Sender(loc)}
			loc.On(httpd.Content, p.serve)
		}
		return nil
	})
}

type precompressed struct {
	*settings
	always bool
	files  *static.Files
	sender static.Sender
}

func (p *precompressed) serve(r *httpd.Request) httpd.Result {
	if !static.IsRead(r.Method) || strings.HasSuffix(r.URI, "/") {
		return httpd.Next
	}
	accepted := p.always || p.accepts(r)
	if !accepted && !p.vary {
		return httpd.Next
	}
	path, ok := r.MapPath()
	if !ok {
		return httpd.StatusInternalServerError
	}
	path = r.Arena.Join(path, ".gz")
	f, err := p.files.Open(r, path)
	if loop.NotRun(err) {
		return static.Failure(r, path, err)
	}
	if err != nil {
		if !static.IsMissing(err) {
			static.Failure(r, path, err) // only logged: the plain file may do
		}
		return httpd.Next
	}
	defer f.Close()
	if !p.always {
		negotiations.Get(r)
	}
	switch {
	case !accepted || f.IsDir():
		return httpd.Next
	case !f.IsRegular():
		r.Logf(logging.Crit, `"%s" is not a regular file`, path)
		return httpd.StatusNotFound
	}
	if res := r.DiscardBody(); res != httpd.Next {
		return res
	}
	r.Out.Header.Set(header.ContentEncoding, "gzip")
	return p.sender.Send(r, f)
}
