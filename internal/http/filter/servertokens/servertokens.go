// Package servertokens is hide_server_tokens, which GitLab's nginx has from ngx_security_headers.
package servertokens

import (
	"slices"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
)

type settings struct{ hide bool }

// revealing are the fields that name the software behind a response.
var revealing = header.NewSet("Server", "Via", "X-Powered-By", "X-CF-Powered-By", "X-Generator", "X-Page-Speed", "X-Varnish",
	"X-Application-Version", "X-AspNet-Version", "X-AspNetMvc-Version", "X-Jenkins", "X-Hudson",
	"X-Envoy-Upstream-Service-Time", "X-Drupal-Cache", "X-Backend-Server", "X-Rack-Cache")

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_security_headers_module", []conf.Directive[settings]{{
		Name: "hide_server_tokens", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.hide }),
		Doc: "Sends no `Server`, nor the fields in which backends name their software, such as `X-Powered-By` and `Via`.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		if section.At(loc.Scope).hide {
			loc.OnHeader(hide)
		}
		return nil
	})
}

func hide(r *httpd.Request) httpd.Result {
	r.Out.Omitted |= header.MaskOf(header.Server)
	r.Out.Header = slices.DeleteFunc(r.Out.Header, func(f header.Field) bool { return revealing.Has(&f) })
	return httpd.Next
}
