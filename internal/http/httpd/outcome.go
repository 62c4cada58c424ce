package httpd

import "warmline/internal/metric"

// CountAs tells the status how a request went, where the response alone would not show it.
func (r *Request) CountAs(o metric.Outcome) { r.countedAs = o }

// InBackground tells that no client waits for the request, as for a mirror's copy or a cache's update.
func (r *Request) InBackground() bool {
	_, background := r.stream.(noClient)
	return background
}

// outcome says what the client got, once the request has ended.
func (r *Request) outcome() metric.Outcome {
	if r.countedAs != metric.Served {
		return r.countedAs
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
