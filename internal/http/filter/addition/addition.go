// Package addition is add_before_body and add_after_body.
package addition

import (
	"errors"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
)

type settings struct {
	before, after string
	types         httpd.TypeSet
}

// Declare adds the module to a load. Its filter follows those that rewrite text, which must not see what it adds.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_addition_module", []conf.Directive[settings]{{
		Name: "add_before_body", In: conf.AnyLevel,
		Set: conf.String("uri", func(s *settings) *string { return &s.before }),
		Doc: "Puts a subrequest's body before that of a 200 response.",
	}, {
		Name: "add_after_body", In: conf.AnyLevel,
		Set: conf.String("uri", func(s *settings) *string { return &s.after }),
		Doc: "Puts one after it.",
	}, {
		Name: "addition_types", In: conf.AnyLevel,
		Set: httpd.TypeSetter(func(s *settings) *httpd.TypeSet { return &s.types }),
		Doc: "Content types to add to, besides `text/html`.",
	}})
	filter := conf.Memo(func(s *settings) httpd.Handler { return s.filter })
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); s.before != "" || s.after != "" {
			loc.OnHeader(filter(s))
		}
		return nil
	})
}

func (s *settings) filter(r *httpd.Request) httpd.Result {
	if r.Parent == nil && r.Out.Status == httpd.StatusOK && s.types.Has(r.Out.ContentType) {
		r.Out.ClearLength()
		r.WeakenETag()
		w := wrappers.Get(r)
		w.r = r
		w.before = s.before
		w.after = s.after
		r.AddFilter(w)
	}
	return httpd.Next
}

type wrapper struct {
	httpd.Link
	r             *httpd.Request
	before, after string
}

var wrappers = httpd.NewSlot[wrapper]()

func (w *wrapper) Reset() { *w = wrapper{} }

func (w *wrapper) Write(p []byte, mode httpd.Mode) error {
	if uri := w.before; uri != "" {
		w.before = ""
		if err := w.include(uri); err != nil {
			return err
		}
	}
	if mode != httpd.Last || w.after == "" {
		return w.Next.Write(p, mode)
	}
	if err := w.Next.Write(p, httpd.Flush); err != nil {
		return err
	}
	if err := w.include(w.after); err != nil {
		return err
	}
	return w.Next.Write(nil, httpd.Last)
}

var errIncomplete = errors.New("an added body is incomplete")

func (w *wrapper) include(uri string) error {
	sub := w.r.Subrequest(uri, "", w.Next)
	if sub == nil {
		return errIncomplete
	}
	defer sub.Release()
	if !sub.Run() {
		return errIncomplete
	}
	return nil
}
