package status

import (
	"fmt"

	"warmline/internal/upstream/pool"
)

// The verdicts here blame the configuration.

func poolTooSmall(r *Report, u *Upstream) []Verdict {
	c, p := &u.InWindow, &u.Policy
	evicted := c.Closes[pool.ClosedPoolFull]
	dials := c.Dials[pool.DialedEmpty]
	// A single burst opens its connections once, whatever the size.
	if !matters(min(evicted, dials-int64(u.Peak*r.Loops)), c.Requests) {
		return nil
	}
	demand := 0
	for i := range u.Servers {
		if s := &u.Servers[i]; s.InWindow.Requests > 0 {
			demand += s.Needed
		}
	}
	limit := p.Size
	needed := max(u.Peak, (demand+r.Loops-1)/r.Loops)
	fix := "Write `keepalive %d;`, or `keepalive auto;` to let it follow the load."
	if p.Auto {
		limit = p.Max
		needed = max(u.Peak*r.Loops, demand)
		fix = "Write `max=%d`, or remove `max=`."
	}
	if needed <= limit { // the connections are of several kinds, which cannot stand in for each other
		needed = 2 * limit
	}
	return []Verdict{{
		Kind: PoolTooSmall, Severity: Warning, Where: u.Where, Fix: fmt.Sprintf(fix, needed),
		Summary: fmt.Sprintf(`The pool of "%s" is too small: it keeps %d and needs %d.`, u.Name, limit, needed),
		Evidence: fmt.Sprintf("It closed %s for want of room and opened %d; %s of requests reused one.",
			count(evicted, "connection"), dials, share(c.Reused, c.Requests)),
	}}
}

func poolOff(_ *Report, u *Upstream) []Verdict {
	c := &u.InWindow
	dials := c.Dials[pool.DialedUnpooled]
	if u.Policy.Sessions || !matters(dials, c.Requests) {
		return nil
	}
	v := Verdict{
		Kind: PoolOff, Severity: Notice, Where: u.Where,
		Summary:  fmt.Sprintf(`Connections to "%s" are not pooled.`, u.Name),
		Evidence: fmt.Sprintf("%d of %s had a connection of their own.", dials, count(c.Requests, "request")),
		Fix: "FastCGI needs `fastcgi_keep_conn on;`. Under `proxy_next_upstream off;`, and for gRPC, the server must be in an " +
			"`upstream` block. uwsgi and SCGI cannot reuse connections.",
	}
	if !u.Policy.Keeps() {
		v.Severity = Warning
		v.Fix = "Replace `keepalive 0;` with `keepalive auto;`."
	}
	return []Verdict{v}
}

func noUpstream(r *Report, u *Upstream) []Verdict {
	// Fewer dials than this cost nothing that anyone would notice.
	const leastPerSecond = 1
	c := &u.InWindow
	dials := c.Dials[pool.DialedNoUpstream]
	if !matters(dials, c.Requests) || float64(dials) < leastPerSecond*float64(r.Window) {
		return nil
	}
	v := Verdict{
		Kind: NoUpstream, Severity: Notice, Where: u.Where,
		Summary: fmt.Sprintf("An `upstream` block would save many connections to \"%s\".", u.Name),
		Evidence: fmt.Sprintf("%d of %s had a connection of their own. Without a block, only a GET or OPTIONS without a body reuses one, and FastCGI never does.",
			dials, count(c.Requests, "request")),
		Fix: fmt.Sprintf("Write `upstream NAME { server %s; }`, and pass to that name. `Host` then has that name, unless `proxy_set_header` sets it.", u.Name),
	}
	if u.Where == "" { // addresses from variables have no line of their own
		v.Fix = "Write an `upstream` block for each backend, and make the variable give its name."
	}
	return []Verdict{v}
}

func requestClose(_ *Report, u *Upstream) (verdicts []Verdict) {
	c := &u.InWindow
	closes := c.Closes[pool.ClosedAsked]
	if !matters(closes, c.Requests) || !u.Policy.Keeps() {
		return nil
	}
	v := Verdict{
		Kind: RequestClose, Severity: Warning,
		Summary:  fmt.Sprintf("The configuration asks \"%s\" to close, with `Connection: close` or HTTP/1.0.", u.Name),
		Evidence: fmt.Sprintf("%d of %s ended their connection this way.", closes, count(c.Requests, "request")),
		Fix:      "Run `warmline check` to find the line.",
	}
	if len(u.CloseCauses) == 0 {
		return []Verdict{v}
	}
	for _, cause := range u.CloseCauses {
		v.Where = Printable(cause.Where)
		v.Fix = Printable(cause.Remedy)
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func retiredEarly(_ *Report, u *Upstream) (verdicts []Verdict) {
	c, p := &u.InWindow, &u.Policy
	for _, limit := range []struct {
		reason         pool.CloseReason
		low            bool
		directive, fix string
	}{
		{pool.ClosedRequests, p.Requests < 100, "keepalive_requests", "1000"},
		{pool.ClosedLifetime, p.Lifetime.Minutes() < 1, "keepalive_time", "1h"},
		{pool.ClosedIdleTimeout, p.IdleTimeout.Seconds() < 10, "keepalive_timeout", "60s"},
	} {
		if closes := c.Closes[limit.reason]; limit.low && matters(min(closes, c.Dials[pool.DialedEmpty]-int64(u.Peak)), c.Requests) {
			verdicts = append(verdicts, Verdict{
				Kind: RetiredEarly, Severity: Warning, Where: u.BlockAt,
				Summary:  fmt.Sprintf("`%s` ends the connections of \"%s\" early.", limit.directive, u.Name),
				Evidence: fmt.Sprintf("It closed %s; %s of requests reused one.", count(closes, "connection"), share(c.Reused, c.Requests)),
				Fix:      fmt.Sprintf("Write `%s %s;` in the upstream block.", limit.directive, limit.fix),
			})
		}
	}
	return verdicts
}
