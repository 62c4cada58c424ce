// Package emptygif is empty_gif.
package emptygif

import (
	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
)

const pixel = "GIF89a\x01\x00\x01\x00\x80\x01\x00" + // one by one, with two colours
	"\x00\x00\x00\xff\xff\xff" +
	"\x21\xf9\x04\x01\x00\x00\x01\x00" + // the second is transparent
	"\x2c\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02\x4c\x01\x00\x3b"

// modified is the date that browsers have cached from nginx.
const modified = "Mon, 28 Sep 1970 06:00:00 GMT"

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	conf.Declare(b.Schema, "ngx_http_empty_gif_module", []conf.Directive[struct{}]{{
		Name: "empty_gif", In: conf.Location,
		Set: conf.Func("", 0, 0, func(_ *struct{}, c *conf.Call) error {
			b.Handle(c, func(*httpd.Location) (httpd.Handler, error) { return serve, nil })
			return nil
		}),
		Doc: "Answers with a transparent pixel.",
	}})
}

func serve(r *httpd.Request) httpd.Result {
	if r.Method != "GET" && r.Method != "HEAD" {
		return httpd.StatusNotAllowed
	}
	r.Out.Header.Set(header.LastModified, modified)
	return r.Send(httpd.StatusOK, "image/gif", pixel)
}
