// Package limit is limit_req and limit_conn. Their zones are shared by all
// loops, and outlive a reload that leaves their name, key and size alone.
package limit

import (
	"fmt"
	"maps"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/metric"
	"warmline/internal/session"
)

// Declare adds both modules to a load.
func Declare(b *httpd.Builder) {
	declareRequests(b)
	declareConnections(b)
}

// A policy says what happens to a request over a limit.
type policy struct {
	status httpd.Result
	level  logging.Level
	dryRun bool
}

func policyDirectives[S any](prefix string, of func(*S) *policy) []conf.Directive[S] {
	return []conf.Directive[S]{{
		Name: prefix + "_status", In: conf.AnyLevel, Default: "503",
		Set: conf.Value("code", func(s *S) *httpd.Result { return &of(s).status }, parseStatus),
		Doc: "The status for a request over the limit.",
	}, {
		Name: prefix + "_log_level", In: conf.AnyLevel, Default: "error",
		Set: conf.Enum(func(s *S) *logging.Level { return &of(s).level }, map[string]logging.Level{
			"info": logging.Info, "notice": logging.Notice, "warn": logging.Warn, "error": logging.Error}),
		Doc: "The level at which refusals are logged.",
	}, {
		Name: prefix + "_dry_run", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &of(s).dryRun }),
		Doc: "Counts and logs, but lets every request through.",
	}}
}

func parseStatus(c *conf.Call, arg string) (httpd.Result, error) {
	status, err := c.Number(arg)
	if err == nil && (status < 400 || status > 599) {
		err = c.Errorf("value must be between 400 and 599").Hint("429 is the usual choice")
	}
	return httpd.Result(status), err
}

// pick returns the wording for a real run or a dry one.
func (p *policy) pick(real, dry string) string {
	if p.dryRun {
		return dry
	}
	return real
}

func (p *policy) reject(r *httpd.Request, outcome *session.Variable) httpd.Result {
	r.Assign(outcome, p.pick("REJECTED", "REJECTED_DRY_RUN"))
	if p.dryRun {
		return httpd.Next
	}
	r.CountAs(metric.Limited)
	return p.status
}

// outcomeVariable defines $limit_req_status or its twin. Once it is set the
// request has been counted, and is not again after a redirect or in a subrequest.
func outcomeVariable(b *httpd.Builder, name string) *session.Variable {
	return b.CachedVariable(name, func(*session.Session) (string, bool) { return "", false })
}

const (
	smallestZone = 32 << 10
	longestKey   = 65535
)

// A zoneSpec is what both kinds of zone directive declare.
type zoneSpec struct {
	name string
	size int64
	key  *session.Template
}

func parseZone(b *httpd.Builder, c *conf.Call, params conf.Params) (z zoneSpec, err error) {
	params["zone="] = func(value string) (ok bool) {
		name, size, _ := strings.Cut(value, ":")
		z.name = name
		z.size, ok = conf.ParseSize(size)
		return ok && name != ""
	}
	err = c.Params(c.Args[1:], params)
	switch {
	case err != nil:
		return z, err
	case z.name == "":
		return z, c.Errorf(`"%s" must have "zone" parameter`, c.Name)
	case z.size < smallestZone:
		return z, c.Errorf(`zone "%s" is too small`, z.name).Hint("write at least 32k")
	}
	z.key, err = b.Template(c, c.Args[0])
	return z, err
}

// identity is what a zone must keep for its state to outlive a reload.
func (z *zoneSpec) identity(directive string) string {
	return fmt.Sprintf("%s %q %d %q", directive, z.name, z.size, z.key.Source)
}

// keyFor returns the request's key, or "" if the request is not counted.
func (z *zoneSpec) keyFor(r *httpd.Request) string {
	key := r.Expand(z.key)
	if len(key) > longestKey {
		r.Logf(logging.Error, `the value of the "%s" key is more than %d bytes`, z.key.Source, longestKey)
		return ""
	}
	return key
}

// zones are a load's zones of one kind, by name.
type zones[Z any] map[string]*Z

func (all zones[Z]) add(c *conf.Call, name string, z *Z) error {
	if all[name] != nil {
		return c.Errorf(`%s "%s" is already bound to a key`, c.Name, name).Hint("give each zone a name of its own")
	}
	all[name] = z
	return nil
}

func (all zones[Z]) find(at conf.Pos, name, directive string) (*Z, error) {
	if z := all[name]; z != nil {
		return z, nil
	}
	e := at.Errorf(`zero size shared memory zone "%s"`, name).Hint("define it with %s in the http block", directive)
	if near := conf.Closest(name, maps.Keys(all)); near != "" {
		e = e.Hint(`did you mean "%s"?`, near)
	}
	return nil, e
}
