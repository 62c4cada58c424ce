package status

import (
	"fmt"

	"warmline/internal/upstream/pool"
)

// The verdicts here are about what a backend does.

func backendCloses(_ *Report, s *Server) *Verdict {
	c := &s.InWindow
	closes := c.Closes[pool.ClosedByResponse]
	// Some close without saying so, which shows as connections that end before any reuse.
	if silent := c.Closes[pool.ClosedByPeer] + c.Closes[pool.ClosedStale]; !s.ClosedWhenIdle && silent*10 >= c.Requests*9 {
		closes += silent
	}
	if closes < leastEvidence || closes*10 < c.Requests {
		return nil
	}
	summary := "closes the connection after every response."
	if closes*10 < c.Requests*9 {
		summary = "closes the connection after many of its responses."
	}
	return &Verdict{
		Kind: BackendCloses, Severity: Warning, Summary: summary,
		Evidence: fmt.Sprintf("%d of %s ended their connection, though they asked to keep it.", closes, count(c.Requests, "request")),
		Fix: "Turn keep-alive on in the backend (gunicorn: `--threads 2`; Apache: `KeepAlive On`), " +
			"and have it answer in HTTP/1.1, with a length or in chunks.",
	}
}

func backendRequestLimit(_ *Report, s *Server) *Verdict {
	const leastCloses, harmless = 3, 100
	c := &s.InWindow
	closes := c.Closes[pool.ClosedBackendLimit]
	// A few closes among many connections are errors or a restart, not a limit.
	if closes < leastCloses || c.UntilLimit*3 < c.Requests || c.Closes[pool.ClosedByResponse] > closes {
		return nil
	}
	limit := (c.UntilLimit + closes/2) / closes
	v := &Verdict{
		Kind: BackendRequestLimit, Severity: Notice,
		Summary:  fmt.Sprintf("closes each connection after %s.", count(limit, "request")),
		Evidence: fmt.Sprintf("It ended %s, which had carried %d requests.", count(closes, "connection"), c.UntilLimit),
		Fix:      "Raise its limit (Tomcat: `maxKeepAliveRequests`; Apache: `MaxKeepAliveRequests`; nginx: `keepalive_requests`).",
	}
	if limit < harmless {
		v.Severity = Warning
	}
	return v
}

func backendIdleTimeout(_ *Report, s *Server) *Verdict {
	c := &s.InWindow
	theirs := c.Closes[pool.ClosedByPeer] + c.Closes[pool.ClosedStray] + c.Closes[pool.ClosedStale]
	ours := c.Closes[pool.ClosedIdleLimit]
	if s.IdleLimit == 0 || theirs+ours == 0 {
		return nil
	}
	return &Verdict{
		Kind: BackendIdleTimeout, Severity: Notice,
		Summary:  fmt.Sprintf("closes idle connections after %v.", s.IdleLimit),
		Evidence: fmt.Sprintf("It closed %s, and warmline retired %d ahead of it.", count(theirs, "idle connection"), ours),
		Fix: "No request need fail for it. For more reuse, raise the backend's idle timeout above `keepalive_timeout` " +
			"(gunicorn: `--keep-alive`; Node.js: `server.keepAliveTimeout`; Tomcat: `keepAliveTimeout`).",
	}
}

func strayBytes(_ *Report, s *Server) *Verdict {
	c := &s.InWindow
	closes := c.Closes[pool.ClosedStray]
	if !matters(closes, c.Requests) || s.ClosedWhenIdle { // some announce their idle timeout with a 408
		return nil
	}
	return &Verdict{
		Kind: StrayBytes, Severity: Warning, Summary: "sends bytes beyond the end of its responses.",
		Evidence: fmt.Sprintf("%s could not be reused for that.", count(closes, "connection")),
		Fix:      "Look in the backend for a wrong `Content-Length`, or a body in a 204, a 304 or an answer to HEAD.",
	}
}

func staleConnections(_ *Report, s *Server) *Verdict {
	c := &s.InWindow
	lost := c.Failures[pool.FaultStale] - c.Retries[pool.FaultStale]
	if lost <= 0 {
		return nil
	}
	return &Verdict{
		Kind: StaleConnections, Severity: Warning, Summary: "dropped reused connections under requests that could not be sent again.",
		Evidence: fmt.Sprintf("%s failed; %d more went again on a new connection.", count(lost, "request"), c.Retries[pool.FaultStale]),
		Fix: "Look for crashes or restarts of the backend; `warmline drain` takes it out first. " +
			"If its POSTs are safe to repeat, add `non_idempotent` to `proxy_next_upstream`.",
	}
}

func pinnedWorkers(_ *Report, s *Server) *Verdict {
	// A backend that stalls once can seem to have a capacity, so requests must have had to wait for it.
	if s.Capacity == 0 || s.InWindow.Queued < fewest {
		return nil
	}
	return &Verdict{
		Kind: PinnedWorkers, Severity: Warning,
		Summary: fmt.Sprintf("has its workers pinned: it serves only %s at a time.", count(s.Capacity, "connection")),
		Evidence: fmt.Sprintf("New connections got no answer until others were closed; %s waited in the proxy for one.",
			count(s.InWindow.Queued, "request")),
		Fix: "Give it more workers (php-fpm: `pm.max_children`; Tomcat: `maxThreads` and `maxConnections`). " +
			fmt.Sprintf("Or write `max_conns=%d` on the server, with a `zone` and a `queue`.", s.Capacity),
	}
}
