package listing

import (
	"math/rand/v2"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/content/static"
	"warmline/internal/http/httpd"
)

// DeclareRandomIndex adds random_index to a load. It comes before index.
func DeclareRandomIndex(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_random_index_module", []conf.Directive[bool]{{
		Name: "random_index", In: conf.Location, Default: "off",
		Set: conf.Flag(func(on *bool) *bool { return on }),
		Doc: "Answers for a folder with one of its files, picked at random.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		if *section.At(loc.Scope) {
			loc.On(httpd.Content, pickFile)
		}
		return nil
	})
}

func pickFile(r *httpd.Request) httpd.Result {
	if !strings.HasSuffix(r.URI, "/") || !static.IsRead(r.Method) && r.Method != "POST" {
		return httpd.Next
	}
	entries, res := list(r)
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !e.mode.IsRegular() })
	if len(entries) == 0 {
		return res
	}
	return r.InternalRedirect(r.Arena.Join(r.URI, entries[rand.IntN(len(entries))].name), r.Args)
}
