// Package subfilter is sub_filter: it replaces text in a body as that passes through.
package subfilter

import (
	"errors"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
)

// A rule is one sub_filter.
type rule struct{ search, replacement *session.Template }

type settings struct {
	rules               []rule
	types               httpd.TypeSet
	once, keepsModified bool
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_sub_module", []conf.Directive[settings]{{
		Name: "sub_filter", In: conf.AnyLevel,
		Set: conf.List("string replacement", 2, 2, func(s *settings) *[]rule { return &s.rules }, func(c *conf.Call) (rule, error) {
			if c.Args[0] == "" {
				return rule{}, c.Errorf("empty search pattern")
			}
			both, err := b.Templates(c, c.Args)
			if err != nil {
				return rule{}, err
			}
			return rule{both[0], both[1]}, nil
		}),
		Doc: "Replaces a string in the body, without regard to case. Both may hold variables.",
	}, {
		Name: "sub_filter_once", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *settings) *bool { return &s.once }),
		Doc: "Replaces only the first of each string.",
	}, {
		Name: "sub_filter_types", In: conf.AnyLevel,
		Set: httpd.TypeSetter(func(s *settings) *httpd.TypeSet { return &s.types }),
		Doc: "Content types to search, besides `text/html`.",
	}, {
		Name: "sub_filter_last_modified", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.keepsModified }),
		Doc: "Keeps `Last-Modified`, and a weak `ETag`.",
	}})
	filter := conf.Memo(func(s *settings) httpd.Handler { return s.filter })
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); len(s.rules) > 0 {
			loc.OnHeader(filter(s))
		}
		return nil
	})
}

func (s *settings) filter(r *httpd.Request) httpd.Result {
	if r.Out.Length == 0 || r.Out.Tunnel || !s.types.Has(r.Out.ContentType) {
		return httpd.Next
	}
	w := replacers.Get(r)
	w.Reset()
	w.r = r
	w.settings = s
	for i := range s.rules {
		w.search.add(r.Arena.Lower(r.Expand(s.rules[i].search)))
		w.replacements = append(w.replacements, replacement{})
	}
	if w.search.isEmpty() {
		return httpd.Next
	}
	if s.keepsModified {
		r.Out.ClearLength()
		r.WeakenETag()
	} else {
		r.Out.ClearValidators()
	}
	r.AddFilter(w)
	return httpd.Next
}

// A replacement is computed when it is first needed.
type replacement struct {
	text  string
	known bool
}

type replacer struct {
	httpd.Link
	*settings
	r            *httpd.Request
	search       search
	replacements []replacement
	// held may be the start of a match.
	held, out loop.Buffer
}

var replacers = httpd.NewSlot[replacer]()

func (w *replacer) Reset() {
	if w.r != nil {
		w.held.Release(w.r.Loop)
		w.out.Release(w.r.Loop)
	}
	clear(w.search.strings)
	clear(w.replacements)
	*w = replacer{search: search{strings: w.search.strings[:0]}, replacements: w.replacements[:0]}
}

var errVariable = errors.New("a replacement could not be computed")

// batch bounds what is gathered for one write, however much the replacements add.
const batch = 32 << 10

func (w *replacer) Write(p []byte, mode httpd.Mode) error {
	l, joined := w.r.Loop, w.held.Len() > 0
	if joined {
		w.held.Append(l, p)
		p = w.held.Bytes()
	}
	for {
		at, which, work := w.search.next(p, mode == httpd.Last)
		w.r.Task.Spend(work)
		if which == undecided {
			return w.finish(p[:at], p[at:], joined, mode)
		}
		w.out.Append(l, p[:at])
		if which != paused {
			at += len(w.search.strings[which])
			w.out.Append(l, loop.Bytes(w.replace(which)))
			if w.r.Failed() {
				return errVariable
			}
		}
		p = p[at:]
		if w.out.Len() >= batch {
			if err := w.send(httpd.More); err != nil {
				return err
			}
		}
	}
}

func (w *replacer) replace(which int) string {
	found := &w.replacements[which]
	if !found.known {
		*found = replacement{w.r.Expand(w.rules[which].replacement), true}
	}
	if w.once {
		w.search.drop(which)
	}
	return found.text
}

// finish sends the text after a write's last match, and holds what is still undecided.
func (w *replacer) finish(plain, undecided []byte, joined bool, mode httpd.Mode) (err error) {
	l := w.r.Loop
	if w.out.Len() == 0 {
		err = w.Next.Write(plain, mode)
	} else {
		w.out.Append(l, plain)
		err = w.send(mode)
	}
	if joined {
		w.held.Consume(w.held.Len() - len(undecided))
		w.held.Shrink(l)
	} else if len(undecided) > 0 {
		w.held.Append(l, undecided)
	}
	return err
}

func (w *replacer) send(mode httpd.Mode) error {
	defer w.out.Release(w.r.Loop)
	return w.Next.Write(w.out.Bytes(), mode)
}
