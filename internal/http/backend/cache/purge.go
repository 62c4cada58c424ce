package cache

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/diskcache"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
	"warmline/internal/session"
)

// A purgeRule is a *_cache_purge directive that picks purges out of a cached location's requests.
type purgeRule struct {
	// conditions are NGINX Plus's form. The other fields are ngx_cache_purge's.
	conditions []*session.Template

	method     string
	everything bool
	// clients is nil if all may purge.
	clients []netaddr.Network
}

// A purgeLocation is a *_cache_purge directive that may name a zone and a key, for a location that only purges.
type purgeLocation struct {
	at        conf.Pos
	zone, key *session.Template
}

func (f *family) purgeDirectives() []directive {
	return []directive{{
		Name: "cache_purge",
		Set:  conf.Each("on | off | method [purge_all] [from all | address ...] | zone key | string ...", 1, conf.Many, f.setPurge),
		Doc: "Removes a request's entry, or with a final `*` all that begin so: for a method, in a location of its own, " +
			"or if any value is neither empty nor 0.",
	}}
}

func (f *family) setPurge(s *settings, c *conf.Call) (err error) {
	first := c.Args[0]
	_, isNumber := conf.ParseNumber(first)
	isWord := first != "" && !isNumber && !strings.Contains(first, "$")
	switch {
	case !isWord:
		return f.addPurgeConditions(s, c)
	case !c.First:
		return c.Duplicate()
	case len(c.Args) == 2 && c.Args[1] != "purge_all" && c.Args[1] != "from":
		if c.Scope.Context != conf.Location {
			return c.Errorf(`"%s" with a zone and a key is not allowed here`, c.Name).Hint("give it a location of its own")
		}
		f.purgedZones = append(f.purgedZones, c)
		err = f.addPurgeLocation(c)
	case first == "off":
		s.purge = nil
	default:
		s.purge, err = parsePurgeMethod(c)
	}
	return err
}

func (f *family) addPurgeLocation(c *conf.Call) error {
	templates, err := f.b.Templates(c, c.Args)
	if err == nil {
		f.purgeLocations[c.Scope] = purgeLocation{c.Pos, templates[0], templates[1]}
	}
	return err
}

func (f *family) addPurgeConditions(s *settings, c *conf.Call) error {
	conditions, err := f.b.Templates(c, c.Args)
	if err != nil {
		return err
	}
	if !c.First {
		if s.purge == nil || s.purge.conditions == nil {
			return c.Duplicate()
		}
		conditions = slices.Concat(s.purge.conditions, conditions)
	}
	s.purge = &purgeRule{conditions: conditions}
	if c.First && len(c.Args) == 2 && c.Scope.Context == conf.Location && !conditions[0].IsConstant() {
		return f.addPurgeLocation(c) // a zone from a variable, if the location turns out to have no backend
	}
	return nil
}

func parsePurgeMethod(c *conf.Call) (*purgeRule, error) {
	rule, args := &purgeRule{method: c.Args[0]}, c.Args[1:]
	if rule.method == "on" {
		rule.method = "PURGE"
	}
	if len(args) > 0 && args[0] == "purge_all" {
		rule.everything = true
		args = args[1:]
	}
	if len(args) == 0 || slices.Equal(args, []string{"from", "all"}) {
		return rule, nil
	}
	if args[0] != "from" || len(args) == 1 {
		return nil, c.Errorf(`invalid parameter "%s", expected "from" and addresses`, args[0])
	}
	for _, arg := range args[1:] {
		network, ok := netaddr.ParseNetwork(arg)
		if !ok {
			return nil, c.InvalidParameter(arg).Hint("write an address or a network, such as 10.0.0.0/8")
		}
		rule.clients = append(rule.clients, network)
	}
	return rule, nil
}

// attachPurgeLocations runs once every location has its content.
func (f *family) attachPurgeLocations() {
	for _, c := range f.purgedZones {
		if f.allZones[c.Args[0]] == nil {
			f.b.Schema.Errors.Add(c.Pos, c.Errorf(`"%s" zone "%s" is unknown`, c.Name, c.Args[0]).
				Hint("name the keys_zone of a %s_cache_path", f.Prefix))
		}
	}
	for _, loc := range f.b.Locations() {
		scope := loc.Scope
		if loc.Kind == httpd.Conditional {
			scope = loc.Parent.Scope
		}
		p, written := f.purgeLocations[scope]
		switch {
		case !written:
		case loc.Content == nil:
			loc.Content = p.handler(f.allZones, f.replies.At(loc.Scope))
		case scope == loc.Scope && p.zone.IsConstant():
			f.b.Schema.Errors.Add(p.at, p.at.Errorf(`"%s_cache_purge" with a zone and a key cannot share a location with another handler`, f.Prefix).
				Hint("give it a location of its own, or write: %s_cache_purge PURGE from 127.0.0.1;", f.Prefix))
		}
	}
}

func (p purgeLocation) handler(zones map[string]*diskcache.Zone, reply *purgeReply) httpd.Handler {
	return func(r *httpd.Request) httpd.Result {
		name, key := r.Expand(p.zone), r.Expand(p.key)
		switch zone := zones[name]; {
		case r.Failed():
			return httpd.StatusInternalServerError
		case zone == nil:
			r.Logf(logging.Error, `cache "%s" not found`, name)
			return httpd.StatusNotFound
		default:
			return reply.purge(r, zone, key)
		}
	}
}

func (rule *purgeRule) picks(r *httpd.Request) bool {
	return r.Method == rule.method || r.AnyTrue(rule.conditions)
}

func (rule *purgeRule) admits(r *httpd.Request) bool {
	return rule.clients == nil || slices.ContainsFunc(rule.clients, func(n netaddr.Network) bool { return n.Contains(r.Remote) })
}

// purge answers a request that the location's rule has picked.
func (l *lookup) purge() httpd.Result {
	rule, r := l.front.purge, l.r
	if !rule.admits(r) {
		r.Logf(logging.Error, "purge forbidden by rule")
		return httpd.StatusForbidden
	}
	if res := l.locate(); res != httpd.Next {
		return res
	}
	switch {
	case l.zone == nil:
		return httpd.StatusNotFound
	case rule.everything:
		return l.front.reply.purge(r, l.zone, "*")
	case rule.conditions == nil:
		return l.front.reply.purge(r, l.zone, l.key)
	}
	l.zone.Purge(r.Task, selection(l.key))
	return r.Send(httpd.StatusNoContent, "", "")
}

func selection(key string) diskcache.Selection {
	start, wildcard := strings.CutSuffix(key, "*")
	return diskcache.Selection{Key: start, Prefix: wildcard}
}
