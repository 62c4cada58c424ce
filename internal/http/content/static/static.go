// Package static serves files: the files themselves, index and try_files.
package static

import (
	"strconv"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/wire/header"
)

type settings struct{ etag bool }

// A Module is the static module of one load.
type Module struct {
	Files *Files

	b        *httpd.Builder
	settings *conf.Section[settings]
}

// Declare adds the module's directives, try_files and index to a load.
func Declare(b *httpd.Builder) *Module {
	m := &Module{Files: declareFiles(b), b: b}
	m.settings = conf.Declare(b.Schema, httpd.CoreModule, []conf.Directive[settings]{{
		Name: "etag", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *settings) *bool { return &s.etag }),
		Doc: "Gives files an `ETag`.",
	}})
	b.EachLocation(confine)
	m.declareTryFiles()
	m.declareIndex()
	return m
}

// ServeFiles makes files the content of last resort. Call it after the other Content modules.
func (m *Module) ServeFiles() {
	m.b.EachLocation(func(loc *httpd.Location) error {
		if loc.Content == nil {
			loc.On(httpd.Content, m.Sender(loc).serve)
		}
		return nil
	})
}

// A Sender sends files with one location's settings.
type Sender struct {
	files *Files
	etag  bool
}

// Sender returns the sender for a location.
func (m *Module) Sender(loc *httpd.Location) Sender {
	return Sender{m.Files, m.settings.At(loc.Scope).etag}
}

// IsRead tells the methods that files answer.
func IsRead(method string) bool { return method == "GET" || method == "HEAD" }

func (s Sender) serve(r *httpd.Request) httpd.Result {
	if !IsRead(r.Method) && r.Method != "POST" {
		return httpd.StatusNotAllowed
	}
	if strings.HasSuffix(r.URI, "/") {
		return httpd.Next
	}
	path, ok := r.MapPath()
	if !ok {
		return httpd.StatusInternalServerError
	}
	f, err := s.files.Open(r, path)
	if err != nil {
		return Failure(r, path, err)
	}
	defer f.Close()
	switch {
	case f.IsDir():
		return r.RedirectToDirectory(r.Arena.Join(r.URI, "/"))
	case !f.IsRegular():
		r.Logf(logging.Crit, `"%s" is not a regular file`, path)
		return httpd.StatusNotFound
	case r.Method == "POST":
		return httpd.StatusNotAllowed
	}
	return s.Send(r, f)
}

// Send answers with a regular file.
func (s Sender) Send(r *httpd.Request, f OpenFile) httpd.Result {
	if res := r.DiscardBody(); res != httpd.Next {
		return res
	}
	out := &r.Out
	out.Status = httpd.StatusOK
	out.Length = f.Size
	out.AllowRanges = true
	r.GuessContentType()
	// From the date of an error page, caches would guess how long the error lasts.
	if r.Status() == httpd.StatusOK {
		out.Header.Set(header.LastModified, r.Arena.End(header.AppendDate(r.Arena.Begin(32), f.Modified)))
	}
	if s.etag {
		tag := strconv.AppendInt(append(r.Arena.Begin(40), '"'), f.Modified, 16)
		out.Header.Set(header.ETag, r.Arena.End(append(strconv.AppendInt(append(tag, '-'), f.Size, 16), '"')))
	}
	if res := r.SendHeader(); res != httpd.Next {
		return res
	}
	return httpd.Outcome(r.WriteFile(f.File, 0, f.Size, httpd.Last))
}
