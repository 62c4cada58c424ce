package compare

import (
	"context"
	"errors"
	"fmt"
	"time"

	"warmline/internal/tools/compare/probe"
	"warmline/internal/tools/compare/results"
	"warmline/internal/tools/compare/side"
	"warmline/internal/tools/compare/site"
)

// patience is how long a response is waited for.
const patience = 5 * time.Second

// Some directives work on after the response. A run waits for that: briefly at first, and long for what then differed.
const (
	firstSettle  = 2 * time.Millisecond
	secondSettle = 100 * time.Millisecond
)

var (
	lateDirectives  = []string{"mirror", "post_action"}
	cacheDirectives = []string{"proxy_cache", "fastcgi_cache", "uwsgi_cache", "scgi_cache"}
)

func (c *comparison) settle(wait time.Duration, directives []string) time.Duration {
	if c.old.Uses(directives...) || c.new.Uses(directives...) {
		return wait
	}
	return 0
}

// firstRun sends all the requests.
func (c *comparison) firstRun(ctx context.Context) error {
	answered := false
	err := c.run(ctx, c.list.All, manner{"comparing", c.settle(firstSettle, lateDirectives), true}, func(i int, old, new *probe.Result, changes []results.Change) {
		answered = answered || old.Protocol != "" || new.Protocol != ""
		t := &trail{newRoute: c.new.Route(c.list.All[i], new.Status)}
		if new.Status == probe.HandshakeRefused {
			c.noteRefusal(c.list.All[i])
		} else {
			c.noteReached(t.newRoute)
		}
		if changes != nil {
			t.oldRoute = c.old.Route(c.list.All[i], old.Status)
		}
		for _, change := range changes {
			c.findings.add(example{i, placeOf(c.blame(t, change.Aspect)), change})
		}
	})
	if err == nil && !answered {
		return errors.New("neither side answered any request")
	}
	return err
}

func (c *comparison) noteReached(route []*site.Location) {
	for _, l := range route {
		for ; l != nil; l = l.Parent {
			c.reached[l.Node] = true
		}
	}
}

// noteRefusal remembers a name whose certificate a running server would order.
func (c *comparison) noteRefusal(r *probe.Request) {
	if server, named := c.new.ServerFor(r.Endpoint, r.Host); named && server.Inherited("acme_certificate") != nil {
		c.uncertified[r.Host] = true
	}
}

// secondRun repeats the examples on servers that are started anew, to tell a difference from what varies anyway.
func (c *comparison) secondRun(ctx context.Context) error {
	indexes := c.findings.doubtful()
	if indexes == nil {
		return nil
	}
	var list []*probe.Request
	for _, i := range indexes {
		list = append(list, c.list.All[i])
	}
	again := map[int][]results.Change{}
	settle := max(c.settle(secondSettle, lateDirectives), c.settle(secondSettle/5, cacheDirectives))
	err := c.run(ctx, list, manner{"confirming", settle, false}, func(i int, _, _ *probe.Result, changes []results.Change) { again[indexes[i]] = changes })
	c.findings.confirm(again)
	return err
}

// A manner is how a run is made. The second reuses no connection, so that its examples stand by themselves.
type manner struct {
	doing  string
	settle time.Duration
	reuse  bool
}

// run starts both sides, sends each the list, and hands on what came of each request.
func (c *comparison) run(ctx context.Context, list []*probe.Request, m manner, take func(i int, old, new *probe.Result, changes []results.Change)) (err error) {
	c.Progress("starting both sides")
	contenders := []*contender{c.old, c.new}
	var sides [2]*side.Side
	for i, one := range contenders {
		one.plan.Settle = m.settle
		one.plan.Reuse = m.reuse
		sides[i], err = side.Start(ctx, one.plan)
		if err != nil {
			return fmt.Errorf("%s: %w", one, err)
		}
		defer sides[i].Close()
	}
	for i, one := range contenders {
		err = sides[i].Ready()
		if err != nil {
			return fmt.Errorf("%s: %w", one, err)
		}
		one.facts = sides[i].Facts
	}
	judge := &results.Judge{
		OldVersion: c.old.facts.Version, NewVersion: c.new.facts.Version, Programs: c.edits == nil,
		OldPools: c.old.Pools(c.old.facts.Addresses), NewPools: c.new.Pools(c.new.facts.Addresses),
	}
	for _, s := range sides {
		go func() {
			for _, request := range list {
				if s.Send(request) != nil {
					return // Receive tells why
				}
			}
		}()
	}
	for n, request := range list {
		var got [2]*probe.Result
		for i, one := range contenders {
			got[i], err = sides[i].Receive()
			if err != nil {
				return fmt.Errorf("%s: %w", one, err)
			}
		}
		take(n, got[0], got[1], judge.Compare(request, got[0], got[1]))
		if n%32 == 0 {
			c.Progress(fmt.Sprintf("%s: %d of %d requests", m.doing, n, len(list)))
		}
	}
	return nil
}
