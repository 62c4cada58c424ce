// Package ssi runs the server-side includes in responses.
package ssi

import (
	"cmp"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

const module = "ngx_http_ssi_module"

type settings struct {
	on, silent, keepModified bool
	types                    httpd.TypeSet
	valueLength              int64
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, module, []conf.Directive[settings]{{
		Name: "ssi", In: conf.AnyLevel | conf.LocationIf, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.on }),
		Doc: "Runs the SSI commands in responses. Includes are fetched one after another.",
	}, {
		Name: "ssi_types", In: conf.AnyLevel,
		Set: httpd.TypeSetter(func(s *settings) *httpd.TypeSet { return &s.types }),
		Doc: "Content types to process beside text/html; `*` is any.",
	}, {
		Name: "ssi_silent_errors", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.silent }),
		Doc: "Puts no message in the page where a command has failed.",
	}, {
		Name: "ssi_last_modified", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.keepModified }),
		Doc: "Keeps Last-Modified, and the ETag as a weak one.",
	}, {
		Name: "ssi_value_length", In: conf.AnyLevel, Default: "256",
		Set: conf.Size(func(s *settings) *int64 { return &s.valueLength }),
		Doc: "Longest value of a command's parameter.",
	}})
	for _, name := range []string{"ssi_min_file_chunk", "ssi_ignore_recycled_buffers"} {
		b.Schema.Ignore(module, name, conf.AnyLevel, conf.Form{Syntax: "value", Min: 1, Max: 1}, "A page is always read into memory, piece by piece.")
	}
	b.Variable("date_local", dateIn(time.Local))
	b.Variable("date_gmt", dateIn(time.FixedZone("GMT", 0)))
	filter := conf.Memo(func(s *settings) httpd.Handler { return s.filter })
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); s.on {
			loc.OnHeader(filter(s))
		}
		return nil
	})
}

func (s *settings) filter(r *httpd.Request) httpd.Result {
	out := &r.Out
	if out.Length == 0 || out.Tunnel || !s.types.Has(out.ContentType) {
		return httpd.Next
	}
	if s.keepModified {
		out.ClearLength()
	} else {
		out.ClearValidators()
	}
	if tag := out.Header.Find(header.ETag); tag != nil {
		tag.Value = r.Arena.Join("W/", strings.TrimPrefix(tag.Value, "W/"))
	}
	p := pages.Get(r)
	p.begin(r, s)
	r.AddFilter(p)
	return httpd.Next
}

func dateIn(zone *time.Location) session.Getter {
	return httpd.OfRequest(func(r *httpd.Request) (string, bool) {
		var format string
		if p := pages.Peek(r); p != nil {
			format = p.timeFormat
		}
		format = cmp.Or(format, "%A, %d-%b-%Y %H:%M:%S %Z")
		return r.Arena.End(strftime.AppendFormat(r.Arena.Begin(64), format, r.Loop.Wall().In(zone))), true
	})
}
