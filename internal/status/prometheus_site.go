package status

import (
	"math"

	"warmline/internal/metric"
)

// routes yields those that have had a request. The others have no series.
func (e *exposition) routes(yield func(*Usage, metric.Labels) bool) {
	for i := range e.Sites {
		site := &e.Sites[i]
		for _, route := range site.Routes {
			if !yield(route.Usage, none.With("site", site.Name).With("route", route.Name)) {
				return
			}
		}
	}
}

func (e *exposition) eachRoute(name, help string, write func(*Usage, metric.Labels)) {
	e.Family("route_"+name, help)
	for u, labels := range e.routes {
		write(u, labels)
	}
}

func (e *exposition) responses(labels metric.Labels, codes *metric.Codes) {
	for status, n := range codes.All {
		e.Count(labels, "code", metric.CodeName(status), n)
	}
}

func (e *exposition) routeCounters() {
	e.eachRoute("responses_total", "Requests that have ended, by the status in the access log.", func(u *Usage, l metric.Labels) {
		e.responses(l, &u.Responses)
	})
	e.eachRoute("outcomes_total", "Requests, by what the client got.", func(u *Usage, l metric.Labels) {
		o := &u.Outcomes
		for outcome, n := range [...]int64{o.Served, o.Error, o.Cut, o.GaveUp, o.Limited} {
			e.Count(l, "outcome", metric.Outcome(outcome).String(), n)
		}
	})
	e.eachRoute("bytes_total", "Bytes from and to clients, with headers.", func(u *Usage, l metric.Labels) {
		e.Count(l, "direction", "received", u.ReceivedBytes)
		e.Count(l, "direction", "sent", u.SentBytes)
	})
	e.eachRoute("cache_requests_total", "Requests that a cache was asked about, by $upstream_cache_status.", func(u *Usage, l metric.Labels) {
		if u.Cache != (CacheResults{}) {
			for i, n := range u.Cache.InOrder() {
				e.Count(l, "status", metric.CacheResults[i], n)
			}
		}
	})
	e.eachRoute("cache_write_failures_total", "Responses that a cache failed to write.", func(u *Usage, l metric.Labels) {
		if u.Cache != (CacheResults{}) {
			e.Sample(l, float64(u.Unstored))
		}
	})
	e.eachRoute("refusals_total", "Requests that a limit refused.", func(u *Usage, l metric.Labels) {
		if u.Refused != (Refusals{}) {
			e.Count(l, "limit", "limit_req", u.Refused.Requests)
			e.Count(l, "limit", "limit_conn", u.Refused.Connections)
		}
	})
	e.HistogramFamily("route_duration_seconds", "Time from a request's first byte to its response's last.")
	for u, labels := range e.routes {
		e.Histogram(labels, &metric.Histogram{Micros: int64(math.Round(float64(u.Duration.Sum) * 1e6)), Counts: u.Duration.Buckets})
	}
}

func (e *exposition) tls() {
	e.Family("site_tls_handshakes_total", "TLS handshakes with the site's clients.")
	for i := range e.Sites {
		if site := &e.Sites[i]; site.Usage != nil && site.Handshakes != (Handshakes{}) {
			labels := none.With("site", site.Name)
			for i, n := range [...]int64{site.Handshakes.Full, site.Handshakes.Resumed, site.Handshakes.Failed} {
				e.Count(labels, "result", metric.HandshakeResults[i], n)
			}
		}
	}
	e.Family("certificate_expiry_time_seconds", "When a certificate in use expires, since the Unix epoch.")
	for _, c := range e.Certificates {
		e.Sample(none.With("file", c.File).With("subject", c.Subject), float64(c.Expires.Unix()))
	}
}
