package static

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
)

type indexSettings struct{ names []*session.Template }

func (m *Module) declareIndex() {
	b, files := m.b, m.Files
	section := conf.Declare(b.Schema, "ngx_http_index_module", []conf.Directive[indexSettings]{{
		Name: "index", In: conf.AnyLevel, Default: "index.html",
		Set: conf.Each("file ...", 1, conf.Many, func(s *indexSettings, c *conf.Call) error {
			if slices.Contains(c.Args, "") {
				return c.Errorf(`index "" in "index" directive is invalid`)
			}
			names, err := b.Templates(c, c.Args)
			conf.Append(c, &s.names, names...)
			return err
		}),
		Doc: "Files to look for when the URI ends in a slash.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); loc.Content == nil {
			loc.On(httpd.Content, func(r *httpd.Request) httpd.Result { return s.find(r, files) })
		}
		return nil
	})
}

func (s *indexSettings) find(r *httpd.Request, files *Files) httpd.Result {
	if !strings.HasSuffix(r.URI, "/") || !IsRead(r.Method) && r.Method != "POST" {
		return httpd.Next
	}
	for i, template := range s.names {
		name := r.Expand(template)
		if !r.Confined(name, template) {
			continue
		}
		if strings.HasPrefix(name, "/") {
			return r.InternalRedirect(name, r.Args)
		}
		dir, ok := r.MapPath()
		if !ok {
			return httpd.StatusInternalServerError
		}
		path := r.Arena.Join(dir, name)
		_, err := files.Stat(r, path)
		if err == nil {
			return r.InternalRedirect(r.Arena.Join(r.URI, name), r.Args)
		}
		if !errors.Is(err, unix.ENOENT) {
			return Failure(r, path, err)
		}
		if i == 0 {
			if _, err := files.Stat(r, dir); IsMissing(err) {
				return Failure(r, path, err)
			}
		}
	}
	return httpd.Next
}
