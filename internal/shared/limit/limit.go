// Package limit is limit_conn, and what limit_req has in common with it. Zones are
// shared by all loops, and outlive a reload that leaves their name, key and size alone.
package limit

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// A Policy says what happens to a session over a limit.
type Policy struct {
	Level  logging.Level
	DryRun bool

	// status is 0 in the stream block, where it cannot be chosen.
	status block.Verdict
}

const defaultStatus = 503

// PolicyDirectives returns the directives of a Policy, for a prefix such as "limit_conn".
func PolicyDirectives[S any](kind block.Kind, prefix string, of func(*S) *Policy) []conf.Directive[S] {
	table := []conf.Directive[S]{{
		Name: prefix + "_log_level", In: kind.AnyLevel, Default: "error",
		Set: conf.Enum(func(s *S) *logging.Level { return &of(s).Level }, map[string]logging.Level{
			"info": logging.Info, "notice": logging.Notice, "warn": logging.Warn, "error": logging.Error}),
		Doc: "The level at which refusals are logged.",
	}, {
		Name: prefix + "_dry_run", In: kind.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &of(s).DryRun }),
		Doc: "Counts and logs, but refuses nobody.",
	}}
	if kind != block.HTTP {
		return table
	}
	return append(table, conf.Directive[S]{
		Name: prefix + "_status", In: kind.AnyLevel, Default: fmt.Sprint(defaultStatus),
		Set: conf.Value("code", func(s *S) *block.Verdict { return &of(s).status }, parseStatus),
		Doc: "The status for a request over the limit.",
	})
}

func parseStatus(c *conf.Call, arg string) (block.Verdict, error) {
	status, err := c.Number(arg)
	if err == nil && (status < 400 || status > 599) {
		err = c.Errorf("value must be between 400 and 599").Hint("429 is the usual choice")
	}
	return block.Verdict(status), err
}

// Pick returns the wording for a real run or a dry one.
func (p *Policy) Pick(real, dry string) string {
	if p.DryRun {
		return dry
	}
	return real
}

// Reject returns the status that refuses a session, or [block.Undecided] in a dry run.
func (p *Policy) Reject(s *session.Session, outcome *session.Variable, by metric.Culprit) block.Verdict {
	s.Assign(outcome, p.Pick("REJECTED", "REJECTED_DRY_RUN"))
	if p.DryRun {
		return block.Undecided
	}
	if owner, counted := s.Owner.(interface{ CountAs(metric.Outcome) }); counted {
		owner.CountAs(metric.Limited)
	}
	if owner, blames := s.Owner.(interface{ Blame(metric.Culprit) }); blames {
		owner.Blame(by)
	}
	return cmp.Or(p.status, defaultStatus)
}

// OutcomeVariable defines $limit_conn_status or its twin. Once it is set the
// session has been counted, and is not again after a redirect or in a subrequest.
func OutcomeVariable(b *block.Builder, name string) *session.Variable {
	return b.CachedVariable(name, func(*session.Session) (string, bool) { return "", false })
}

const (
	smallestZone = 32 << 10
	longestKey   = 65535
)

// A ZoneSpec is what both kinds of zone directive declare.
type ZoneSpec struct {
	Name string
	Size int64
	// Identity is what a zone must keep for its state to outlive a reload.
	Identity string

	key *session.Template
}

// ParseZone reads a zone directive. params has the parameters other than zone=.
func ParseZone(b *block.Builder, c *conf.Call, params conf.Params) (z ZoneSpec, err error) {
	params["zone="] = func(value string) (ok bool) {
		name, size, _ := strings.Cut(value, ":")
		z.Name = name
		z.Size, ok = conf.ParseSize(size)
		return ok && name != ""
	}
	err = c.Params(c.Args[1:], params)
	switch {
	case err != nil:
		return z, err
	case z.Name == "":
		return z, c.Errorf(`"%s" must have "zone" parameter`, c.Name)
	case z.Size < smallestZone:
		return z, c.Errorf(`zone "%s" is too small`, z.Name).Hint("write at least 32k")
	}
	z.Identity = fmt.Sprintf("%s %s %q %d %q", b.Kind.Name, c.Name, z.Name, z.Size, c.Args[0])
	z.key, err = b.Template(c, c.Args[0])
	return z, err
}

// KeyFor returns the session's key, or "" if it is not counted.
func (z *ZoneSpec) KeyFor(s *session.Session) string {
	key := s.Expand(z.key)
	if len(key) > longestKey {
		s.Logf(logging.Error, `the value of the "%s" key is more than %d bytes`, z.key.Source, longestKey)
		return ""
	}
	return key
}

// Zones are a block's zones of one kind, by name.
type Zones[Z any] map[string]*Z

// Add refuses a name that is taken.
func (all Zones[Z]) Add(c *conf.Call, name string, z *Z) error {
	if all[name] != nil {
		return c.Errorf(`%s "%s" is already bound to a key`, c.Name, name).Hint("give each zone a name of its own")
	}
	all[name] = z
	return nil
}

// Find returns the zone that a limit names. directive is the one that defines such zones.
func (all Zones[Z]) Find(kind block.Kind, at conf.Pos, name, directive string) (*Z, error) {
	if z := all[name]; z != nil {
		return z, nil
	}
	e := at.Errorf(`zero size shared memory zone "%s"`, name).Hint("define it with %s in the %s block", directive, kind.Name)
	if near := conf.Closest(name, maps.Keys(all)); near != "" {
		e = e.Hint(`did you mean "%s"?`, near)
	}
	return nil, e
}
