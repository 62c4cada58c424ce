// Package earlyread is client_body_early_read, which lets a request be routed by its body.
package earlyread

import (
	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/session"
)

type settings struct{ conditions []*session.Template }

// Declare adds the module to a load. It comes before all others that take part in a phase.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, httpd.CoreModule, []conf.Directive[settings]{{
		Name: "client_body_early_read", In: conf.HTTP | conf.Server,
		Set: conf.Each("string ...", 1, conf.Many, func(s *settings, c *conf.Call) error {
			conditions, err := b.Templates(c, c.Args)
			conf.Append(c, &s.conditions, conditions...)
			return err
		}),
		Doc: "Reads the body before a location is chosen, under the server's settings, if any value is neither empty nor 0.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); s.conditions != nil {
			loc.On(httpd.PostRead, s.read)
			loc.On(httpd.Rewrite, checkSize) // the location may allow less than the server
		}
		return nil
	})
}

func (s *settings) read(r *httpd.Request) httpd.Result {
	if !r.AnyTrue(s.conditions) {
		return httpd.Next
	}
	if res := checkSize(r); res != httpd.Next {
		return res
	}
	return r.ReadBody(false)
}

func checkSize(r *httpd.Request) httpd.Result {
	if limit := r.Core().MaxBodySize; limit > 0 && r.Body.Length() > limit && r.Parent == nil {
		r.Logf(logging.Error, "client intended to send too large body: %d bytes", r.Body.Length())
		r.Body.Discard()
		return httpd.StatusTooLarge
	}
	return httpd.Next
}
