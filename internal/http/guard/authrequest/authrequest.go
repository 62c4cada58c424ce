// Package authrequest is auth_request: a subrequest decides who gets in.
package authrequest

import (
	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

type assignment struct {
	variable *session.Variable
	value    *session.Template
}

type settings struct {
	uri         string
	assignments []assignment
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_auth_request_module", []conf.Directive[settings]{{
		Name: "auth_request", In: conf.AnyLevel, Default: "off",
		Set: conf.String("uri | off", func(s *settings) *string { return &s.uri }),
		Doc: "Lets a request in if a subrequest answers 2xx. Its 401 or 403 goes to the client; anything else is a 500.",
	}, {
		Name: "auth_request_set", In: conf.AnyLevel,
		Set: conf.List("$variable value", 2, 2, func(s *settings) *[]assignment { return &s.assignments },
			func(c *conf.Call) (a assignment, err error) {
				a.variable, err = b.Assigned(c, c.Args[0])
				if err == nil {
					a.value, err = b.Template(c, c.Args[1])
				}
				return a, err
			}),
		Doc: "Sets a variable from that subrequest's, such as `$upstream_http_x_user`.",
	}})
	handler := conf.Memo(func(s *settings) httpd.Handler { return s.check })
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); s.uri != "off" && s.uri != "" {
			loc.On(httpd.Access, handler(s))
		}
		return nil
	})
}

func (s *settings) check(r *httpd.Request) httpd.Result {
	sub := r.Subrequest(s.uri, "", nil)
	if sub == nil {
		return httpd.StatusInternalServerError
	}
	defer sub.Release()
	sub.RunWithoutBody()
	for _, a := range s.assignments {
		text := r.Arena.Join(sub.Expand(a.value)) // a copy, which outlives the subrequest
		r.AssignFrom(a.variable, text, a.value, &sub.Session)
	}
	switch status := sub.Out.Status; {
	case status >= 200 && status < 300 && sub.HeaderSent():
		return httpd.Allow
	case status == httpd.StatusUnauthorized:
		for _, f := range sub.Out.Header {
			if f.ID == header.WWWAuthenticate {
				r.Out.Header.Add(f.ID, r.Arena.Join(f.Value))
			}
		}
		return httpd.StatusUnauthorized
	case status == httpd.StatusForbidden, status == httpd.StatusClientClosed, status == httpd.StatusClose:
		return httpd.Result(status)
	}
	r.Logf(logging.Error, "auth request unexpected status: %d", sub.Out.Status)
	return httpd.StatusInternalServerError
}
