package upstreams

import (
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/upstream"
)

// A Sticky is a block's way of sending a client back to the same server.
type Sticky interface {
	// Route returns that of the server which the request is bound to, or "".
	Route(r *httpd.Request) string
	// Answered is called when the server's response has its header, and Ended when it is over.
	Answered(r *httpd.Request, server *upstream.Member)
	Ended(r *httpd.Request, server *upstream.Member)
}

func (s *Set) setSticky(b *Block, c *conf.Call) (err error) {
	b.Routed = true
	switch c.Args[0] {
	case "cookie":
		b.Sticky, err = s.parseStickyCookie(c)
	case "route":
		var route stickyRoute
		for _, arg := range c.Args[1:] {
			if !s.variableInto(c, &route.variables)(arg) {
				return c.Errorf(`invalid variable name "%s"`, arg).Hint(`a variable's name begins with "$"`)
			}
		}
		b.Sticky = route
	case "learn":
		b.Sticky, err = s.parseStickyLearn(b, c)
	default:
		err = c.InvalidParameter(c.Args[0]).Hint("write cookie, route or learn")
	}
	return err
}

// variables are tried in turn.
type variables []*session.Variable

func (s *Set) variableInto(c *conf.Call, list *variables) func(string) bool {
	return func(arg string) bool {
		name, ok := strings.CutPrefix(arg, "$")
		ok = ok && name != ""
		if ok {
			*list = append(*list, s.b.Use(c.Pos, name))
		}
		return ok
	}
}

func (list variables) first(r *httpd.Request) string {
	for _, v := range list {
		if text, _ := r.Value(v); text != "" {
			return text
		}
	}
	return ""
}

// stickyRoute takes the route from the request, where the application has had it put.
type stickyRoute struct{ variables }

func (s stickyRoute) Route(r *httpd.Request) string           { return s.first(r) }
func (stickyRoute) Answered(*httpd.Request, *upstream.Member) {}
func (stickyRoute) Ended(*httpd.Request, *upstream.Member)    {}

// stickyLearn remembers which server each of the application's sessions is on.
type stickyLearn struct {
	create, lookup variables
	sessions       *upstream.Sessions
	timeout        time.Duration
	atHeader       bool
}

func (s *Set) parseStickyLearn(b *Block, c *conf.Call) (Sticky, error) {
	// nginx fits about 4000 sessions in a megabyte.
	const bytesPerSession, smallestZone = 256, 32 << 10
	learn := &stickyLearn{timeout: 10 * time.Minute}
	var zone string
	var size int64
	err := c.Params(c.Args[1:], conf.Params{
		"create=": s.variableInto(c, &learn.create),
		"lookup=": s.variableInto(c, &learn.lookup),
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
	switch other := s.stickyZones[zone]; {
	case err != nil:
		return nil, err
	case zone == "" || learn.create == nil || learn.lookup == nil:
		return nil, c.Errorf(`"sticky learn" needs "create", "lookup" and "zone" parameters`).
			Hint("write: sticky learn create=$upstream_cookie_id lookup=$cookie_id zone=sessions:1m;")
	case size < smallestZone:
		return nil, c.Errorf(`zone "%s" is too small`, zone).Hint("make it at least 32k")
	case other != nil:
		return nil, c.Errorf(`sticky zone "%s" is already used in upstream "%s"`, zone, other.Name).Hint("choose another name")
	}
	s.stickyZones[zone] = b
	learn.sessions = engine.Keep(s.b, "sticky zone "+zone+" of "+b.Name, upstream.NewSessions)
	s.b.OnStart(func() { learn.sessions.Resize(int(size / bytesPerSession)) })
	return learn, nil
}

func (s *stickyLearn) Route(r *httpd.Request) string {
	if id := s.lookup.first(r); id != "" {
		return s.sessions.Route(id, r.Loop.Now())
	}
	return ""
}

func (s *stickyLearn) Answered(r *httpd.Request, server *upstream.Member) {
	if s.atHeader {
		s.learn(r, server, r.Loop.Now())
	}
}

func (s *stickyLearn) Ended(r *httpd.Request, server *upstream.Member) {
	if !s.atHeader {
		s.learn(r, server, r.Loop.Now())
	}
}

// learn prolongs the request's session, unless the response has replaced it with another.
func (s *stickyLearn) learn(r *httpd.Request, server *upstream.Member, now loop.Instant) {
	if id := s.create.first(r); id != "" {
		s.sessions.Create(id, server.Route, now, s.timeout)
	} else if id = s.lookup.first(r); id != "" {
		s.sessions.Prolong(id, server.Route, now, s.timeout)
	}
}
