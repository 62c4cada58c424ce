package static

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
)

type candidate struct {
	name  *session.Template
	isDir bool
}

type tryFiles struct {
	files      *Files
	candidates []candidate
	// When none exists, the answer is status, or if that is 0 the fallback.
	status   httpd.Result
	fallback *session.Template
}

func (m *Module) declareTryFiles() {
	byScope := map[*conf.Scope]*tryFiles{}
	conf.Declare(m.b.Schema, httpd.CoreModule, []conf.Directive[struct{}]{{
		Name: "try_files", In: conf.Server | conf.Location,
		Set: conf.Func("file ... uri | file ... =code", 2, conf.Many, func(_ *struct{}, c *conf.Call) (err error) {
			byScope[c.Scope], err = m.parseTryFiles(c)
			return err
		}),
		Doc: "Serves the first file that exists, or else the last URI or status.",
	}})
	m.b.EachLocation(func(loc *httpd.Location) error {
		if t := byScope[loc.Scope]; t != nil {
			loc.On(httpd.PreContent, t.run)
		}
		return nil
	})
}

func (m *Module) parseTryFiles(c *conf.Call) (t *tryFiles, err error) {
	t = &tryFiles{files: m.Files}
	last := c.Args[len(c.Args)-1]
	for _, arg := range c.Args[:len(c.Args)-1] {
		name, isDir := strings.CutSuffix(arg, "/")
		template, err := m.b.Template(c, name)
		if err != nil {
			return nil, err
		}
		t.candidates = append(t.candidates, candidate{template, isDir})
	}
	if code, ok := strings.CutPrefix(last, "="); ok {
		status, ok := conf.ParseNumber(code)
		t.status = httpd.Result(status)
		if !ok || status < 100 || status > 999 {
			return nil, c.Errorf(`invalid code "%s"`, last)
		}
		return t, nil
	}
	t.fallback, err = m.b.Template(c, last)
	return t, err
}

func (t *tryFiles) run(r *httpd.Request) httpd.Result {
	if _, ok := r.MapPath(); !ok {
		return httpd.StatusInternalServerError
	}
	root, dir := &r.Core().Root, r.DocumentRoot()
	aliased := r.URI[:min(len(root.Replaces), len(r.URI))]
	for _, c := range t.candidates {
		name := r.Expand(c.name)
		if !c.name.IsConstant() {
			name = strings.TrimPrefix(name, aliased)
		}
		if !c.name.IsConstant() && !r.Confined(name, c.name) {
			continue
		}
		path := r.Arena.Join(dir, name)
		stat := (*Files).statForServing
		if c.isDir {
			stat = (*Files).Stat
		}
		info, err := stat(t.files, r, path)
		if loop.NotRun(err) {
			return Failure(r, path, err) // the file may well exist
		}
		if err != nil || info.IsDir() != c.isDir {
			continue
		}
		if !root.Whole {
			r.URI = r.Arena.Join(aliased, name)
		} else if !c.isDir {
			r.URI = name
			r.AppendURIToAlias = true
		}
		return httpd.Next
	}
	if t.status != 0 {
		return t.status
	}
	return r.ForwardFrom(t.fallback, r.Expand(t.fallback))
}
