package resolve

import (
	"cmp"
	"context"
	"time"

	"warmline/internal/loop"
)

const (
	shortestRefresh = time.Second
	longestRetry    = 10 * time.Second
)

// Watch looks a name up again whenever its answer expires, and reports each answer, until ctx ends.
func (r *Resolver) Watch(ctx context.Context, name Name, timeout time.Duration, report func(*Answer)) {
	answers, retry := make(chan *Answer, 1), shortestRefresh
	for {
		began := loop.Clock()
		r.Lookup(name, timeout, func(a *Answer) { answers <- a })
		var answer *Answer
		select {
		case answer = <-answers:
		case <-ctx.Done():
			return
		}
		report(answer)
		due := answer.Expires
		if answer.Err != nil {
			due = began + retry
			retry = min(2*retry, cmp.Or(r.Valid, longestRetry), longestRetry)
		} else {
			retry = shortestRefresh
		}
		select {
		case <-time.After(max(due, began+shortestRefresh) - loop.Clock()):
		case <-ctx.Done():
			return
		}
	}
}
