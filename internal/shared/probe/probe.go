// Package probe runs health checks, whatever they speak: it has one prober for
// each server of an upstream block, keeps the verdicts across reloads, and
// takes servers that fail out of the balancing.
//
// What a check sends, and what passes it, is left to the block's own module,
// such as health for HTTP.
package probe

import (
	"fmt"
	"math"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
	"warmline/internal/shared/block"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/pool"
)

// A Check is one health_check directive.
type Check struct {
	// At is where it is written.
	At conf.Pos
	// Port, unless 0, replaces each server's own.
	Port uint16
	// KeepAlive is how long checks may reuse a connection.
	KeepAlive time.Duration

	// The module sets the following before [Checks.Add].

	// Name tells which check of a later configuration is the same one.
	Name string
	Log  logging.ErrorLog
	// Examine checks a server once, and returns what is wrong with it, or nil.
	Examine func(*Round) error

	interval, jitter      time.Duration
	fails, passes         int
	mandatory, persistent bool
}

func positive[T int | time.Duration](field *T, parse func(string) (T, bool)) func(string) bool {
	return func(value string) bool { return conf.Into(field, parse)(value) && *field > 0 }
}

// Parse reads a health_check directive. own has the parameters that belong to its protocol.
func Parse(c *conf.Call, own conf.Params) (*Check, error) {
	k := &Check{At: c.Pos, interval: 5 * time.Second, fails: 1, passes: 1}
	own["interval="] = positive(&k.interval, conf.ParseDuration)
	own["jitter="] = conf.Into(&k.jitter, conf.ParseDuration)
	own["keepalive_time="] = conf.Into(&k.KeepAlive, conf.ParseDuration)
	own["fails="] = positive(&k.fails, conf.ParseNumber)
	own["passes="] = positive(&k.passes, conf.ParseNumber)
	own["port="] = conf.Into(&k.Port, netaddr.ParsePort)
	own["mandatory"] = conf.Present(&k.mandatory)
	own["persistent"] = conf.Present(&k.persistent)
	if err := c.Params(c.Args, own); err != nil {
		return nil, err
	}
	if k.persistent && !k.mandatory {
		return nil, c.Errorf(`"persistent" requires "mandatory"`)
	}
	return k, nil
}

// Checks is the health checks of one load.
type Checks struct {
	b       *block.Builder
	set     *upstreams.Set
	records *records
	// named counts the checks with each name, as two may be written alike.
	named map[string]int
}

// NewChecks returns an empty set of checks.
func NewChecks(b *block.Builder, set *upstreams.Set) *Checks {
	return &Checks{b: b, set: set, records: engine.Keep(b, b.Kind.Name, newRecords), named: map[string]int{}}
}

// Add has every server of a block checked, while the configuration is in use.
func (cs *Checks) Add(k *Check, of *upstreams.Block) {
	cs.named[k.Name]++
	k.Name += fmt.Sprint(" ", cs.named[k.Name])

	// A pool of its own keeps the checks out of the block's figures.
	policy := pool.DefaultPolicy()
	policy.Lifetime = k.KeepAlive
	policy.IdleTimeout = k.KeepAlive
	policy.Requests = math.MaxInt
	own := cs.set.NewPool(of.Name + " (health check)")
	own.SetPolicy(policy)

	w := &watcher{check: k, upstream: of.Name, pool: own, records: cs.records, config: cs.b.Config(), shards: cs.b.Runtime.Shards}
	of.OnMembers = append(of.OnMembers, w.follow)
	cs.b.OnReplace(w.stop)
}
