// Package health is health_check and match for the http block, in NGINX Plus's
// syntax. It says what a check asks, through its location's own protocol and
// settings, and which responses pass. Package probe decides when, and keeps the verdicts.
package health

import (
	"errors"
	"fmt"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/session"
	"warmline/internal/shared/probe"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/escape"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// A check is one health_check directive.
type check struct {
	*probe.Check
	uri, matchName string
	grpc           grpcCheck

	request *httpd.OwnRequest
	relay   *relay.Relay
	test    test
}

// A test returns what is wrong with a response, or nil. The session has the $upstream_* variables of that response.
type test func(s *session.Session, resp *relay.Response, body []byte) error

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

func parseURI(uri string) (string, bool) {
	path, _, _ := http1.SplitTarget(uri)
	if !strings.HasPrefix(path, "/") || escape.Line.Needed(uri) {
		return "", false
	}
	_, ok := http1.AppendNormalPath(nil, path, true)
	return uri, ok
}

func (m *module) addCheck(_ *struct{}, c *conf.Call) (err error) {
	k := &check{}
	k.Check, err = probe.Parse(c, conf.Params{
		"uri=":          conf.Into(&k.uri, parseURI),
		"match=":        conf.Into(&k.matchName, conf.ParseText),
		"type=":         conf.Into(&k.grpc.on, func(value string) (on, valid bool) { return true, value == "grpc" }),
		"grpc_service=": conf.Into(&k.grpc.service, conf.ParseText),
		"grpc_status=":  conf.Into(&k.grpc.status, conf.ParseNumber),
	})
	switch {
	case err != nil:
		return err
	case k.grpc.on && k.uri+k.matchName != "":
		return c.Errorf(`"type=grpc" cannot be used with "uri" or "match"`)
	case !k.grpc.on && k.grpc != (grpcCheck{}):
		return c.Errorf(`"grpc_service" and "grpc_status" require "type=grpc"`)
	}
	k.request = m.b.NewOwnRequest(m.b.Location(c.Scope))
	k.request.Fields.Add(header.UserAgent, m.b.Identity.Name+"/"+m.b.Identity.Version+" (health check)")
	if k.uri != "" {
		k.request.Target = k.uri
	} else if k.grpc.on {
		k.grpc.fillIn(k.request)
	}
	m.checks = append(m.checks, k)
	return nil
}

func (m *module) compile() error {
	if len(m.checks) == 0 {
		return nil
	}
	checks := probe.NewChecks(m.b.Builder, m.hub.Upstreams)
	for _, k := range m.checks {
		if err := m.resolve(k); err != nil {
			m.b.Schema.Errors.Add(k.At, err)
			continue
		}
		loc := k.request.Loc
		k.Name = fmt.Sprintf("%q %q %q %d %q %v", loc.Server.Name(), loc.Name, k.request.Target, k.Port, k.matchName, k.grpc)
		k.Log = loc.ErrorLog
		k.Examine = k.examine
		checks.Add(k.Check, k.relay.Block)
	}
	m.b = nil
	return nil
}

func (m *module) resolve(k *check) error {
	k.relay = m.hub.At(k.request.Loc)
	if k.relay == nil || k.relay.Block == nil {
		return k.At.Errorf("health check requires an upstream").
			Hint("the same location needs a directive such as proxy_pass, without variables")
	}
	switch named := m.matches[k.matchName]; {
	case k.grpc.on:
		k.test = k.grpc.test
	case k.matchName == "":
		k.test = statusTest(false, []statusRange{{200, 399}})
	case named == nil:
		return k.At.Errorf(`match "%s" not found`, k.matchName).Hint("define it in http: match %s { status 200; }", k.matchName)
	default:
		k.test = named.testAll
	}
	return nil
}

// mostBody is how much of a response's body is examined.
const mostBody = 256 << 10

var errEnough = errors.New("the rest of the body is not examined")

// A bodyStart collects the first mostBody bytes of a body.
type bodyStart []byte

func (b *bodyStart) Write(part []byte, _ httpd.Mode) error {
	*b = append(*b, part[:min(len(part), mostBody-len(*b))]...)
	if len(*b) == mostBody {
		return errEnough
	}
	return nil
}

func (k *check) examine(round *probe.Round) error {
	r := k.request.Begin(round.Client, round.Task, round)
	defer r.Release()
	reuse := pool.ReuseNever
	if k.KeepAlive > 0 {
		reuse = pool.ReuseFreely
	}
	var body bodyStart
	resp, whole := k.relay.Ask(r, round.Target, reuse, &body)
	switch {
	case resp == nil:
		return errors.New("it gave no valid response")
	case !whole && len(body) < mostBody:
		return errors.New("its response was cut short")
	}
	return k.test(&r.Session, resp, body)
}
