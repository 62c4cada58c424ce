package httpd

// WithoutFilters returns a copy of a complete location whose responses stay as its handler makes them.
func (loc *Location) WithoutFilters() *Location {
	bare := *loc
	bare.filters = nil
	return &bare
}

// Repeat is [Request.Subrequest] for the request's own content, from loc. The earlier phases do not run again.
func (r *Request) Repeat(loc *Location, dest BodyWriter) *Request {
	sub := r.Subrequest(r.URI, r.Args, dest)
	if sub != nil {
		sub.Method, sub.Loc, sub.resumeAt = r.Method, loc, Content
		sub.copyRoute(r)
	}
	return sub
}

// copyRoute copies what a content handler may ask about the way that a request came to its location.
func (r *Request) copyRoute(from *Request) {
	r.Internal, r.TargetValid, r.LocationValid = from.Internal, from.TargetValid, from.LocationValid
	r.EncodedURI, r.AppendURIToAlias = from.EncodedURI, from.AppendURIToAlias
	r.captures, r.captured = append(r.captures[:0], from.captures...), r.Arena.Join(from.captured)
}

// Pending tells that some of the body has yet to be read.
func (b *Body) Pending() bool { return b.state == bodyUnread || b.state == bodyStreaming }

// EndsConnection tells, once the header is sent, that the connection closes after this request.
func (r *Request) EndsConnection() bool { return r.CanHijack() && !r.http1.keepAlive }
