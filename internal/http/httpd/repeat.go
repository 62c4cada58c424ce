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
		sub.Method = r.Method
		sub.Loc = loc
		sub.resumeAt = Content
		sub.copyRoute(r)
	}
	return sub
}

// copyRoute copies what a content handler may ask about the way that a request came to its location.
func (r *Request) copyRoute(from *Request) {
	r.Route = from.Route
	r.URIChanged = false
	r.redirects = 0
	r.CopyCaptures(&from.Session)
}
