// Package mirror is the mirror directive: copies of a request whose answers are ignored.
package mirror

import (
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
)

type settings struct {
	uris     []string
	withBody bool
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	used := false
	section := conf.Declare(b.Schema, "ngx_http_mirror_module", []conf.Directive[settings]{{
		Name: "mirror", In: conf.AnyLevel,
		Set: conf.Each("uri | off", 1, 1, func(s *settings, c *conf.Call) error {
			used = true
			return addMirror(s, c)
		}),
		Doc: "Sends a copy of each request to a URI, and ignores the answer.",
	}, {
		Name: "mirror_request_body", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *settings) *bool { return &s.withBody }),
		Doc: "Copies the body too, which is then always read whole first.",
	}})
	handler := conf.Memo(func(s *settings) httpd.Handler {
		byLoop := engine.Keep(b, "mirror loads", func() loads { return make(loads, len(b.Runtime.Loops)) })
		return func(r *httpd.Request) httpd.Result { return s.mirror(r, &byLoop[r.Loop.ID]) }
	})
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); len(s.uris) > 0 {
			loc.On(httpd.PreContent, handler(s))
		}
		if used { // a request may end in another location than the one that copied it
			loc.OnLog(awaitCopies)
		}
		return nil
	})
}

func addMirror(s *settings, c *conf.Call) error {
	switch off := c.Args[0] == "off"; {
	case !c.First && (off || s.uris == nil):
		return c.Duplicate()
	case off:
		s.uris = nil
	default:
		conf.Append(c, &s.uris, c.Args[0])
	}
	return nil
}

func (s *settings) mirror(r *httpd.Request, l *load) httpd.Result {
	if r.Parent != nil {
		return httpd.Next
	}
	if s.withBody {
		if res := r.ReadBody(false); res != httpd.Next {
			return res
		}
	}
	for _, uri := range s.uris {
		turn := l.join(r)
		r.Background(func(copied *httpd.Request) {
			turn.await(copied.Task)
			defer l.leave()
			sub := copied.Subrequest(uri, copied.Args, nil)
			defer sub.Release()
			sub.Method = copied.Method
			sub.Run()
		})
	}
	return httpd.Next
}
