// Package limitreq is limit_req.
package limitreq

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/shared/limit"
	"warmline/internal/zone"
)

// A bucket leaks at its zone's rate. excess counts the requests ahead of that rate.
type bucket struct {
	excess float64
	last   loop.Instant
}

// with returns the bucket after one more request. Another loop's clock may be a little ahead.
func (b bucket) with(now loop.Instant, perSecond float64) bucket {
	now = max(now, b.last)
	return bucket{max(b.excess-perSecond*(now-b.last).Seconds()+1, 0), now}
}

type buckets struct{ *zone.Recent[bucket] }

func (buckets) Close() {}

type rateZone struct {
	limit.ZoneSpec
	buckets
	perSecond float64
}

// A rateLimit is one limit_req.
type rateLimit struct {
	at               conf.Pos
	name             string
	zone             *rateZone
	burst, undelayed int
}

type rateSettings struct {
	limit.Policy
	limits []*rateLimit
}

type rateModule struct {
	b       *httpd.Builder
	zones   limit.Zones[rateZone]
	limits  []*rateLimit
	outcome *session.Variable
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	m := &rateModule{b: b, zones: limit.Zones[rateZone]{}, outcome: limit.OutcomeVariable(b.Builder, "limit_req_status")}
	section := conf.Declare(b.Schema, "ngx_http_limit_req_module", append([]conf.Directive[rateSettings]{{
		Name: "limit_req_zone", In: conf.HTTP,
		Set: conf.Each("key zone=name:size rate=rate", 3, 3, m.addZone),
		Doc: "A rate, such as `10r/s` or `30r/m`, for each value of a key. A megabyte holds 8,192 keys.",
	}, {
		Name: "limit_req", In: conf.AnyLevel,
		Set: conf.Each("zone=name [burst=number] [nodelay | delay=number]", 1, 3, m.addLimit),
		Doc: "Delays requests that are ahead of the zone's rate, and refuses those beyond `burst`.",
	}}, limit.PolicyDirectives(b.Kind, "limit_req", func(s *rateSettings) *limit.Policy { return &s.Policy })...))
	b.Prepare(func() (err error) {
		for _, l := range m.limits {
			l.zone, err = m.zones.Find(b.Kind, l.at, l.name, "limit_req_zone")
			b.Schema.Errors.Add(l.at, err)
		}
		return nil
	})
	handler := conf.Memo(func(s *rateSettings) httpd.Handler {
		return func(r *httpd.Request) httpd.Result { return s.enforce(r, m.outcome) }
	})
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); len(s.limits) > 0 {
			loc.On(httpd.PreAccess, handler(s))
		}
		return nil
	})
}

func (m *rateModule) addZone(_ *rateSettings, c *conf.Call) (err error) {
	z := &rateZone{perSecond: 1}
	z.ZoneSpec, err = limit.ParseZone(m.b.Builder, c, conf.Params{"rate=": conf.Into(&z.perSecond, parseRate)})
	if err != nil {
		return err
	}
	z.buckets = engine.Keep(m.b, z.Identity, func() buckets { return buckets{zone.NewRecent[bucket](z.Size)} })
	return m.zones.Add(c, z.Name, z)
}

func parseRate(text string) (perSecond float64, ok bool) {
	seconds := 60.0
	text, ok = strings.CutSuffix(text, "r/m")
	if !ok {
		text = strings.TrimSuffix(text, "r/s")
		seconds = 1
	}
	n, ok := conf.ParseNumber(text)
	return float64(n) / seconds, ok && n > 0
}

func (m *rateModule) addLimit(s *rateSettings, c *conf.Call) error {
	l := &rateLimit{at: c.Pos}
	err := c.Params(c.Args, conf.Params{
		"zone=":   conf.Into(&l.name, conf.ParseText),
		"burst=":  conf.Into(&l.burst, conf.ParseNumber),
		"delay=":  conf.Into(&l.undelayed, conf.ParseNumber),
		"nodelay": func(string) bool { l.undelayed = math.MaxInt; return true },
	})
	switch {
	case err != nil:
		return err
	case l.name == "":
		return c.Errorf(`"limit_req" must have "zone" parameter`)
	case !c.First && slices.ContainsFunc(s.limits, func(other *rateLimit) bool { return other.name == l.name }):
		return c.Duplicate()
	}
	conf.Append(c, &s.limits, l)
	m.limits = append(m.limits, l)
	return nil
}

// A charge is one request against one limit.
type charge struct {
	*rateLimit
	key   zone.Key
	shard *zone.Shard[bucket]
	// before is nil for a new key.
	before *bucket
	after  bucket
}

func (c *charge) delay() time.Duration {
	const longest = 24 * 60 * 60
	return time.Duration(min((c.after.excess-float64(c.undelayed))/c.zone.perSecond, longest) * float64(time.Second))
}

func (s *rateSettings) enforce(r *httpd.Request, outcome *session.Variable) httpd.Result {
	if _, counted := r.Value(outcome); counted {
		return httpd.Next
	}
	charges := make([]charge, 0, 4)
	for _, l := range s.limits {
		if key := l.zone.KeyFor(&r.Session); key != "" {
			charges = append(charges, charge{rateLimit: l, key: zone.KeyOf(key)})
		}
	}
	if len(charges) == 0 {
		return httpd.Next
	}
	if over := chargeAll(charges, r.Loop.Now()); over != nil {
		r.Logf(s.Level, `limiting requests%s, excess: %.3f by zone "%s"`, s.Pick("", ", dry run"), over.after.excess, over.name)
		if status := s.Reject(&r.Session, outcome, metric.Culprit{Source: metric.RequestLimit, Name: over.name}); status != block.Undecided {
			return httpd.Result(status)
		}
		return httpd.Next
	}
	slowest := slices.MaxFunc(charges, func(x, y charge) int { return cmp.Compare(x.delay(), y.delay()) })
	delay := slowest.delay()
	if delay < time.Millisecond {
		r.Assign(outcome, "PASSED")
		return httpd.Next
	}
	if level := min(s.Level+1, logging.Info); r.Loc.ErrorLog.Wants(level) {
		r.Logf(level, `delaying request%s, excess: %.3f, by zone "%s"`, s.Pick("", ", dry run"), slowest.after.excess, slowest.name)
	}
	r.Assign(outcome, s.Pick("DELAYED", "DELAYED_DRY_RUN"))
	if s.DryRun {
		return httpd.Next
	}
	return r.Delay(r.Loop.After(delay), httpd.Next)
}

// chargeAll charges every zone or none, and returns the first charge that is over its limit.
// It holds all the shards at once, taken in the order of their zones' names, so that limits are exact across loops.
func chargeAll(charges []charge, now loop.Instant) (over *charge) {
	byName := make([]int, 0, 4)
	for i := range charges {
		byName = append(byName, i)
	}
	slices.SortFunc(byName, func(i, j int) int { return strings.Compare(charges[i].name, charges[j].name) })
	for _, i := range byName {
		c := &charges[i]
		c.shard = c.zone.Shard(&c.key)
		c.shard.Lock()
	}
	for i := 0; i < len(charges) && over == nil; i++ {
		c := &charges[i]
		c.before = c.shard.Find(c.key)
		c.after.last = now
		if c.before != nil {
			c.after = c.before.with(now, c.zone.perSecond)
		}
		if c.after.excess > float64(c.burst) {
			over = c
		}
	}
	for i := range charges {
		c := &charges[i]
		if over == nil && c.before != nil {
			*c.before = c.after
		} else if over == nil {
			c.shard.Add(c.key, c.after)
		}
		c.shard.Unlock()
	}
	return over
}
