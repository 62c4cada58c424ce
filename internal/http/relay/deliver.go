package relay

import (
	"strings"
	"time"

	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
)

// spliceFrom is the size from which moving a body through a pipe beats copying it.
const spliceFrom = 24 << 10

// longBody is the size from which a body could fill the buffer that a socket begins with.
const longBody = 128 << 10

// Deliver answers the client with the response that Fetch has begun to receive.
func (x *Exchange) Deliver() httpd.Result {
	r := x.R
	if res, diverted := x.Divert(); diverted {
		return res
	}
	x.CopyHeader()
	if x.Response.Status == httpd.StatusSwitchingProtocols {
		return x.upgrade()
	}
	if res := r.SendHeader(); res != httpd.Next {
		x.SkipBody()
		return res
	}
	return x.SendBody()
}

// Control returns a field that steers the proxy, such as X-Accel-Redirect, unless it is to be ignored.
func (x *Exchange) Control(id header.ID) string {
	if x.Relay.Ignored.Has(id) {
		return ""
	}
	return x.Response.Header.Get(id)
}

// The fields that a response keeps when X-Accel-Redirect replaces its body.
var keptOnRedirect = header.MaskOf(header.SetCookie, header.ContentDisposition, header.CacheControl,
	header.Expires, header.AcceptRanges)

var diverting = header.MaskOf(header.XAccelLimitRate, header.XAccelRedirect)

// Divert applies *_intercept_errors and X-Accel-Redirect, and tells whether either took the response's place.
func (x *Exchange) Divert() (httpd.Result, bool) {
	r, resp := x.R, &x.Response
	if resp.Status >= 300 && x.Relay.InterceptErrors && r.ErrorPage(resp.Status) != nil {
		for _, f := range resp.Header {
			if f.ID == header.WWWAuthenticate && resp.Status == httpd.StatusUnauthorized {
				r.Out.Header = append(r.Out.Header, f)
			}
		}
		x.drainBody()
		return httpd.Result(resp.Status), true
	}
	if resp.Header.IDs()&diverting == 0 {
		return httpd.Next, false
	}
	if rate, ok := header.ParseLength(x.Control(header.XAccelLimitRate)); ok {
		r.SetRate(rate)
	}
	target := x.Control(header.XAccelRedirect)
	if target == "" {
		return httpd.Next, false
	}
	for i := range resp.Header {
		if f := &resp.Header[i]; keptOnRedirect.Has(f.ID) && !x.Relay.hidden.Has(f) {
			r.Out.Header = append(r.Out.Header, *f)
		}
	}
	r.Out.ContentType = resp.Header.Get(header.ContentType)
	x.rewriteHeader()
	x.SkipBody()
	if strings.HasPrefix(target, "@") {
		return r.NamedLocation(target), true
	}
	uri, args, ok := r.SafeURI(target)
	if !ok {
		return httpd.StatusNotFound, true
	}
	if r.Method != "HEAD" {
		r.Method = "GET"
	}
	return r.InternalRedirect(uri, args), true
}

// Of these, only the first counts.
var singleFields = header.MaskOf(header.ContentType, header.Date, header.Server, header.LastModified,
	header.ETag, header.Expires, header.Location, header.Refresh)

// CopyHeader makes the backend's header the client's.
func (x *Exchange) CopyHeader() {
	resp, out := &x.Response, &x.R.Out
	out.Status = resp.Status
	out.StatusText = resp.StatusText
	out.Length = resp.Length
	out.ExpectTrailer = resp.ExpectTrailer
	out.SkipConditionals = true
	out.Streamed = true
	out.AllowRanges = x.Relay.AllRanges
	var seen header.Mask
	for i := range resp.Header {
		switch f := &resp.Header[i]; {
		case (seen & singleFields).Has(f.ID):
			x.R.Logf(logging.Warn, `upstream sent duplicate header line: "%s: %s", ignored`, f.Name, f.Value)
		case x.Relay.hidden.Has(f), f.ID == header.AcceptRanges && out.AllowRanges:
		case f.ID == header.ContentType:
			out.ContentType = f.Value
		default:
			out.Header = append(out.Header, *f)
		}
		seen |= 1 << resp.Header[i].ID
	}
	out.Omitted = x.Relay.leftToBackend &^ seen
	if seen.Has(header.XAccelCharset) {
		out.AskedCharset = x.Control(header.XAccelCharset)
	}
	if seen&rewritable != 0 {
		x.rewriteHeader()
	}
}

var rewritable = header.MaskOf(header.Location, header.Refresh, header.SetCookie)

func (x *Exchange) rewriteHeader() {
	if rewriter, ok := x.Relay.Protocol.(HeaderRewriter); ok {
		rewriter.RewriteHeader(x.R)
	}
}

// Buffers tells whether the response may be read ahead of the client.
func (x *Exchange) Buffers() bool {
	if choice := x.Control(header.XAccelBuffering); choice != "" {
		return header.EqualFold(choice, "yes") || x.Relay.Buffering && !header.EqualFold(choice, "no")
	}
	return x.Relay.Buffering
}

// SendBody passes the body on as it arrives. A body that ends early never looks complete to the client.
func (x *Exchange) SendBody() httpd.Result {
	r, rl := x.R, x.Relay
	var pace readPace
	buffers := x.Buffers()
	if buffers {
		r.Outbox.AllowReadAhead(rl.readAhead)
		pace = readPace{rate: r.Size(rl.LimitRate), began: r.Loop.Now()}
	}
	if large := x.Response.Framing == Counted && x.receiver.left >= spliceFrom && r.CanSplice(); large != rl.lastWasLarge.Load() {
		rl.lastWasLarge.Store(large)
	}
	// The header waits for the first of a body that is known to be coming.
	for first := true; ; first = false {
		payload, err := x.decode()
		if err == nil && x.receiver.state == ended {
			return x.sendLast(payload)
		}
		mode := httpd.Flush
		if first && err == nil && (len(payload) == 0 && buffers && x.receiver.left > 0 || x.maySplice(pace) && x.conn.Readable()) {
			mode = httpd.More
		}
		if x.write(payload, mode) != nil {
			return httpd.Abort
		}
		r.Task.Spend(len(payload))
		if err == nil {
			err = x.advance(&pace, mode == httpd.More && len(payload) > 0)
		}
		if x.closedAtEnd(err) {
			x.Response.CloseAfter(pool.ClosedByResponse)
			x.complete(0)
			return x.sendLast(nil)
		}
		if err != nil {
			x.bodyFailure(err)
			return httpd.Abort
		}
	}
}

func (x *Exchange) write(p []byte, mode httpd.Mode) error {
	if x.Tee == nil {
		return x.R.Write(p, mode)
	}
	if x.Tee.Write(p, mode) != nil {
		x.Tee = nil
	}
	if err := x.R.Write(p, mode); x.Tee == nil || mode == httpd.Last {
		return err
	}
	return nil // the copy is finished even if the client has left
}

func (x *Exchange) sendLast(payload []byte) httpd.Result {
	for i := range x.Response.Trailer {
		if f := &x.Response.Trailer[i]; !x.Relay.hidden.Has(f) {
			x.R.Out.Trailer = append(x.R.Out.Trailer, *f)
		}
	}
	return httpd.Outcome(x.write(payload, httpd.Last))
}

func (x *Exchange) maySplice(pace readPace) bool {
	return x.receiver.left >= spliceFrom && x.Response.Framing == Counted && x.conn.Layer == nil &&
		x.Tee == nil && pace.rate == 0 && x.R.CanSplice()
}

// advance brings more of the body: into the buffer, or past it to the client. held tells that bytes await a flush.
func (x *Exchange) advance(pace *readPace, held bool) error {
	if !x.maySplice(*pace) {
		limit, err := pace.allowance(x)
		if err != nil {
			return err
		}
		if x.R.Outbox.Behind() {
			x.receiver.in.Shrink(x.R.Loop)
			x.R.Outbox.AwaitTurn()
		}
		limit = x.readSize(limit)
		if limit < chunkSize {
			x.receiver.in.Shrink(x.R.Loop) // the next write may have to wait, with this buffer
		}
		return x.fill(limit)
	}
	r := x.R
	for x.progress = r.Loop.Now(); x.receiver.left > 0 && r.CanSplice(); {
		n, err := x.conn.SpliceIn(x.readSize(int(min(x.receiver.left, loop.PipeSize))))
		if err == loop.ErrAgain {
			if held && r.Write(nil, httpd.Flush) != nil {
				return session.ErrClientGone
			}
			held = false
			err = x.wait()
		}
		if err != nil {
			return err
		}
		if a := x.attempts.Current(); n > 0 {
			x.receiver.left -= int64(n)
			a.Length += int64(n)
			a.Received += int64(n)
			held = false
			if r.Splice(n) != nil {
				return session.ErrClientGone
			}
			r.Task.Spend(n)
			x.progress = r.Loop.Now()
		}
	}
	return nil
}

// readSize follows the client's speed, and makes the kernel do so too.
func (x *Exchange) readSize(most int) int {
	size := x.R.ReadSize(most)
	if size < most && (x.receiver.left > longBody || x.attempts.Current().Received > longBody) {
		x.conn.BoundReceiveBuffer()
	}
	return size
}

// A readPace is *_limit_rate.
type readPace struct {
	rate  int64
	began loop.Instant
}

// allowance waits until more may be read, and returns how much.
func (p *readPace) allowance(x *Exchange) (int, error) {
	if p.rate == 0 {
		return chunkSize, nil
	}
	step := min(p.rate/20+1, chunkSize)
	if x.receiver.left > 0 {
		step = min(step, x.receiver.left)
	}
	seconds := float64(x.attempts.Current().Received+step)/float64(p.rate) - 1
	if x.R.Delay(p.began+time.Duration(seconds*float64(time.Second)), httpd.Next) != httpd.Next {
		return 0, session.ErrClientGone
	}
	return int(step), nil
}
