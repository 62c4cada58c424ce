package relay

import (
	"io"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

const chunkSize = 64 << 10

// A sender writes a request without ever waiting, so that a backend which
// answers early, or while it reads, is heard.
type sender struct {
	// first and second go out as they are, before the queue.
	first, second []byte
	queue         loop.Buffer
	// unframed is the part of a body in memory that the codec has not seen.
	unframed   []byte
	fileOffset int64
	fileSize   int64
	streaming  bool
	// closing tells that the codec has still to mark the body's end.
	closing bool
	state   sendState
	// consumedStream tells that part of the body is gone, so the request cannot be sent again.
	consumedStream bool

	// What follows stays from one sending of the request to the next.

	// head is all that precedes the body.
	head []byte
	// delivered tells that some backend may have received the request.
	delivered bool
}

type sendState uint8

const (
	awaitingBackend sendState = iota // for room to write
	awaitingClient                   // for more of the body
	sentAll
	// sentPart follows a failure to write, or an answer that made the rest unwanted.
	sentPart
)

// busy tells that more is to be sent.
func (s *sender) busy() bool { return s.state < sentAll }

func (s *sender) rewind(x *Exchange) {
	*s = sender{first: s.head, closing: x.Upload.Framed, head: s.head, delivered: s.delivered}
	if body := &x.R.Body; !x.Upload.Omit {
		s.streaming = body.Streaming()
		if body.File.IsOpen() {
			s.fileSize = body.Size()
		} else if !s.streaming && body.Size() == 0 {
			return
		} else if x.Upload.Framed {
			s.unframed = body.Memory()
		} else {
			s.second = body.Memory()
		}
	}
}

// push sends what it can. A failure to write is no error here, since the backend may have answered first.
func (x *Exchange) push() error {
	s, l := &x.sender, x.R.Loop
	for s.busy() {
		s.state = awaitingBackend
		var n int
		var err error
		if len(s.second) == 0 && s.queue.Len() == 0 && (s.closing || len(s.first) == 0) {
			err = x.refill()
			if err == loop.ErrAgain && len(s.first) == 0 {
				s.state = awaitingClient
				return nil
			} else if err != nil && err != loop.ErrAgain {
				return err
			}
		}
		switch {
		case len(s.second) > 0:
			n, err = x.conn.TryWrite(s.first, s.second, false)
			s.second = s.second[max(n-len(s.first), 0):]
		case len(s.first)+s.queue.Len() > 0:
			n, err = x.conn.TryWrite(s.first, s.queue.Bytes(), false)
			s.queue.Consume(max(n-len(s.first), 0))
			if s.queue.Len() == 0 {
				s.queue.Release(l)
			}
		case s.fileOffset < s.fileSize:
			file := x.R.Body.File.File
			if x.conn.Writable() {
				n, err = file.Load(x.R.Task, s.fileOffset, int(min(s.fileSize-s.fileOffset, 1<<20)))
			}
			if err != nil {
				return x.bodyFileFailure(err)
			}
			n, err = x.conn.TrySendFile(file, s.fileOffset, n)
			s.fileOffset += int64(n)
		}
		s.first = s.first[min(n, len(s.first)):]
		if n > 0 {
			s.delivered = true
			x.progress = l.Now()
			x.attempts.Current().Sent += int64(n)
		}
		switch {
		case err != nil && err != loop.ErrAgain:
			s.state = sentPart
			x.conn.Poll()
		case s.exhausted():
			s.state = sentAll
		default:
			x.conn.SetNoDelay() // or the last part would wait for an acknowledgement
			x.R.Task.Spend(n)
		}
		if err != nil {
			break
		}
	}
	return nil
}

func (s *sender) exhausted() bool {
	return len(s.first)+len(s.second)+s.queue.Len() == 0 && s.fileOffset == s.fileSize && !s.streaming && !s.closing
}

// partSize returns how much of a streaming body to read. What the backend cannot take has to wait in memory.
func (x *Exchange) partSize() int {
	const least = 16 << 10
	if x.conn.Shared() {
		return least
	}
	room := x.conn.SendRoom(chunkSize)
	if room < chunkSize && x.attempts.Current().Sent > longBody {
		x.R.Client.BoundReceiveBuffer()
	}
	return max(room, least)
}

// refill queues the next part of the body, unless the kernel can send that from its file.
func (x *Exchange) refill() error {
	s, r, l := &x.sender, x.R, x.R.Loop
	var scratch loop.Buffer
	defer scratch.Release(l)
	var part []byte
	switch {
	case len(s.unframed) > 0:
		n := min(len(s.unframed), chunkSize)
		part = s.unframed[:n]
		s.unframed = s.unframed[n:]
	case s.streaming:
		size := x.partSize()
		room := scratch.Room(l, size)[:size]
		n, err := r.TryReadBody(room)
		if err == loop.ErrAgain {
			return err
		} else if err != nil && err != io.EOF {
			return clientError{r.BodyFailure(err)}
		}
		part = room[:n]
		s.streaming = err == nil
		x.progress = l.Now()
		s.consumedStream = !x.keepForReplay(part)
	case s.fileOffset < s.fileSize && (s.closing || x.conn.Layer != nil || !r.Body.File.Sendable()):
		room := scratch.Room(l, chunkSize)[:min(chunkSize, s.fileSize-s.fileOffset)]
		n, err := r.Body.File.ReadAt(r.Task, room, s.fileOffset)
		if err != nil {
			return x.bodyFileFailure(err)
		}
		part = room[:n]
		s.fileOffset += int64(n)
	}
	if !s.closing {
		s.queue.Append(l, part)
		return nil
	}
	const framing = 256
	s.closing = len(s.unframed) > 0 || s.streaming || s.fileOffset < s.fileSize
	s.queue.End(l, x.codec.AppendBody(s.queue.Begin(l, len(part)+framing), part, !s.closing))
	return nil
}

func (x *Exchange) bodyFileFailure(err error) error {
	r := x.R
	if loop.NotRun(err) {
		return clientError{r.NotRun(err, "the disk of "+r.Body.File.Path)}
	}
	r.Logf(logging.Crit, `pread() "%s" failed (%s)`, r.Body.File.Path, conf.Cause(err))
	return clientError{httpd.StatusInternalServerError}
}
