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

// A StaticMode is the value of gzip_static, or of its like for another coding.
type StaticMode uint8

// The modes.
const (
	StaticOff StaticMode = iota
	StaticIfAccepted
	StaticAlways
)

// StaticSetter reads such a directive.
func StaticSetter() conf.Setter[StaticMode] {
	return conf.Enum(func(mode *StaticMode) *StaticMode { return mode },
		map[string]StaticMode{"off": StaticOff, "on": StaticIfAccepted, "always": StaticAlways})
}

func staticDirectives() []conf.Directive[StaticMode] {
	return []conf.Directive[StaticMode]{{
		Name: "gzip_static", In: conf.AnyLevel, Default: "off", Set: StaticSetter(),
		Doc: "Serves `name.gz` in place of a file: to clients that accept gzip, or `always`.",
	}}
}

// ServeCompressed adds the handler for gzip_static. It goes just before that for plain files.
func (m *Module) ServeCompressed(files *static.Module) {
	m.b.EachLocation(func(loc *httpd.Location) error {
		if mode := *m.static.At(loc.Scope); mode != StaticOff && loc.Content == nil {
			s := m.settings.At(loc.Scope)
			p := &Precompressed{
				Coding: "gzip", Suffix: ".gz", Mode: mode, Accepts: s.accepts, Files: files.Files, Sender: files.Sender(loc), vary: s.vary,
			}
			loc.On(httpd.Content, p.Serve)
		}
		return nil
	})
}

// Precompressed serves one location's files that were compressed beforehand.
type Precompressed struct {
	Coding, Suffix string
	Mode           StaticMode
	Accepts        func(*httpd.Request) bool
	Files          *static.Files
	Sender         static.Sender

	// vary has the file looked for even if the client cannot take it, for the Vary field.
	vary bool
}

// AsksForFile tells the requests that a compressed file could answer.
func AsksForFile(r *httpd.Request) bool {
	return static.IsRead(r.Method) && !strings.HasSuffix(r.URI, "/")
}

// Serve is the Content handler.
func (p *Precompressed) Serve(r *httpd.Request) httpd.Result {
	if !AsksForFile(r) {
		return httpd.Next
	}
	accepted := p.Mode == StaticAlways || p.Accepts(r)
	if !accepted && !p.vary {
		return httpd.Next
	}
	path, ok := r.MapPath()
	if !ok {
		return httpd.StatusInternalServerError
	}
	path = r.Arena.Join(path, p.Suffix)
	f, err := p.Files.Open(r, path)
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
	if p.Mode != StaticAlways {
		NoteNegotiation(r)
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
	r.Out.Header.Set(header.ContentEncoding, p.Coding)
	return p.Sender.Send(r, f)
}
