package cache

import (
	"strings"

	"warmline/internal/http/filter/slice"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
)

// serveAndUpdate answers with the stale entry, while a copy of the request fetches a new one.
func (l *lookup) serveAndUpdate() httpd.Result {
	r, loc, zone, claim := l.r, l.front.bare, l.zone, l.claim
	key, part, client, updated := strings.Clone(l.key), slice.Of(r), r.Task, false
	l.claim = nil
	r.Background(func(copied *httpd.Request) {
		defer func() {
			claim.Release(false)
			updated = true
			client.Wake()
		}()
		sub := copied.Repeat(loc, nil)
		defer sub.Release()
		part.Assign(sub)
		update := lookups.Get(sub)
		update.background, update.zone, update.key = true, zone, key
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
