package check

import (
	"fmt"
	"slices"
	"strings"

	"warmline/internal/conf"
)

// A protocol is named by the prefix of its directives.
type protocol string

const (
	proxy     protocol = "proxy"
	grpc      protocol = "grpc"
	fastCGI   protocol = "fastcgi"
	uwsgi     protocol = "uwsgi"
	scgi      protocol = "scgi"
	memcached protocol = "memcached"
)

var protocols = map[string]protocol{"proxy_pass": proxy, "grpc_pass": grpc, "fastcgi_pass": fastCGI,
	"uwsgi_pass": uwsgi, "scgi_pass": scgi, "memcached_pass": memcached}

// A route is a *_pass directive where it stands.
type route struct {
	*checker
	scope    *scope
	pass     *conf.Node
	protocol protocol
	script   *script
}

// A tally is a cause, and how many kinds of request it applies to.
type tally struct {
	Finding
	cases int
}

func (c *checker) checkRoute(rt *route) {
	var tallies []*tally
	byKey := map[findingKey]*tally{}
	cases, reused := 0, 0
	for r, more := (&request{route: rt}), true; more; more = r.next() {
		if cases == maxCases {
			c.warn(c.finding(Incomplete, rt.pass.Pos, fmt.Sprintf("Its variables make more than %d cases. The answer covers only so many.", maxCases), ""))
			break
		}
		r.begin()
		causes := r.causes()
		cases++
		if len(causes) == 0 {
			reused++
		}
		for _, cause := range causes {
			if byKey[cause.key()] == nil {
				byKey[cause.key()] = &tally{Finding: cause}
				tallies = append(tallies, byKey[cause.key()])
			}
			byKey[cause.key()].add(cause)
		}
	}
	if rt.protocol == proxy {
		rt.warnOfLostHeaders(slices.ContainsFunc(tallies, func(t *tally) bool { return t.Kind == HeadersDiscarded }))
	}
	l := Location{Pass: rt.pass.Name + " " + rt.pass.Args[0], Where: rt.pass.String(), Reuse: Sometimes, Causes: []Finding{}}
	l.Server, l.Location = rt.scope.names()
	switch reused {
	case 0:
		l.Reuse = Never
	case cases:
		l.Reuse = Always
	}
	for _, t := range tallies {
		if t.cases == cases {
			t.When = nil
		}
		l.Causes = append(l.Causes, t.Finding)
		c.Defeated = c.Defeated || t.Defeats
	}
	c.Locations = append(c.Locations, l)
}

func (t *tally) add(cause Finding) {
	const mostShown = 8
	t.cases++
	t.Defeats = t.Defeats || cause.Defeats
	if len(t.When) < mostShown {
		t.When = union(t.When, cause.When)
	} else if len(cause.When) > 0 && !slices.Contains(t.When, cause.When[0]) {
		t.When = union(t.When, []string{"in further cases"})
	}
}

// causes returns all that keeps the request's connection from being reused.
func (r *request) causes() (causes []Finding) {
	to := r.destination()
	add := func(found []Finding, when []string) {
		for _, f := range found {
			if len(when) > 0 {
				f.When = []string{strings.Join(when, " and ")}
			}
			f.Defeats = to.upstream != nil && to.upstream.asksForPool() || r.protocol == fastCGI && r.scope.isOn("fastcgi_keep_conn")
			causes = append(causes, f)
		}
	}
	if r.protocol == uwsgi || r.protocol == scgi {
		add([]Finding{r.finding(Unpoolable, r.pass.Pos, fmt.Sprintf("`%s` never reuses a connection.", r.pass.Name),
			"Have the backend speak HTTP, and use `proxy_pass`; or give it a Unix socket, which needs no ports.")}, nil)
		return causes
	}
	if to.upstream != nil {
		add(to.upstream.causes, to.when)
	} else {
		add(r.withoutBlock(to))
	}
	switch {
	case r.protocol == proxy:
		add(r.httpCauses())
	case r.protocol == fastCGI && !r.scope.isOn("fastcgi_keep_conn"):
		add([]Finding{r.finding(NoKeepConn, r.blame("fastcgi_keep_conn"), "FastCGI closes after each request unless it is told not to.",
			r.keepConnFix())}, nil)
	}
	if to.upstream != nil && len(causes) == 0 {
		to.upstream.use(r, to)
	}
	return causes
}

func (r *route) keepConnFix() string {
	if r.Target == Warmline {
		return "Write `fastcgi_keep_conn on;`."
	}
	return "Write `fastcgi_keep_conn on;`. Each idle connection holds a php-fpm child, so keep `keepalive` times `worker_processes` below `pm.max_children`."
}

// blame returns the directive in force, or the pass directive if the default is.
func (r *route) blame(directive string) conf.Pos {
	if _, n := r.scope.setting(directive, ""); n != nil {
		return n.Pos
	}
	return r.pass.Pos
}

// withoutBlock returns what the lack of an upstream block means for the request, and when.
func (r *request) withoutBlock(to destination) (causes []Finding, when []string) {
	fix := fmt.Sprintf("Write `upstream NAME { server %s; }`, and pass to that name.", to.address)
	if r.Target == OldNginx {
		fix = fmt.Sprintf("Write `upstream NAME { server %s; keepalive 32; }`, and pass to that name.", to.address)
	}
	if u := r.byServer[to.address]; u != nil {
		fix = fmt.Sprintf("Pass to `%s`, which has this server.", u.name)
	} else if strings.Contains(to.address, "$") {
		fix = "Write an `upstream` block for each backend, and make the variable give its name."
	} else if strings.Contains(r.pass.Args[0], "$") && r.Target != OldNginx && r.scope.nearest("resolver") != nil {
		fix = fmt.Sprintf("Write `upstream NAME { zone NAME 64k; server %s resolve; }`, and pass to that name.", to.address)
	}
	if r.protocol == proxy && len(fields(r.scope.nearest(setHeader), "Host")) == 0 {
		fix += " `Host` then has that name, unless `proxy_set_header` sets it."
	}
	retries := string(r.protocol) + "_next_upstream"
	switch _, n := r.scope.setting(retries, ""); {
	case r.Target != Warmline:
		return []Finding{r.finding(NoUpstream, r.pass.Pos, "nginx pools only connections to an `upstream` block.", fix)}, to.when
	case r.protocol == grpc:
		return []Finding{r.finding(NoUpstream, r.pass.Pos, "gRPC connections are pooled only for an `upstream` block.", fix)}, to.when
	case r.protocol == fastCGI:
		return []Finding{r.finding(NoUpstream, r.pass.Pos, "FastCGI connections are pooled only for an `upstream` block, or while local ports run short.", fix)}, to.when
	case n != nil && slices.Contains(n.Args, "off"):
		return []Finding{r.finding(NoRetry, n.Pos, "Reuse is safe because of a retry. Where that is off, only an `upstream` block pools.", fix)}, to.when
	case r.protocol == proxy && r.choose(2) == 1:
		return []Finding{r.finding(NoUpstream, r.pass.Pos, "Without an `upstream` block, only requests that are safe to repeat reuse a connection.", fix)},
			union(to.when, []string{"the request has a body, or is no GET or OPTIONS"})
	}
	return nil, nil
}
