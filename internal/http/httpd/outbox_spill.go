package httpd

import (
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A spill is the part of an outbox that waits in a temporary file.
type spill struct {
	file          TempFile
	read, written int64
	writing       bool // the queue is on its way to the file
	// fetch, unless nil, has the bytes from read on, for which the disk had to be asked.
	fetch *fetch
}

// A fetch is a read by a thread of the disk. The outbox sends from event handlers, which cannot wait for one.
type fetch struct {
	bytes loop.Buffer
	state fetchState
	// orphan is the file as it was when the response ended, if the fetch is unwanted.
	orphan TempFile
}

type fetchState uint8

const (
	fetching fetchState = iota
	fetched
	// unwanted tells that the response has ended, and has left closing the file to the fetch.
	unwanted
)

func (s *spill) pending() int64 { return s.written - s.read }

func (s *spill) close(l *loop.Loop) {
	switch {
	case s.fetch == nil:
		s.file.Close()
	case s.fetch.state == fetching:
		s.fetch.state = unwanted
		s.fetch.orphan = s.file
	default:
		s.fetch.bytes.Release(l)
		s.file.Close()
	}
	*s = spill{}
}

// spillQueue moves the queue to the file, and tells whether it could.
func (o *Outbox) spillQueue() bool {
	if o.queue.Len() > 0 && !o.spillBytes(o.queue.Bytes()) {
		return false
	}
	o.queue.Release(o.r.Loop)
	return true
}

// spillBytes adds to the file, and tells whether it could.
func (o *Outbox) spillBytes(p []byte) bool {
	turns := o.spillTurns()
	turns.running++
	o.spill.writing = true
	err := o.writeSpill(p)
	o.spill.writing = false
	turns.running--
	turns.wakeNext()
	switch err {
	case nil:
		o.spill.written += int64(len(p))
	case loop.ErrBusy:
		o.ahead.File = 0 // the backend waits for the client instead
	default:
		o.err = err
	}
	return err == nil
}

func (o *Outbox) writeSpill(p []byte) (err error) {
	r, s := o.r, &o.spill
	if !s.file.IsOpen() {
		s.file, err = o.ahead.Dir.Create(r, false)
		if err != nil {
			return err
		}
		r.Logf(logging.Warn, "an upstream response is buffered to a temporary file %s", s.file.Path)
	}
	return s.file.WriteAt(r, p, s.written)
}

// sendSpilled sends up to n bytes from the file. It returns loop.ErrAgain if it waits for the client or the disk.
func (o *Outbox) sendSpilled(n int) (err error) {
	s, socket := &o.spill, o.plainSocket()
	switch resident := s.file.Resident(o.r.Loop, s.read, n); {
	case s.fetch != nil:
		n, err = o.sendFetched(n)
	case socket != nil && resident > 0:
		n, err = o.Account(socket.TrySendFile(s.file.File, s.read, resident))
	default:
		n, err = o.copySpilled(min(n, FileChunk))
	}
	// Rewriting the file from its start would change pages that sendfile has only lent to the socket.
	s.read += int64(n)
	if s.pending() == 0 && !s.writing && s.written > o.ahead.File/2 {
		s.close(o.r.Loop)
	}
	return err
}

func (o *Outbox) copySpilled(n int) (int, error) {
	l := o.r.Loop
	var scratch loop.Buffer
	defer scratch.Release(l)
	chunk := scratch.Room(l, n)[:n]
	read, err := o.spill.file.TryReadAt(l, chunk, o.spill.read)
	switch err {
	case nil:
		return o.send(chunk[:read], nil, false)
	case loop.ErrAgain:
		o.startFetch(n)
		return 0, err
	}
	return 0, o.failFile(err)
}

// fetchedAhead is how much more is fetched than the client has room for. It waits in memory until there is some.
const fetchedAhead = 2 << 10

func (o *Outbox) startFetch(n int) {
	if sink, measured := o.sink.(measuredSink); measured {
		n = min(n, sink.SendRoom(n)+fetchedAhead)
	}
	l, f := o.r.Loop, new(fetch)
	o.spill.fetch = f
	o.stuck = loop.Never // send_timeout is for the client, not for the disk
	o.spill.file.ReadLater(l, f.bytes.Room(l, n)[:n], o.spill.read, func(n int, err error) {
		if f.state == unwanted {
			f.bytes.Release(l)
			f.orphan.Close()
			return
		}
		f.state = fetched
		f.bytes.Grew(n)
		if err != nil {
			_ = o.failFile(err) // it stays in o.err
		}
		o.pump()
		o.OnEvent()
	})
}

func (o *Outbox) sendFetched(n int) (int, error) {
	f := o.spill.fetch
	if f.state == fetching {
		return 0, loop.ErrAgain
	}
	n, err := o.send(f.bytes.Bytes()[:min(n, f.bytes.Len())], nil, false)
	f.bytes.Consume(n)
	f.bytes.Shrink(o.r.Loop)
	if f.bytes.Len() == 0 {
		o.spill.fetch = nil
	}
	return n, err
}
