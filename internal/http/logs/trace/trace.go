// Package trace writes the debug level of the error log: each request's head,
// the locations that it passes and its response. debug_connection turns that on for some clients.
package trace

import (
	"fmt"
	"slices"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
	"warmline/internal/shared/realip"
)

type tracer struct{ clients []netaddr.Network }

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	t := new(tracer)
	conf.Declare(b.Schema, "ngx_core_module", []conf.Directive[struct{}]{{
		Name: "debug_connection", In: conf.Events,
		Set: conf.Each("address | CIDR | unix: | name", 1, 1, func(_ *struct{}, c *conf.Call) error {
			networks, err := realip.Networks(b.Builder, c)
			t.clients = append(t.clients, networks...)
			return err
		}),
		Doc: "Traces these clients' requests in the error log, whatever its level.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		if t.clients != nil || loc.ErrorLog.Wants(logging.Debug) {
			loc.On(httpd.Rewrite, t.enter)
			loc.OnLog(t.end)
		}
		return nil
	})
}

// log returns where a request's trace goes.
func (t *tracer) log(r *httpd.Request) logging.ErrorLog {
	if !slices.ContainsFunc(t.clients, func(n netaddr.Network) bool { return n.Contains(r.Client.Remote) }) {
		return r.Loc.ErrorLog
	}
	log := slices.Clone(r.Loc.ErrorLog)
	for i := range log {
		log[i].Level = logging.Debug
	}
	return log
}

func (t *tracer) enter(r *httpd.Request) httpd.Result {
	if log := t.log(r); log.Wants(logging.Debug) {
		line := fmt.Sprintf(`*%d using configuration "%s" (%s) for %s %q`, r.Client.ID, r.Loc.Name, r.Loc.Scope.Pos(), r.Method, redactPath(r.URI))
		if !r.Internal {
			line += describe(r.In)
		}
		log.Write(r.Loop.ID, logging.Debug, line)
	}
	return httpd.Next
}

func (t *tracer) end(r *httpd.Request) {
	if log := t.log(r); log.Wants(logging.Debug) {
		log.Write(r.Loop.ID, logging.Debug, fmt.Sprintf("*%d answered %q with %d%s", r.Client.ID, redactPath(r.URI), r.Status(), describe(r.Out.Header)))
	}
}
