package cache

import (
	"warmline/internal/diskcache"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// A front is the cache as one location uses it.
type front struct {
	*settings
	// key is nil where the protocol supplies it.
	key *session.Template
	// fixed is the zone, unless variables choose it among zones.
	fixed *diskcache.Zone
	zones map[string]*diskcache.Zone
	// bare is the location without filters, for updates that no client sees.
	bare     *httpd.Location
	outcomes *metric.Counter
	reply    *purgeReply
}

// A lookup is one request's dealings with the cache.
type lookup struct {
	front *front
	x     *relay.Exchange
	r     *httpd.Request
	zone  *diskcache.Zone
	key   string
	began loop.Instant
	// id is that of the key, or of the request's variant if that is not empty.
	id      diskcache.ID
	variant string
	found   diskcache.Found
	// superseded is the stale entry, once the backend has answered with something else.
	superseded *diskcache.Entry
	outcome    outcome
	claim      *diskcache.Claim
	writer     diskcache.Writer
	// fields is the header that the backend gets.
	fields header.List
	// modified and tag are the validators sent with it.
	modified, tag string
	// background tells an update that was started for another request, which has set zone, key and claim.
	background bool
}

var lookups = httpd.NewSlot[lookup]()

// Reset implements [session.State].
func (l *lookup) Reset() {
	l.close()
	clear(l.fields)
	*l = lookup{fields: l.fields[:0]}
}

// close lets go of all but what variables show.
func (l *lookup) close() {
	l.writer.Close()
	l.release(false)
	l.found.Close()
}

func (l *lookup) release(stored bool) {
	l.claim.Release(stored)
	l.claim = nil
}

func (l *lookup) second() int64 { return l.r.Loop.Wall().Unix() }

// Intercept implements [relay.Interceptor].
func (f *front) Intercept(x *relay.Exchange) httpd.Result {
	r := x.R
	l := lookups.Get(r)
	if l.x != nil {
		l.Reset() // an internal redirect has led to another cache
	}
	l.front = f
	l.x = x
	l.r = r
	l.began = r.Loop.Now()
	if !l.background {
		if f.purge != nil && f.purge.picks(r) {
			return l.purge()
		}
		if res := l.identify(); res != httpd.Next {
			return res
		}
	}
	if l.zone == nil {
		return x.Pass()
	}
	counted := r.Loc.Account // the answer may lead to another location
	res := l.answer()
	l.close()
	if l.outcome != none && !l.background {
		f.outcomes.Add(r.Loop.ID, int(l.outcome-miss), 1)
		counted.On(r.Loop.ID, r.Loop.Now()).Cache[l.outcome-miss]++
	}
	return res
}

// identify finds the request's zone and key. The zone stays nil for one that is not cached.
func (l *lookup) identify() httpd.Result {
	f, r := l.front, l.r
	if r.Method != "GET" && r.Method != "HEAD" && (r.Method != "POST" || f.methods&posts == 0) {
		return httpd.Next
	}
	if r.Body.Pending() && l.x.Relay.RequestBuffering { // the key may hold $request_body
		if res := r.ReadBody(false); res != httpd.Next {
			return res
		}
	}
	return l.locate()
}

// locate is identify for any method.
func (l *lookup) locate() httpd.Result {
	f, r := l.front, l.r
	l.zone = f.fixed
	if l.zone == nil {
		name := r.Expand(f.zone)
		if name == "" || name == "off" {
			return httpd.Next
		}
		l.zone = f.zones[name]
		if l.zone == nil {
			r.Logf(logging.Error, `cache "%s" not found`, name)
			return httpd.StatusInternalServerError
		}
	}
	if f.key != nil {
		l.key = r.Expand(f.key)
	} else {
		l.key = l.x.URL()
	}
	if r.Failed() {
		return httpd.StatusInternalServerError
	}
	return httpd.Next
}

func (l *lookup) answer() httpd.Result {
	f, r := l.front, l.r
	if f.convertHead && r.Method == "HEAD" {
		l.x.Method = "GET"
	}
	if !l.background && r.AnyTrue(f.bypass) {
		l.id = diskcache.IDOf(l.key)
		l.outcome = bypassed
		return l.fetch(true)
	}
	if res, answered := l.consult(); answered {
		return res
	}
	switch {
	case l.background:
		return l.fetch(true)
	case l.found.Entry != nil:
		return l.refresh()
	case f.minUses > 1 && l.zone.Count(l.id, r.Loop.Now()) < f.minUses:
		return l.fetch(false)
	case f.lock && !l.beyondRangeLimit():
		return l.takeTurn()
	}
	return l.fetch(true)
}

// consult answers from the cache if that has something fresh. Otherwise found is the stale entry, if any.
func (l *lookup) consult() (res httpd.Result, answered bool) {
	l.id = diskcache.IDOf(l.key)
	l.variant = ""
	err := l.find()
	if l.found.Entry != nil && l.found.Vary != "" {
		if own := variant(l.r, l.found.Vary); own != l.found.Variant {
			l.id = variantID(l.r, l.key, own)
			l.variant = own
			err = l.find()
			if l.found.Entry != nil && l.found.Variant != own {
				l.found.Close()
			}
		}
	}
	if loop.NotRun(err) {
		return l.r.NotRun(err, "the cache's disk"), true
	}
	if l.found.Entry != nil && l.found.Bodiless && l.r.Method != "HEAD" {
		l.found.Close()
	}
	now := l.second()
	if l.found.Entry != nil && now <= l.found.Expires {
		return l.serve(hit), true
	}
	if status := l.zone.Failure(l.id, now); status != 0 {
		l.outcome = hit
		return httpd.Result(status), true
	}
	l.outcome = miss
	if l.found.Entry != nil {
		l.outcome = expired
	}
	return httpd.Next, false
}

// find returns an error only if the disk was not asked. Other failures are logged, and are misses.
func (l *lookup) find() (err error) {
	l.found.Close()
	l.found, err = l.zone.Find(l.r.Task, l.id)
	if loop.NotRun(err) {
		return err
	}
	report(l.r, err)
	if l.found.Entry != nil && l.found.Key != l.key {
		l.r.Logf(logging.Crit, `cache file "%s" has md5 collision`, l.zone.Path(l.id))
		l.found.Close()
	}
	return nil
}

// takeTurn is *_cache_lock: it waits for another request to store the entry, or for its own turn to.
func (l *lookup) takeTurn() httpd.Result {
	f, r := l.front, l.r
	for deadline := r.Loop.After(f.lockTimeout); ; {
		if l.claim == nil || l.claim.ID() != l.id {
			l.release(false)
			l.claim = l.zone.Claim(l.id)
		}
		taken, retry := l.claim.Take(r.Loop.Now(), r.Loop.After(f.lockAge), r.Task)
		// The entry may have been stored since the last look, which would wake nobody.
		if res, answered := l.consult(); answered {
			return res
		}
		switch {
		case l.found.Entry != nil:
			l.release(false)
			return l.refresh()
		case l.claim.ID() != l.id:
			continue
		case taken:
			return l.fetch(true)
		case r.Loop.Now() >= deadline:
			r.Logf(logging.Info, "cache lock timeout")
			return l.fetch(false)
		case r.Cancelled() != nil:
			return httpd.StatusClientClosed
		}
		if retry == loop.Never {
			retry = deadline
		}
		l.claim.Wait(min(retry, deadline))
	}
}

// refresh deals with a stale entry.
func (l *lookup) refresh() httpd.Result {
	f, r := l.front, l.r
	if !f.staleOn(whileUpdating) && l.second() > l.found.Expires+l.found.WhileUpdating {
		return l.fetch(true)
	}
	l.claim = l.zone.Claim(l.id)
	if taken, _ := l.claim.Take(r.Loop.Now(), loop.Never, nil); !taken {
		return l.serve(updating)
	}
	if res, answered := l.consult(); answered { // another update has just ended
		return res
	}
	if f.updateBackground && l.found.Entry != nil && !r.Body.Pending() {
		return l.serveAndUpdate()
	}
	return l.fetch(true)
}

// serve answers with the entry that was found.
func (l *lookup) serve(as outcome) httpd.Result {
	l.release(true)
	x, r, e := l.x, l.r, l.found.Entry
	l.outcome = as
	if l.background {
		return httpd.Done
	}
	if res := r.DiscardBody(); res != httpd.Next {
		return res
	}
	resp := &x.Response
	resp.Status = e.Status
	resp.StatusText = e.StatusText
	resp.Length = e.Size
	resp.ExpectTrailer = false
	resp.Header = append(resp.Header[:0], e.Fields...)
	if e.Bodiless || e.Status == httpd.StatusNoContent {
		var sized bool
		resp.Length, sized = header.ParseLength(e.Fields.Get(header.ContentLength))
		if !sized {
			resp.Length = -1
		}
	}
	if res, diverted := x.Divert(); diverted {
		return res
	}
	x.CopyHeader()
	ownResponse(x)
	r.Out.Streamed = false
	if res := r.SendHeader(); res != httpd.Next {
		return res
	}
	if e.Body != nil {
		return httpd.Outcome(r.Write(e.Body, httpd.Last))
	}
	return httpd.Outcome(r.WriteFile(l.found.File, e.Offset, e.Size, httpd.Last))
}

// ownResponse has the filters answer the conditions and ranges that the backend was not shown.
func ownResponse(x *relay.Exchange) {
	out := &x.R.Out
	out.SkipConditionals = false
	if x.Response.Header.Has(header.AcceptRanges) {
		out.AllowRanges = true
		out.Header.Delete(header.AcceptRanges)
	}
}
