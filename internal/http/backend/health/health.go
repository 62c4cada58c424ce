// Package health is health_check and match, in NGINX Plus's syntax. A check is
// a request made through its location's own protocol and settings, to each
// server of the location's upstream in turn.
package health

import (
	"fmt"
	"math"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/netaddr"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/escape"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// A check is one health_check directive.
type check struct {
	interval, jitter, keepalive time.Duration
	fails, passes               int
	port                        uint16
	mandatory, persistent       bool
	uri, matchName              string
	grpc                        grpcCheck

	at      conf.Pos
	request httpd.OwnRequest
	relay   *relay.Relay
	judge   judge
	// identity tells which check of a later configuration is the same one.
	identity string
	pool     *pool.Pool
}

// A judge returns what is wrong with a response, or nil.
type judge interface {
	judge(r *httpd.Request, resp *relay.Response, body []byte) error
}

type module struct {
	b       *httpd.Builder
	hub     *relay.Hub
	checks  []*check
	matches map[string]*match
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder, hub *relay.Hub) {
	m := &module{b: b, hub: hub, matches: map[string]*match{}}
	conf.Declare(b.Schema, "ngx_http_upstream_hc_module", []conf.Directive[struct{}]{{
		Name: "health_check", In: conf.Location,
		Set: conf.Each("[parameter ...]", 0, conf.Many, m.addCheck),
		Doc: "Sends requests of its own to each server of the location's upstream, and takes those that fail out; see [upstreams](upstreams.md).",
	}, {
		Name: "match", In: conf.HTTP,
		Set: conf.Each("name", 1, 1, m.addMatch).Block(),
		Doc: "Tests of `status`, `header`, `body` and variables (`require`) that a health check's response must pass.",
	}})
	b.Finish(m.compile)
}

func positive[T int | time.Duration](field *T, parse func(string) (T, bool)) func(string) bool {
	return func(value string) bool { return conf.Into(field, parse)(value) && *field > 0 }
}

func parseURI(uri string) (string, bool) {
	path, _, _ := http1.SplitTarget(uri)
	if !strings.HasPrefix(path, "/") || escape.Line.Needed(uri) {
		return "", false
	}
	_, ok := http1.AppendNormalPath(nil, path, true)
	return uri, ok
}

func (m *module) addCheck(_ *struct{}, c *conf.Call) error {
	k := &check{interval: 5 * time.Second, fails: 1, passes: 1, at: c.Pos}
	err := c.Params(c.Args, conf.Params{
		"interval=":       positive(&k.interval, conf.ParseDuration),
		"jitter=":         conf.Into(&k.jitter, conf.ParseDuration),
		"keepalive_time=": conf.Into(&k.keepalive, conf.ParseDuration),
		"fails=":          positive(&k.fails, conf.ParseNumber),
		"passes=":         positive(&k.passes, conf.ParseNumber),
		"port=":           conf.Into(&k.port, netaddr.ParsePort),
		"uri=":            conf.Into(&k.uri, parseURI),
		"match=":          conf.Into(&k.matchName, conf.ParseText),
		"mandatory":       conf.Present(&k.mandatory),
		"persistent":      conf.Present(&k.persistent),
		"type=":           func(value string) bool { k.grpc.on = value == "grpc"; return k.grpc.on },
		"grpc_service=":   conf.Into(&k.grpc.service, conf.ParseText),
		"grpc_status=":    conf.Into(&k.grpc.status, conf.ParseNumber),
	})
	switch {
	case err != nil:
		return err
	case k.persistent && !k.mandatory:
		return c.Errorf(`"persistent" requires "mandatory"`)
	case k.grpc.on && k.uri+k.matchName != "":
		return c.Errorf(`"type=grpc" cannot be used with "uri" or "match"`)
	case !k.grpc.on && k.grpc != (grpcCheck{}):
		return c.Errorf(`"grpc_service" and "grpc_status" require "type=grpc"`)
	}
	loc := m.b.Location(c.Scope)
	k.request = httpd.OwnRequest{Address: m.b.OwnAddress(loc.Server), Loc: loc, Method: "GET", Target: "/"}
	k.request.Fields.Add(header.UserAgent, m.b.Identity.Name+"/"+m.b.Identity.Version+" (health check)")
	if k.uri != "" {
		k.request.Target = k.uri
	} else if k.grpc.on {
		k.grpc.shape(&k.request)
	}
	m.checks = append(m.checks, k)
	return nil
}

func (m *module) compile() error {
	if len(m.checks) == 0 {
		return nil
	}
	records := engine.Keep(m.b, "health", newRecords)
	seen := map[string]int{}
	for _, k := range m.checks {
		if err := m.resolve(k); err != nil {
			m.b.Schema.Errors.Add(k.at, err)
			continue
		}
		loc := k.request.Loc
		k.identity = fmt.Sprintf("%q %q %q %d %q %v", loc.Server.Name(), loc.Name, k.request.Target, k.port, k.matchName, k.grpc)
		seen[k.identity]++
		k.identity += fmt.Sprint(" ", seen[k.identity])

		// A pool of its own keeps the checks out of the block's figures.
		policy := pool.DefaultPolicy()
		policy.Lifetime = k.keepalive
		policy.IdleTimeout = k.keepalive
		policy.Requests = math.MaxInt
		k.pool = m.hub.Upstreams.NewPool(k.relay.Block.Name + " (health check)")
		k.pool.SetPolicy(policy)

		w := &watcher{check: k, records: records, runtime: m.b.Runtime}
		k.relay.Block.Observers = append(k.relay.Block.Observers, w.follow)
		m.b.OnReplace(w.stop)
	}
	m.b = nil
	return nil
}

func (m *module) resolve(k *check) error {
	k.relay = m.hub.At(k.request.Loc)
	if k.relay == nil || k.relay.Block == nil {
		return k.at.Errorf("health check requires an upstream").
			Hint("the same location needs a directive such as proxy_pass, without variables")
	}
	switch named := m.matches[k.matchName]; {
	case k.grpc.on:
		k.judge = k.grpc
	case k.matchName == "":
		k.judge = &match{tests: []test{statusTest(false, []statusRange{{200, 399}})}}
	case named == nil:
		return k.at.Errorf(`match "%s" not found`, k.matchName).Hint("define it in http: match %s { status 200; }", k.matchName)
	default:
		k.judge = named
	}
	return nil
}
