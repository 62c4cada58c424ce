package httpd

import (
	"errors"
	"io"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

type bodyState uint8

const (
	bodyAbsent bodyState = iota
	bodyUnread
	bodyStored
	bodyStreaming
	bodyDiscarded
)

// errBodyTooLarge means that a body has outgrown client_max_body_size.
var errBodyTooLarge = errors.New("client intended to send too large body")

// ErrBodyLength is for a [Stream] whose own framing ends the body.
var ErrBodyLength = errors.New(`client sent a body that differs in length from its "Content-Length" header`)

// A Body is a request's body.
type Body struct {
	// Declared is the Content-Length, or -1. Unsized tells a body without one.
	Declared int64
	Unsized  bool
	// Announced is how many more bytes the framing has promised, as a chunk's size does.
	Announced int64
	// File holds the whole of a stored body that is not in memory.
	File TempFile

	state     bodyState
	memory    loop.Buffer
	received  int64
	withheld  int64 // the length of a body that a subrequest does not get
	ended     bool
	continued bool
	removes   bool
	storing   bool
}

// Streaming tells that the body is still arriving, and must be taken with [Request.TryReadBody].
func (b *Body) Streaming() bool { return b.state == bodyStreaming }

// Pending tells that some of the body has yet to be read.
func (b *Body) Pending() bool { return b.state == bodyUnread || b.state == bodyStreaming }

// Storing tells that the body is taken as fast as it comes.
func (b *Body) Storing() bool { return b.storing }

// Discard tells that nobody will read the body.
func (b *Body) Discard() { b.state = bodyDiscarded }

// Discarded tells that nobody will read the body.
func (b *Body) Discarded() bool { return b.state == bodyDiscarded }

// Size returns the length of a stored body.
func (b *Body) Size() int64 {
	if b.state != bodyStored {
		return 0
	}
	return b.received
}

// Length returns $content_length: what was declared or counted, or -1.
func (b *Body) Length() int64 {
	switch b.state {
	case bodyStored:
		return b.received
	case bodyDiscarded:
		return 0
	}
	return b.Declared
}

// Memory returns the body if it is stored in memory, or what was read ahead of a streaming one.
func (b *Body) Memory() []byte { return b.memory.Bytes() }

func (b *Body) release(l *loop.Loop) {
	b.memory.Release(l)
	if b.removes {
		b.File.Remove()
	}
	if b.File.IsOpen() {
		b.File.Close()
	}
}

func (r *Request) sendContinue() {
	if r.Body.continued || !r.Main.Has(header.Expect) {
		return
	}
	r.Body.continued = true
	if header.EqualFold(r.Main.In.Get(header.Expect), "100-continue") {
		_ = r.stream.WriteInterim(100, nil) // the next write fails too
	}
}

// TryReadBody returns the next part of a streaming body, after [Body.Memory],
// as [Stream] does. [Request.BodyFailure] turns its errors into a Result.
func (r *Request) TryReadBody(p []byte) (int, error) {
	b := &r.Body
	if b.ended {
		return 0, io.EOF
	}
	n, err := r.stream.TryReadBody(p)
	b.received = b.received + int64(n)
	b.ended = err == io.EOF
	announced := b.received + b.Announced
	if limit := r.Core().MaxBodySize; limit > 0 && announced > limit {
		return 0, errBodyTooLarge
	}
	return n, err
}

// KeepBody adds a part of a streaming body to [Body.Memory], so that it can be sent again.
func (r *Request) KeepBody(part []byte) { r.Body.memory.Append(r.Loop, part) }

// BodyFailure logs an error of TryReadBody, or loop.ErrTimeout, and returns the answer to it.
func (r *Request) BodyFailure(err error) Result {
	r.CloseAfter()
	r.Body.state = bodyDiscarded
	switch err {
	case loop.ErrTimeout:
		r.TimeOut()
		return r.Refuse(StatusRequestTimeout, "client timed out (%s) while reading client request body", conf.Cause(err))
	case errBodyTooLarge:
		r.Logf(logging.Error, "client intended to send too large chunked body: %d bytes", r.Body.received)
		return StatusTooLarge
	case ErrBodyLength:
		return r.Refuse(StatusBadRequest, "%v", err)
	case http1.ErrChunk:
		r.Logf(logging.Error, "client sent invalid chunked body")
		return StatusBadRequest
	}
	return r.Refuse(StatusBadRequest, "client prematurely closed connection")
}

// ReadBody stores the whole body, in memory or in a temporary file. With
// stream set it reads only what has arrived and fits in memory; if that is not
// all, the body is left [Body.Streaming].
func (r *Request) ReadBody(stream bool) Result {
	b, core := &r.Body, r.Core()
	if b.state == bodyStreaming && b.received == int64(b.memory.Len()) {
		b.state = bodyUnread // all that an earlier handler read is still here
	} else if b.state == bodyStreaming {
		b.state = bodyDiscarded // an earlier handler has used part of it
		r.CloseAfter()
	}
	if r.Parent != nil || b.state == bodyDiscarded {
		return Next
	}
	r.sendContinue()
	if b.state != bodyUnread {
		return Next
	}
	b.storing = !stream
	if res := r.collectBody(stream); res != Next || b.state == bodyStreaming {
		return res
	}
	if (b.File.IsOpen() || core.BodyInFile != bodyFileOff && !stream) && !r.storeBody() {
		return StatusInternalServerError
	}
	b.state = bodyStored
	return Next
}

// bodyMemory returns how much of the body may stay in memory.
func (r *Request) bodyMemory() int {
	declared, limit := r.Body.Declared, r.Core().BodyBufferSize
	if declared >= 0 && (declared <= limit || declared < limit+limit/4 && r.soleStream() != nil) { // nginx stretches for HTTP/1 only
		return int(declared)
	}
	return int(limit)
}

// collectBody reads until the body ends or, with stream set, until it would have to wait or to use the disk.
func (r *Request) collectBody(stream bool) Result {
	b, l, limit := &r.Body, r.Loop, r.bodyMemory()
	var batch bodyBatch
	defer batch.end()
	for deadline := l.After(r.Core().BodyTimeout); !b.ended; {
		most := max(limit, batch.size(), b.memory.Len()+1) // a read of no bytes would look like the end
		if !b.File.IsOpen() && b.Declared <= int64(limit) {
			most = limit + 1 // one more byte shows whether it fits
		}
		err := r.readBodyUpTo(most, batch.size())
		waits := err == loop.ErrAgain
		full := !b.ended && (b.memory.Len() >= most || waits && b.memory.Len() > limit)
		switch {
		case !waits && err != nil && err != io.EOF:
			return r.BodyFailure(err)
		case stream && (full || waits):
			b.state = bodyStreaming
			return Next
		case full && !r.storeBody():
			return StatusInternalServerError
		case full && !waits:
			batch.begin(r)
		case waits && !full:
			batch.end()
			b.memory.Shrink(l)
			if !r.Task.Park(deadline) {
				return r.BodyFailure(loop.ErrTimeout)
			}
		}
		if full || !waits {
			deadline = l.After(r.Core().BodyTimeout)
		}
	}
	return Next
}

// readBodyUpTo reads once, to have at most so many bytes in memory. Memory grows
// with what has come, unless a batch says how much will.
func (r *Request) readBodyUpTo(most, batch int) error {
	const firstRead = 16 << 10
	memory := &r.Body.memory
	want := most - memory.Len()
	room := memory.Room(r.Loop, min(want, max(memory.Len(), firstRead, batch)))
	n, err := r.TryReadBody(room[:min(want, len(room))])
	memory.Grew(n)
	return err
}

// A bodyBatch is leave to collect more than client_body_buffer_size for one write, which makes fast
// uploads cheap. It lasts only while the client has more to read, and a loop gives few at once.
type bodyBatch struct{ of *perLoop }

const (
	bodyBatchSize   = 256 << 10
	mostBodyBatches = 16
)

func (b *bodyBatch) begin(r *Request) {
	if state := r.home; b.of == nil && state.bodyBatches < mostBodyBatches {
		state.bodyBatches++
		b.of = state
	}
}

func (b *bodyBatch) end() {
	if b.of != nil {
		b.of.bodyBatches--
		b.of = nil
	}
}

func (b *bodyBatch) size() int {
	if b.of == nil {
		return 0
	}
	return bodyBatchSize
}

// storeBody moves what is in memory to the file.
func (r *Request) storeBody() bool {
	b, core := &r.Body, r.Core()
	var err error
	if !b.File.IsOpen() {
		b.File, err = r.Loc.bodyTempDir.Create(r, core.BodyInFile != bodyFileOff)
		b.removes = core.BodyInFile == bodyFileClean
		if err == nil && core.BodyInFile == bodyFileOff {
			r.Logf(logging.Warn, "a client request body is buffered to a temporary file %s", b.File.Path)
		}
	}
	if err == nil {
		err = b.File.WriteAt(r, b.memory.Bytes(), b.received-int64(b.memory.Len()))
	}
	b.memory.Release(r.Loop)
	if err != nil {
		b.state = bodyDiscarded
		b.removes = core.BodyInFile != bodyFileOff
		r.CloseAfter()
	}
	return err == nil
}

// DiscardBody tells that the handler has no use for the body. It does not wait for it.
func (r *Request) DiscardBody() Result {
	if r.Parent != nil || r.Body.state != bodyUnread {
		return Next
	}
	r.sendContinue()
	r.Body.state = bodyDiscarded
	if _, err := r.DropBody(); err == http1.ErrChunk {
		return r.BodyFailure(err)
	}
	return Next
}

// DropBody throws away what has arrived, and returns the error that stopped it.
func (r *Request) DropBody() (dropped int, err error) {
	const mostAtOnce = 256 << 10
	l := r.Loop
	var scratch loop.Buffer
	defer scratch.Release(l)
	for err == nil {
		var n int
		n, err = r.stream.TryReadBody(scratch.Room(l, FileChunk))
		dropped += n
		if err == nil && dropped >= mostAtOnce {
			r.Task.WakeSoon()
			return dropped, loop.ErrAgain
		}
	}
	return dropped, err
}
