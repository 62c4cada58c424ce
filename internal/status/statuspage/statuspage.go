// Package statuspage is warmline_status: metrics, JSON and a live page at one address.
package statuspage

import (
	"io"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/metric"
	"warmline/internal/shared/upstreams"
	"warmline/internal/status"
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
		return h.sendJSON(r)
	case "view":
		return h.sendView(r)
	case "prometheus":
		return h.sendReport(r, metric.ContentType, (*status.Report).WritePrometheus)
	}
	return r.Send(int(httpd.StatusBadRequest), "text/plain", "format must be html, json or prometheus\n")
}

func (h handler) sendReport(r *httpd.Request, contentType string, write func(*status.Report, io.Writer)) httpd.Result {
	asked, l, sending := time.Now(), r.Loop, true
	defer func() { sending = false }()
	recall := func() {
		l.Post(func() {
			if sending {
				r.Outbox.TimeOut()
			}
		})
	}
	return sendPieces(r, contentType, func(out io.Writer) {
		h.monitor.Lend(asked, func(report *status.Report) { write(report, out) }, recall)
	})
}

func (h handler) sendJSON(r *httpd.Request) httpd.Result {
	_, withHistory := r.Arg("history")
	return h.sendReport(r, "application/json", func(shared *status.Report, out io.Writer) {
		report := *shared
		if withHistory {
			report.History = h.monitor.History()
		}
		report.WriteJSON(out)
	})
}

var compressors = sync.Pool{New: func() any {
	zip, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return zip
}}

// sendView compresses the view, most of which repeats, whatever the location says about gzip.
func (h handler) sendView(r *httpd.Request) httpd.Result {
	write := func(report *status.Report, out io.Writer) { writeView(out, report, h.monitor.History()) }
	if !header.HasToken(r.In.Get(header.AcceptEncoding), "gzip") {
		return h.sendReport(r, "application/json", write)
	}
	r.AddHeader(header.New("Content-Encoding", "gzip"))
	res := h.sendReport(r, "application/json", func(report *status.Report, out io.Writer) {
		zip := compressors.Get().(*gzip.Writer)
		defer compressors.Put(zip)
		zip.Reset(out)
		write(report, zip)
		_ = zip.Close() // it fails only if the client has left
	})
	if !r.HeaderSent() {
		r.Out.Header.Delete(header.ContentEncoding) // an error page follows
	}
	return res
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
