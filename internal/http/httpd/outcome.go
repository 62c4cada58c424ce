package httpd

import "warmline/internal/metric"

// A requestTally is what a request has yet to tell the status.
type requestTally struct {
	// countedAs is Served unless CountAs was called.
	countedAs metric.Outcome
	waiting   bool
	// culprit is what is to blame if the request is not served.
	culprit metric.Culprit
	// failedAt is the location that failed, once error_page has led away from it.
	failedAt *Location
}

// CountAs tells the status how a request went, where the response alone would not show it.
func (r *Request) CountAs(o metric.Outcome) {
	r.tally.countedAs = o
	r.endWait()
}

// Blame tells the status what has gone wrong, in case the request is not served. The name must outlive the request.
func (r *Request) Blame(c metric.Culprit) {
	if !r.InBackground() {
		r.Main.tally.culprit = c
	}
}

// Sheet returns this loop's counts for the current location. It is good until the task next waits.
func (r *Request) Sheet() *metric.Sheet { return r.Loc.Account.On(r.Loop.ID, r.Loop.Now()) }

// noteErrorPage leaves out statuses such as 404 and 418, with which configurations choose the location that does the work.
func (r *Request) noteErrorPage(status int) {
	failed := r.tally.countedAs == metric.Limited || metric.OutcomeOfStatus(status) != metric.Served
	if failed && r.tally.failedAt == nil {
		r.tally.failedAt = r.Loc
	}
}

// InBackground tells that no client waits for the request, as for a mirror's copy or a cache's update.
func (r *Request) InBackground() bool {
	_, background := r.stream.(noClient)
	return background
}

// beginWait leaves out a request with a body, which may be waiting for its own client.
func (r *Request) beginWait() {
	if r.Parent == nil && !r.Body.Pending() {
		r.tally.waiting = true
		r.Client.Shard.Stats.Outcomes.BeginWait(r.Loop.Now())
	}
}

func (r *Request) endWait() {
	if r.tally.waiting {
		r.tally.waiting = false
		r.Client.Shard.Stats.Outcomes.EndWait()
	}
}

func (r *Request) noteAnswer() {
	r.endWait()
	if r.Parent == nil && r.tally.countedAs != metric.Uncounted {
		r.Client.Shard.Stats.Outcomes.Answered(r.Loop.Now())
	}
}

func (r *Request) countOutcome() {
	r.endWait()
	outcome, now := r.outcome(), r.Loop.Now()
	r.Client.Shard.Stats.Outcomes.Count(outcome, now)
	unserved := outcome != metric.Served && outcome != metric.Uncounted
	loc := r.Loc
	if unserved && r.tally.failedAt != nil {
		loc = r.tally.failedAt
	}
	sheet := loc.Account.On(r.Loop.ID, now)
	sheet.Tally.Count(outcome, now)
	sheet.Responses.Count(r.Status(), 1)
	sheet.Received += r.Received
	sheet.Sent += r.Outbox.sent
	sheet.Duration.Observe(now - r.Started)
	sheet.Times.Observe(now - r.Started)
	if unserved {
		sheet.Failures[outcome] = metric.Failure{Culprit: r.tally.culprit, Status: r.Status(), At: now}
	}
	switch r.tally.culprit.Source {
	case metric.RequestLimit:
		sheet.RefusedRequests++
	case metric.ConnectionLimit:
		sheet.RefusedConnections++
	}
}

// outcome says what the client got, once the request has ended.
func (r *Request) outcome() metric.Outcome {
	if r.tally.countedAs != metric.Served {
		return r.tally.countedAs
	}
	status := r.Status()
	switch status {
	case StatusClientClosed:
		if r.Loop.Now()-r.Started >= metric.Patience {
			return metric.GaveUp
		}
		return metric.Uncounted
	case 0, StatusBadRequest, StatusRequestTimeout, StatusClose:
		return metric.Uncounted
	}
	o := metric.OutcomeOfStatus(status)
	if o == metric.Served && !r.Complete() && r.Cancelled() == nil {
		return metric.Cut
	}
	return o
}
