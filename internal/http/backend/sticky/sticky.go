// Package sticky is the sticky directive, which sends a client back to the
// server that it was given before: by a cookie, a route in the request, or the
// application's own session IDs. It works as an observer of an upstream block's attempts.
package sticky

import (
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
)

type module struct {
	b   *httpd.Builder
	set *upstreams.Set
	// zones has the block that uses each zone of "sticky learn".
	zones map[string]*upstreams.Block
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder, set *upstreams.Set) {
	m := &module{b: b, set: set, zones: map[string]*upstreams.Block{}}
	conf.Declare(b.Schema, b.Kind.Module("upstream"), []conf.Directive[struct{}]{{
		Name: "sticky", In: conf.Upstream,
		Set: conf.Func("cookie name [parameter ...] | route $variable ... | learn parameter ...", 2, conf.Many, m.setSticky),
		Doc: "Sends a client back to the same server; see [upstreams](upstreams.md).",
	}})
}

func (m *module) setSticky(_ *struct{}, c *conf.Call) error {
	block := m.set.In(c.Scope)
	block.Routed = true
	switch c.Args[0] {
	case "cookie":
		return m.useCookie(block, c)
	case "route":
		return m.useRoute(block, c)
	case "learn":
		return m.useLearning(block, c)
	}
	return c.InvalidParameter(c.Args[0]).Hint("write cookie, route or learn")
}

// useRoute takes the route from the request, where the application has had it put.
func (m *module) useRoute(block *upstreams.Block, c *conf.Call) error {
	var sources variables
	for _, arg := range c.Args[1:] {
		if valid := m.variableInto(c, &sources)(arg); !valid {
			return c.Errorf(`invalid variable name "%s"`, arg).Hint(`a variable's name begins with "$"`)
		}
	}
	block.Route = sources.first
	return nil
}

// variables are tried in turn.
type variables []*session.Variable

func (m *module) variableInto(c *conf.Call, list *variables) func(string) bool {
	return func(arg string) bool {
		name, ok := strings.CutPrefix(arg, "$")
		ok = ok && name != ""
		if ok {
			*list = append(*list, m.b.Use(c.Pos, name))
		}
		return ok
	}
}

func (list variables) first(s *session.Session) string {
	for _, v := range list {
		if text, _ := s.Value(v); text != "" {
			return text
		}
	}
	return ""
}

// A learner remembers which server each of the application's sessions is on.
type learner struct {
	create, lookup variables
	sessions       *table
	timeout        time.Duration
	atHeader       bool
}

func (m *module) useLearning(b *upstreams.Block, c *conf.Call) error {
	// nginx fits about 4000 sessions in a megabyte.
	const bytesPerSession, smallestZone = 256, 32 << 10
	learn := &learner{timeout: 10 * time.Minute}
	var zone string
	var size int64
	err := c.Params(c.Args[1:], conf.Params{
		"create=": m.variableInto(c, &learn.create),
		"lookup=": m.variableInto(c, &learn.lookup),
		"timeout=": func(value string) bool {
			return conf.Into(&learn.timeout, conf.ParseDuration)(value) && learn.timeout > 0
		},
		"header": conf.Present(&learn.atHeader),
		"zone=": func(value string) (ok bool) {
			zone, value, _ = strings.Cut(value, ":")
			size, ok = conf.ParseSize(value)
			return ok && zone != ""
		},
	})
	switch other := m.zones[zone]; {
	case err != nil:
		return err
	case zone == "" || learn.create == nil || learn.lookup == nil:
		return c.Errorf(`"sticky learn" needs "create", "lookup" and "zone" parameters`).
			Hint("write: sticky learn create=$upstream_cookie_id lookup=$cookie_id zone=sessions:1m;")
	case size < smallestZone:
		return c.Errorf(`zone "%s" is too small`, zone).Hint("make it at least 32k")
	case other != nil:
		return c.Errorf(`sticky zone "%s" is already used in upstream "%s"`, zone, other.Name).Hint("choose another name")
	}
	m.zones[zone] = b
	learn.sessions = engine.Keep(m.b, zone+" of "+b.Name, newTable)
	m.b.OnStart(func() { learn.sessions.Resize(int(size / bytesPerSession)) })
	b.Route = learn.route
	b.Observe(learn)
	return nil
}

func (l *learner) route(s *session.Session) string {
	if id := l.lookup.first(s); id != "" {
		return l.sessions.Route(id, s.Loop.Now())
	}
	return ""
}

// Accepted implements [upstreams.Observer].
func (l *learner) Accepted(a *upstreams.Attempts) {
	if l.atHeader {
		l.learn(a.Session, a.Server().Route)
	}
}

// Ended implements [upstreams.Observer].
func (l *learner) Ended(a *upstreams.Attempts) {
	if !l.atHeader && a.WasAccepted() {
		l.learn(a.Session, a.Server().Route)
	}
}

// learn prolongs the request's ID, unless the response has replaced it with another.
func (l *learner) learn(s *session.Session, route string) {
	if created := l.create.first(s); created != "" {
		l.sessions.Create(created, route, s.Loop.Now(), l.timeout)
	} else if known := l.lookup.first(s); known != "" {
		l.sessions.Prolong(known, route, s.Loop.Now(), l.timeout)
	}
}
