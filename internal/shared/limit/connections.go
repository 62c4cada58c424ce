package limit

import (
	"slices"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/zone"
)

type counts struct{ *zone.Counts }

func (counts) Close() {}

type connZone struct {
	ZoneSpec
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
	Policy
	limits []*connLimit
}

type connModule struct {
	b         *block.Builder
	zones     Zones[connZone]
	limits    []*connLimit
	outcome   *session.Variable
	outermost func(*session.Session) *session.Session
	// countsAgain is for the stream block, where a server that a name has chosen adds its limits to the default server's.
	countsAgain bool
}

// DeclareConnections adds limit_conn to a block. outermost returns the session that a subrequest
// belongs to, which holds the count. It may be nil.
func DeclareConnections(b *block.Builder, outermost func(*session.Session) *session.Session) {
	m := &connModule{b: b, zones: Zones[connZone]{}, outermost: outermost, outcome: OutcomeVariable(b, "limit_conn_status")}
	m.countsAgain = b.Kind == block.Stream
	section := conf.Declare(b.Schema, b.Kind.Module("limit_conn"), append([]conf.Directive[connSettings]{{
		Name: "limit_conn_zone", In: b.Kind.Top,
		Set: conf.Each("key zone=name:size", 2, 2, m.addZone),
		Doc: "Counts the requests or sessions in progress for each value of a key. A megabyte holds 16,384 keys.",
	}, {
		Name: "limit_conn", In: b.Kind.AnyLevel,
		Set: conf.Each("zone number", 2, 2, m.addLimit),
		Doc: "Most requests or sessions in progress for one key.",
	}}, PolicyDirectives(b.Kind, "limit_conn", func(s *connSettings) *Policy { return &s.Policy })...))
	b.Prepare(func() (err error) {
		for _, l := range m.limits {
			l.zone, err = m.zones.Find(b.Kind, l.at, l.name, "limit_conn_zone")
			b.Schema.Errors.Add(l.at, err)
		}
		m.b = nil // the checks must not keep the load alive
		return nil
	})
	check := conf.Memo(func(settings *connSettings) block.Check {
		return func(s *session.Session) block.Verdict { return m.enforce(settings, s) }
	})
	b.EachPlace(func(place block.Place) error {
		if s := section.At(place.Block()); len(s.limits) > 0 {
			place.AddCheck(block.PreAccess, check(s))
		}
		return nil
	})
}

func (m *connModule) addZone(_ *connSettings, c *conf.Call) error {
	spec, err := ParseZone(m.b, c, conf.Params{})
	if err != nil {
		return err
	}
	kept := engine.Keep(m.b, spec.Identity, func() counts { return counts{zone.NewCounts(spec.Size)} })
	return m.zones.Add(c, spec.Name, &connZone{spec, kept})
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

// holdings are the keys that a session is counted under, until it ends.
type holdings struct{ held []holding }

type holding struct {
	counts *zone.Counts
	key    zone.Key
}

var allHoldings = session.NewSlot[holdings]()

// Reset implements [session.State].
func (h *holdings) Reset() {
	for _, held := range h.held {
		held.counts.Release(held.key)
	}
	clear(h.held)
	h.held = h.held[:0]
}

// release gives up the place in one zone, if there is one.
func (h *holdings) release(counts *zone.Counts) {
	for i, held := range h.held {
		if held.counts == counts {
			counts.Release(held.key)
			h.held = slices.Delete(h.held, i, i+1)
			return
		}
	}
}

func (m *connModule) enforce(settings *connSettings, s *session.Session) block.Verdict {
	if _, counted := s.Value(m.outcome); counted && !m.countsAgain {
		return block.Undecided
	}
	holder := s
	if m.outermost != nil {
		holder = m.outermost(s)
	}
	h := allHoldings.Get(holder)
	for _, l := range settings.limits {
		text := l.zone.KeyFor(s)
		if text == "" {
			continue
		}
		key := zone.KeyOf(text)
		if m.countsAgain {
			h.release(l.zone.Counts) // a session has one place in a zone
		}
		switch l.zone.Acquire(key, l.most) {
		case nil:
			h.held = append(h.held, holding{l.zone.Counts, key})
			s.Assign(m.outcome, "PASSED")
			continue
		case zone.ErrFull:
			s.Logf(logging.Crit, `no memory in limit_conn_zone "%s"`, l.name)
		default:
			s.Logf(settings.Level, `limiting connections%s by zone "%s"`, settings.Pick("", ", dry run,"), l.name)
		}
		h.Reset()
		return settings.Reject(s, m.outcome, metric.Culprit{Source: metric.ConnectionLimit, Name: l.name})
	}
	return block.Undecided
}
