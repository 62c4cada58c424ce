// Package postaction is post_action.
package postaction

import (
	"warmline/internal/conf"
	"warmline/internal/http/httpd"
)

type settings struct{ target string }

// Declare adds the directive to a load.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, httpd.CoreModule, []conf.Directive[settings]{{
		Name: "post_action", In: conf.AnyLevel | conf.LocationIf,
		Set: conf.String("uri | @name", func(s *settings) *string { return &s.target }),
		Doc: "Once the response is sent, runs the request again at this URI, and drops that answer.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		loc.PostAction = section.At(loc.Scope).target
		return nil
	})
}
