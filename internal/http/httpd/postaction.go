package httpd

// afterResponse is the Stream of a request that runs its post_action.
type afterResponse struct {
	noClient
	delivered bool
}

// runPostAction serves a finished request once more, at its location's PostAction and for no client.
// The counts of what was sent stay, as reporting them is the usual purpose.
func (r *Request) runPostAction() {
	stream, failure, progress := r.stream, r.Outbox.err, r.progress
	defer func() {
		r.stream = stream
		r.Outbox.err = failure
		r.progress = progress
	}()
	r.stream = afterResponse{delivered: r.delivered()}
	r.Outbox.err = nil
	r.progress = responsePending
	if r.Body.Pending() {
		r.Body.state = bodyDiscarded
	}
	status := r.Status()
	r.Out.Clear()
	r.Out.Status = status
	r.errors = errorState{}
	r.filters = r.filters[:0]
	r.HeaderOnly = true
	r.Serve(r.forward(r.Loc.PostAction))
}

// delivered is $request_completion: the client has been given the whole response.
func (r *Request) delivered() bool {
	if after, ok := r.stream.(afterResponse); ok {
		return after.delivered
	}
	return r.Complete() && r.Outbox.err == nil
}
