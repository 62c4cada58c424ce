package limit

import (
	"slices"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/zone"
)

type counts struct{ *zone.Counts }

func (counts) Close() {}

type connZone struct {
	zoneSpec
	counts
}

// A connLimit is one limit_conn.
type connLimit struct {
	at   conf.Pos
	name string
	zone *connZone
	most int
}

type connSettings struct {
	policy
	limits []*connLimit
}

type connModule struct {
	b       *httpd.Builder
	zones   zones[connZone]
	limits  []*connLimit
	outcome *session.Variable
}

func declareConnections(b *httpd.Builder) {
	m := &connModule{b: b, zones: zones[connZone]{}, outcome: outcomeVariable(b, "limit_conn_status")}
	section := conf.Declare(b.Schema, "ngx_http_limit_conn_module", append([]conf.Directive[connSettings]{{
		Name: "limit_conn_zone", In: conf.HTTP,
		Set: conf.Each("key zone=name:size", 2, 2, m.addZone),
		Doc: "Counts the requests in progress for each value of a key. A megabyte holds 16,384 keys.",
	}, {
		Name: "limit_conn", In: conf.AnyLevel,
		Set: conf.Each("zone number", 2, 2, m.addLimit),
		Doc: "Most requests in progress for one key.",
	}}, policyDirectives("limit_conn", func(s *connSettings) *policy { return &s.policy })...))
	b.Prepare(func() (err error) {
		for _, l := range m.limits {
			l.zone, err = m.zones.find(l.at, l.name, "limit_conn_zone")
			b.Schema.Errors.Add(l.at, err)
		}
		return nil
	})
	handler := conf.Memo(func(s *connSettings) httpd.Handler {
		return func(r *httpd.Request) httpd.Result { return s.enforce(r, m.outcome) }
	})
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); len(s.limits) > 0 {
			loc.On(httpd.PreAccess, handler(s))
		}
		return nil
	})
}

func (m *connModule) addZone(_ *connSettings, c *conf.Call) error {
	spec, err := parseZone(m.b, c, conf.Params{})
	if err != nil {
		return err
	}
	kept := engine.Keep(m.b, spec.identity(c.Name), func() counts { return counts{zone.NewCounts(spec.size)} })
	return m.zones.add(c, spec.name, &connZone{spec, kept})
}

func (m *connModule) addLimit(s *connSettings, c *conf.Call) error {
	most, ok := conf.ParseNumber(c.Args[1])
	l := &connLimit{at: c.Pos, name: c.Args[0], most: most}
	switch {
	case !ok || most == 0:
		return c.Errorf(`invalid number of connections "%s"`, c.Args[1])
	case !c.First && slices.ContainsFunc(s.limits, func(other *connLimit) bool { return other.name == l.name }):
		return c.Duplicate()
	}
	conf.Append(c, &s.limits, l)
	m.limits = append(m.limits, l)
	return nil
}

// holdings are the keys that a request is counted under, until it ends.
type holdings struct{ held []holding }

type holding struct {
	counts *zone.Counts
	key    zone.Key
}

var allHoldings = httpd.NewSlot[holdings]()

// Reset implements [session.State].
func (h *holdings) Reset() {
	for _, held := range h.held {
		held.counts.Release(held.key)
	}
	clear(h.held)
	h.held = h.held[:0]
}

func (s *connSettings) enforce(r *httpd.Request, outcome *session.Variable) httpd.Result {
	if _, counted := r.Value(outcome); counted {
		return httpd.Next
	}
	h := allHoldings.Get(r.Main)
	for _, l := range s.limits {
		text := l.zone.keyFor(r)
		if text == "" {
			continue
		}
		key := zone.KeyOf(text)
		switch l.zone.Acquire(key, l.most) {
		case nil:
			h.held = append(h.held, holding{l.zone.Counts, key})
			r.Assign(outcome, "PASSED")
			continue
		case zone.ErrFull:
			r.Logf(logging.Crit, `no memory in limit_conn_zone "%s"`, l.name)
		default:
			r.Logf(s.level, `limiting connections%s by zone "%s"`, s.pick("", ", dry run,"), l.name)
		}
		h.Reset()
		return s.reject(r, outcome)
	}
	return httpd.Next
}
