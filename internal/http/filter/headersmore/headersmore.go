// Package headersmore is the headers-more module: it replaces and removes fields of responses and requests.
package headersmore

import (
	"slices"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
)

// settings holds a block's commands after those of the blocks around it.
type settings struct{ commands []command }

// A Module is the module of one load.
type Module struct {
	b                   *httpd.Builder
	responses, requests *conf.Section[settings]
}

// Declare adds the directives to a load. The methods add the handlers, each at its place in the module list.
func Declare(b *httpd.Builder) *Module {
	const module = "ngx_http_headers_more_filter_module"
	directive := func(name, syntax string, g grammar, doc string) conf.Directive[settings] {
		return conf.Directive[settings]{
			Name: name, In: conf.AnyLevel | conf.LocationIf, Doc: doc,
			Set: conf.Each(syntax, 1, conf.Many, func(s *settings, c *conf.Call) error {
				cmd, err := g.parse(b, c)
				s.commands = append(slices.Clip(s.commands), cmd)
				return err
			}),
		}
	}
	return &Module{
		b: b,
		responses: conf.Declare(b.Schema, module, []conf.Directive[settings]{
			directive("more_set_headers", "[-s statuses] [-t types] [-a] 'name: value' ...", grammar{options: "sta"},
				"Replaces or adds fields of any response; with `-a`, adds. An empty value removes. Outer blocks' directives apply first."),
			directive("more_clear_headers", "[-s statuses] [-t types] name ...", grammar{options: "st", clears: true},
				"Removes fields of a response. A name may end in `*`."),
		}),
		requests: conf.Declare(b.Schema, module, []conf.Directive[settings]{
			directive("more_set_input_headers", "[-t types] [-r] 'name: value' ...", grammar{options: "tr"},
				"Replaces or adds fields of the request, after its location's rewrites; with `-r`, only replaces."),
			directive("more_clear_input_headers", "[-t types] name ...", grammar{options: "tr", clears: true},
				"Removes fields of the request. A name may end in `*`."),
		}),
	}
}

// EditResponses adds the header filter. It goes before that of add_header.
func (m *Module) EditResponses() {
	filter := conf.Memo(func(s *settings) httpd.Handler { return s.editResponse })
	m.b.EachLocation(func(loc *httpd.Location) error {
		if s := m.responses.At(loc.Scope); len(s.commands) > 0 {
			loc.OnHeader(filter(s))
		}
		return nil
	})
}

// EditRequests adds the handler that ends the Rewrite phase.
func (m *Module) EditRequests() {
	// An "if" may have moved the request since the phase began.
	var byLocation []*settings
	edit := func(r *httpd.Request) httpd.Result { return byLocation[r.Loc.Index].editRequest(r) }
	m.b.EachLocation(func(loc *httpd.Location) error {
		if m.requests.Written() {
			byLocation = append(byLocation, m.requests.At(loc.Scope))
			loc.On(httpd.Rewrite, edit)
		}
		return nil
	})
}
