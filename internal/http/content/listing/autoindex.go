package listing

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/content/static"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

type format uint8

const (
	asHTML format = iota
	asXML
	asJSON
	asJSONP
)

var contentTypes = [...]string{asHTML: "text/html", asXML: "text/xml", asJSON: "application/json", asJSONP: "application/javascript"}

type settings struct {
	on, exactSize, localTime bool
	format                   format
}

// DeclareAutoindex adds autoindex to a load. It comes after index.
func DeclareAutoindex(b *httpd.Builder) {
	section := conf.Declare(b.Schema, "ngx_http_autoindex_module", []conf.Directive[settings]{{
		Name: "autoindex", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.on }),
		Doc: "Lists a folder that has no index file.",
	}, {
		Name: "autoindex_format", In: conf.AnyLevel, Default: "html",
		Set: conf.Enum(func(s *settings) *format { return &s.format },
			map[string]format{"html": asHTML, "xml": asXML, "json": asJSON, "jsonp": asJSONP}),
		Doc: "The listing's format. `jsonp` calls the function in the `callback` argument.",
	}, {
		Name: "autoindex_exact_size", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *settings) *bool { return &s.exactSize }),
		Doc: "With `off`, the page rounds sizes to K, M or G.",
	}, {
		Name: "autoindex_localtime", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.localTime }),
		Doc: "Shows times on the page in the local zone, not in UTC.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); s.on {
			loc.On(httpd.Content, s.serve)
		}
		return nil
	})
}

func isCallback(name string) bool {
	const longest = 128
	return len(name) <= longest && strings.Trim(header.Lower(name), "abcdefghijklmnopqrstuvwxyz0123456789_.") == ""
}

func (s *settings) serve(r *httpd.Request) httpd.Result {
	if !strings.HasSuffix(r.URI, "/") || !static.IsRead(r.Method) {
		return httpd.Next
	}
	if res := r.DiscardBody(); res != httpd.Next {
		return res
	}
	p := page{settings: *s, title: r.URI}
	if s.format == asJSONP {
		p.callback, _ = r.Arg("callback")
		if p.callback == "" {
			p.format = asJSON
		} else if !isCallback(p.callback) {
			r.Logf(logging.Info, `client sent invalid callback name: "%s"`, p.callback)
			return httpd.StatusBadRequest
		}
	}
	entries, res := list(r)
	if res != httpd.Next {
		return res
	}
	r.Out.Status = httpd.StatusOK
	r.Out.ContentType = contentTypes[p.format]
	if p.format == asXML {
		r.Out.Charset = "utf-8"
	}
	if res := r.SendHeader(); res != httpd.Next {
		return res
	}
	p.isUTF8 = header.EqualFold(r.Out.Charset, "utf-8")
	var body []byte
	loop.Computing.RunAlways(r.Task, func() {
		slices.SortFunc(entries, foldersFirst)
		body = p.render(entries)
	})
	for piece := range slices.Chunk(body, 64<<10) {
		if r.Write(piece, httpd.More) != nil {
			return httpd.Abort
		}
		r.Task.Spend(len(piece))
	}
	return httpd.Outcome(r.Write(nil, httpd.Last))
}

func foldersFirst(x, y entry) int {
	switch {
	case x.mode.IsDir() == y.mode.IsDir():
		return strings.Compare(x.name, y.name)
	case x.mode.IsDir():
		return -1
	}
	return 1
}
