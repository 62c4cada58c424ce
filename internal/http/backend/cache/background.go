package cache

import (
	"strings"

	"warmline/internal/engine"
	"warmline/internal/http/filter/slice"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
)

// runningUpdates counts a loop's background updates. They hold no client's connection, so without a bound
// of their own a slow backend and many stale entries would take every connection.
type runningUpdates struct{ count int }

// Trim implements [engine.LoopState]. There is nothing to drop.
func (*runningUpdates) Trim() bool { return false }

var updates = engine.NewLocal(func() *runningUpdates { return new(runningUpdates) })

// serveAndUpdate answers with the stale entry, while a copy of the request fetches a new one.
func (l *lookup) serveAndUpdate() httpd.Result {
	r, loc, zone, claim := l.r, l.front.bare, l.zone, l.claim
	key, part, client, updated := strings.Clone(l.key), slice.Of(r), r.Task, false
	running := updates.On(r.Client.Shard)
	if budget := r.Loop.Budget; budget > 0 && running.count >= max(budget/3, 1) {
		return l.serveStale() // a later request starts the update
	}
	running.count++
	l.claim = nil
	r.Background(func(copied *httpd.Request) {
		defer func() {
			running.count--
			claim.Release(false)
			updated = true
			client.Wake()
		}()
		sub := copied.Repeat(loc, nil)
		defer sub.Release()
		part.Assign(sub)
		update := lookups.Get(sub)
		update.background = true
		update.zone = zone
		update.key = key
		sub.Run()
	})
	r.Outbox.SendPromptly()
	res := l.serve(stale)
	// As with nginx, a client that reads up to the close finds the update done. Its response does not wait.
	waits := res == httpd.Done && r.Parent == nil && r.EndsConnection() && (r.Out.Length >= 0 || r.HeaderOnly)
	for waits && !updated && r.Cancelled() == nil {
		r.Task.Park(loop.Never)
	}
	return res
}
