package httpd

import "warmline/internal/metric"

// A requestTally is what a request has yet to tell the status.
type requestTally struct {
	// countedAs is Served unless CountAs was called.
	countedAs metric.Outcome
	waiting   bool
}

// CountAs tells the status how a request went, where the response alone would not show it.
func (r *Request) CountAs(o metric.Outcome) {
	r.tally.countedAs = o
	r.endWait()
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
	r.Client.Shard.Stats.Outcomes.Count(r.outcome(), r.Loop.Now())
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
