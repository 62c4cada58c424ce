package cache

import (
	"errors"
	"syscall"

	"warmline/internal/diskcache"
	"warmline/internal/http/filter/ranges"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/wire/header"
)

// With these the backend could answer with less than the whole response.
var narrowing = header.MaskOf(header.IfModifiedSince, header.IfUnmodifiedSince, header.IfNoneMatch, header.IfMatch,
	header.Range, header.IfRange)

// fetch asks the backend, and stores the response if mayStore and the response allow.
func (l *lookup) fetch(mayStore bool) httpd.Result {
	x := l.x
	mayStore = mayStore && (l.background || l.outcome == bypassed || !l.beyondRangeLimit())
	if mayStore {
		l.askForWhole()
		x.Tee = l // from here on the client may leave
	} else {
		l.release(false)
	}
	res := x.Fetch()
	x.Tee = nil
	switch isStale := l.found.Entry != nil; {
	case res != httpd.Next:
		return l.failed(res, mayStore)
	case isStale && l.front.staleOn(relay.ConditionOf(x.Response.Status)):
		x.SkipBody()
		return l.serveStale()
	case x.Response.Status == httpd.StatusNotModified && (l.modified != "" || l.tag != ""):
		return l.renew()
	}
	if mayStore && supersedes(x.Response.Status) {
		l.superseded = l.found.Entry
	}
	l.found.Close()
	if !mayStore || x.Response.Status == httpd.StatusSwitchingProtocols {
		l.release(false)
		return x.Deliver()
	}
	return l.deliver()
}

// supersedes tells the statuses that are the backend's word on a page, and not a sign of trouble or of a bad request.
func supersedes(status int) bool {
	switch status {
	case 401, 403, 404, 410, 451:
		return true
	}
	return status >= 200 && status < 400 && status != httpd.StatusNotModified
}

// dropSuperseded deletes a stale entry when the backend's new answer is not stored in its place.
// Otherwise *_cache_use_stale would go on serving a page that has been withdrawn.
func (l *lookup) dropSuperseded() {
	if e := l.superseded; e != nil {
		l.superseded = nil
		report(l.r, l.zone.Remove(l.r.Task, e))
	}
}

func (l *lookup) beyondRangeLimit() bool {
	if !l.front.limitsRanges || !l.r.Has(header.Range) {
		return false
	}
	offset, known := ranges.FirstOffset(l.r.In.Get(header.Range))
	return !known || offset >= l.front.maxRangeOffset
}

// askForWhole replaces the client's conditions with the cache's own.
func (l *lookup) askForWhole() {
	for _, f := range l.x.Fields {
		if !narrowing.Has(f.ID) {
			l.fields = append(l.fields, f)
		}
	}
	if e := l.found.Entry; e != nil && l.front.revalidate && (e.Status == httpd.StatusOK || e.Status == httpd.StatusPartialContent) {
		l.modified = e.Fields.Get(header.LastModified)
		if l.modified != "" {
			l.fields.Add(header.IfModifiedSince, l.modified)
		}
		l.tag = e.Fields.Get(header.ETag)
		if l.tag != "" {
			l.fields.Add(header.IfNoneMatch, l.tag)
		}
	}
	l.x.Fields = l.fields
}

// failed deals with a backend that gave no response.
func (l *lookup) failed(res httpd.Result, mayStore bool) httpd.Result {
	if res != httpd.StatusBadGateway && res != httpd.StatusGatewayTimeout {
		return res
	}
	now := l.second()
	if e := l.found.Entry; e != nil && (l.front.staleOn(l.x.Failure) || now <= e.Expires+e.OnError) {
		return l.serveStale()
	}
	if seconds := l.front.validFor(int(res)); mayStore && seconds > 0 {
		l.noteFailure(res, now+seconds)
	}
	return res
}

func (l *lookup) noteFailure(status httpd.Result, until int64) {
	l.zone.NoteFailure(l.id, l.r.Loop.Now(), int(status), until)
	l.release(true)
}

func (l *lookup) serveStale() httpd.Result {
	l.release(false)
	return l.serve(stale)
}

// renew gives the stale entry the lifetime of a 304, or else once more that of its own header.
func (l *lookup) renew() httpd.Result {
	x, e, now := l.x, l.found.Entry, l.second()
	v := judge(x.Response.Header, x.Relay.Ignored, now)
	if v.Expires == 0 && !v.forbidden {
		v.Lifetime = judge(e.Fields, x.Relay.Ignored, now).Lifetime
	}
	x.SkipBody()
	if v.complete(l.front.settings, e.Status, now) {
		report(l.r, l.zone.Renew(l.r.Task, e, v.Lifetime))
	}
	return l.serve(revalidated)
}

// deliver passes the response to the client, and to the cache if it may be stored.
func (l *lookup) deliver() httpd.Result {
	x, r, status, now := l.x, l.r, l.x.Response.Status, l.second()
	v := judge(x.Response.Header, x.Relay.Ignored, now)
	stores := v.complete(l.front.settings, status, now) && status != httpd.StatusNotModified && !r.AnyTrue(l.front.noCache) && !r.Failed()
	if !stores || !x.Buffers() {
		l.dropSuperseded()
	}
	if res, diverted := x.Divert(); diverted {
		l.dropSuperseded()
		if stores && res == httpd.Result(status) {
			l.noteFailure(res, v.Expires)
		}
		return res
	}
	x.CopyHeader()
	if !v.forbidden {
		ownResponse(x)
	}
	if stores && x.Buffers() {
		l.begin(v.Lifetime)
	} else {
		l.release(false)
	}
	return sendWithCopy(x)
}

// begin starts to store the response.
func (l *lookup) begin(life diskcache.Lifetime) {
	x, resp := l.x, &l.x.Response
	head := diskcache.Head{
		Key: l.key, Status: resp.Status, StatusText: resp.StatusText, Fields: resp.Header,
		Bodiless: l.r.Method == "HEAD" && x.Method == "",
	}
	if !x.Relay.Ignored.Has(header.Vary) {
		head.Vary, _ = varyOf(&l.r.Session)
		head.Variant = variant(l.r, head.Vary)
	}
	id := l.id
	if head.Variant != l.variant { // Vary has changed, so the key's own entry has to tell the new one
		id = diskcache.IDOf(l.key)
	}
	l.writer.Begin(l.zone, l.r.Task, id, &head, life, l.began)
	if head.Bodiless {
		_ = l.Write(nil, httpd.Last) // it has logged any failure
	} else {
		x.Tee = l
	}
}

// Write takes the body for the cache. It is committed before the client has its last byte.
func (l *lookup) Write(p []byte, mode httpd.Mode) error {
	err := l.writer.Write(p)
	if err == nil && mode == httpd.Last {
		err = l.writer.Commit()
	}
	if errno, ofDisk := errors.AsType[syscall.Errno](err); ofDisk {
		l.r.Sheet().CountUnstored(l.zone.Folder(), errno, l.r.Loop.Now())
	}
	if err != nil {
		l.dropSuperseded()
	}
	if err != nil || mode == httpd.Last {
		report(l.r, err)
		l.writer.Close()
		l.release(err == nil)
	}
	return err
}

// sendWithCopy sends the response. x.Tee, if set, gets its body even if the client is sent none.
func sendWithCopy(x *relay.Exchange) httpd.Result {
	r := x.R
	if x.Tee != nil {
		r.Outbox.SendPromptly()
	}
	res := r.SendHeader()
	if res == httpd.Next {
		return x.SendBody()
	}
	x.FinishTee()
	return res
}
