// Package stubstatus is nginx's basic status page.
package stubstatus

import (
	"fmt"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
)

type totals struct{ accepted, handled, requests, reading, writing, waiting int64 }

func (t totals) active() int64 { return t.reading + t.writing + t.waiting }

func gather(r *httpd.Request) (t totals) {
	r.Client.Shard.Runtime.Visit(r.Task, func(shard *engine.Shard) {
		s := &shard.Stats
		t.accepted += s.Accepted
		t.handled += s.Handled
		t.requests += httpd.CountsOn(shard).Requests
		t.reading += s.Reading()
		t.writing += s.Writing()
		t.waiting += s.Waiting()
	})
	return t
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	conf.Declare(b.Schema, "ngx_http_stub_status_module", []conf.Directive[struct{}]{{
		Name: "stub_status", In: conf.Server | conf.Location,
		Set: conf.Func("[on]", 0, 1, func(_ *struct{}, c *conf.Call) error {
			b.Handle(c, func(*httpd.Location) (httpd.Handler, error) { return serve, nil })
			return nil
		}),
		Doc: "Serves counts of client connections and requests.",
	}})
	b.Variable("connections_active", httpd.Counter(func(r *httpd.Request) int64 { return gather(r).active() }))
	b.Variable("connections_reading", httpd.Counter(func(r *httpd.Request) int64 { return gather(r).reading }))
	b.Variable("connections_writing", httpd.Counter(func(r *httpd.Request) int64 { return gather(r).writing }))
	b.Variable("connections_waiting", httpd.Counter(func(r *httpd.Request) int64 { return gather(r).waiting }))
}

func serve(r *httpd.Request) httpd.Result {
	if r.Method != "GET" && r.Method != "HEAD" {
		return httpd.StatusNotAllowed
	}
	t := gather(r)
	return r.Send(httpd.StatusOK, "text/plain", fmt.Sprintf(
		"Active connections: %d \nserver accepts handled requests\n %d %d %d \nReading: %d Writing: %d Waiting: %d \n",
		t.active(), t.accepted, t.handled, t.requests, t.reading, t.writing, t.waiting))
}
