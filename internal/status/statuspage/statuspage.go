// Package statuspage is warmline_status: metrics, JSON and a live page at one address.
package statuspage

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/klauspost/compress/gzip"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/shared/upstreams"
	"warmline/internal/status/monitor"
	"warmline/internal/wire/header"
)

// Declare adds the module to a load. It also starts the monitor, which "warmline status" needs in any case.
func Declare(b *httpd.Builder, backends []*upstreams.Set, version string) {
	written := false
	h := handler{monitor.Keep(b, backends, version, &written)}
	declareVTS(b, h, &written)
	conf.Declare(b.Schema, "warmline", []conf.Directive[struct{}]{{
		Name: "warmline_status", In: conf.Location,
		Set: conf.Func("", 0, 0, func(_ *struct{}, c *conf.Call) error {
			written = true
			b.Handle(c, func(*httpd.Location) (httpd.Handler, error) { return h.serve, nil })
			return nil
		}),
		Doc: "Serves Prometheus metrics, JSON and a live page; see [the status page](status.md).",
	}})
	serveAtOwnAddress(b)
}

type handler struct{ monitor *monitor.Monitor }

// admit does what all formats have in common.
func admit(r *httpd.Request) httpd.Result {
	r.CountAs(metric.Uncounted) // or watching an outage would be evidence that clients are served
	if r.Method != "GET" && r.Method != "HEAD" {
		r.AddHeader(header.New("Allow", "GET, HEAD"))
		return httpd.StatusNotAllowed
	}
	r.AddHeader(header.New("Cache-Control", "no-store"))
	r.AddHeader(header.New("X-Content-Type-Options", "nosniff"))
	return httpd.Next
}

func (h handler) serve(r *httpd.Request) httpd.Result {
	if res := admit(r); res != httpd.Next {
		return res
	}
	switch format(r) {
	case "html":
		r.AddHeader(header.New("Content-Security-Policy", page().policy))
		return r.Send(httpd.StatusOK, "text/html; charset=utf-8", page().html)
	case "json":
		_, withHistory := r.Arg("history")
		return sendReport(r, "application/json", func() []byte { return h.json(withHistory) })
	case "view":
		return h.sendView(r)
	case "prometheus":
		return sendReport(r, metric.ContentType, func() []byte { return h.monitor.Report().Prometheus() })
	}
	return r.Send(int(httpd.StatusBadRequest), "text/plain", "format must be html, json or prometheus\n")
}

// reporters keeps a flood of requests for the status from taking every core.
var reporters = loop.Threads{Limit: 2, NewestFirst: true}

func sendReport(r *httpd.Request, contentType string, write func() []byte) httpd.Result {
	var body []byte
	if err := reporters.Run(r.Task, func() { body = write() }); err != nil {
		return r.NotRun(err, "the status report")
	}
	return sendInPieces(r, contentType, body)
}

// sendInPieces lets the loop serve in between: one write of a report with thousands of sites can take 20 ms.
func sendInPieces(r *httpd.Request, contentType string, body []byte) httpd.Result {
	const piece = 128 << 10
	if res := r.DiscardBody(); res != httpd.Next {
		return res
	}
	r.Out.Status = httpd.StatusOK
	r.Out.Length = int64(len(body))
	r.Out.ContentType = contentType
	if res := r.SendHeader(); res != httpd.Next {
		return res
	}
	for ; len(body) > piece; body = body[piece:] {
		if err := r.Write(body[:piece], httpd.More); err != nil {
			return httpd.Outcome(err)
		}
		r.Task.Yield()
	}
	return httpd.Outcome(r.Write(body, httpd.Last))
}

// sendView compresses the view, most of which repeats, whatever the location says about gzip.
func (h handler) sendView(r *httpd.Request) httpd.Result {
	compress := header.HasToken(r.In.Get(header.AcceptEncoding), "gzip")
	var body bytes.Buffer
	err := reporters.Run(r.Task, func() { writeView(&body, newView(h.monitor.Report(), h.monitor.History()), compress) })
	if err != nil {
		return r.NotRun(err, "the status report")
	}
	if compress {
		r.AddHeader(header.New("Content-Encoding", "gzip"))
	}
	return r.Send(httpd.StatusOK, "application/json", loop.View(body.Bytes()))
}

// writeView cannot fail: a view holds only strings and finite numbers.
func writeView(to *bytes.Buffer, v *view, compress bool) {
	if !compress {
		_ = json.NewEncoder(to).Encode(v)
		return
	}
	zip, _ := gzip.NewWriterLevel(to, gzip.BestSpeed)
	_ = json.NewEncoder(zip).Encode(v)
	_ = zip.Close()
}

func format(r *httpd.Request) string {
	if asked, ok := r.Arg("format"); ok {
		return asked
	}
	switch accept, _ := r.In.Named("Accept"); {
	case strings.Contains(accept, "text/html"):
		return "html"
	case strings.Contains(accept, "application/json"):
		return "json"
	}
	return "prometheus"
}

func (h handler) json(withHistory bool) []byte {
	report := *h.monitor.Report()
	if withHistory {
		report.History = h.monitor.History()
	}
	body, _ := json.Marshal(report) // it holds only strings and finite numbers
	return append(body, '\n')
}
