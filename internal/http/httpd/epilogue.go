package httpd

// runEpilogue serves a finished request once more, at its location's Epilogue and for no client.
// The counts of what was sent stay, as reporting them is the usual purpose.
func (r *Request) runEpilogue() {
	stream, failure, complete := r.stream, r.Outbox.err, r.ended && r.Outbox.err == nil
	defer func() { r.stream, r.Outbox.err, r.ended = stream, failure, complete }()
	r.stream, r.Outbox.err, r.ended = noClient{}, nil, complete
	if r.Body.Pending() {
		r.Body.state = bodyDiscarded
	}
	status := r.Status()
	r.Out.Clear()
	r.Out.Status, r.errorStatus, r.errorPaged = status, 0, false
	r.filters, r.headerSent, r.HeaderOnly = r.filters[:0], false, true
	r.Serve(r.Forward(r.Loc.Epilogue))
}
