package httpd

import (
	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

const (
	FileChunk = 64 << 10
	// sendfileFrom is the size up to which a read, and one write with the head, cost less than sendfile.
	sendfileFrom = 16 << 10
)

// A spill is the part of an outbox that waits in a temporary file.
type spill struct {
	file          TempFile
	read, written int64
	writing       bool // the queue is on its way to the file
}

func (s *spill) pending() int64 { return s.written - s.read }

func (s *spill) close() {
	s.file.Close()
	*s = spill{}
}

func (o *Outbox) spillQueue() {
	r, s := o.r, &o.spill
	var err error
	s.writing = true
	if !s.file.IsOpen() {
		s.file, err = o.ahead.Dir.Create(r, false)
		if err == nil {
			r.Logf(logging.Warn, "an upstream response is buffered to a temporary file %s", s.file.Path)
		}
	}
	if err == nil {
		err = s.file.WriteAt(r, o.queue.Bytes(), s.written)
	}
	s.writing = false
	if err != nil {
		o.err = err
		return
	}
	s.written += int64(o.queue.Len())
	o.queue.Release(r.Loop)
}

func (o *Outbox) sendSpilled(n int) (err error) {
	s := &o.spill
	if socket := o.plainSocket(); socket != nil {
		n, err = o.Account(socket.TrySendFile(s.file.File, s.read, n))
	} else {
		l := o.r.Loop
		var scratch loop.Buffer
		defer scratch.Release(l)
		chunk := scratch.Room(l, FileChunk)[:min(n, FileChunk)]
		n, err = s.file.ReadNow(chunk, s.read)
		if err != nil {
			return o.failFile(err)
		}
		n, err = o.send(chunk[:n], nil, false)
	}
	// Rewriting the file from its start would change pages that sendfile has only lent to the socket.
	s.read += int64(n)
	if s.pending() == 0 && !s.writing && s.written > o.ahead.File/2 {
		s.close()
	}
	return err
}

func (o *Outbox) failFile(err error) error {
	o.r.Logf(logging.Crit, "pread() failed (%s) while sending to client", conf.Cause(err))
	o.err = err
	return err
}

// plainSocket returns the sink if the kernel can send files to it.
func (o *Outbox) plainSocket() *loop.Conn {
	if socket, ok := o.sink.(*loop.Conn); ok && socket.Layer == nil {
		return socket
	}
	return nil
}

// PutFile sends part of a file. The caller may close the file when it returns.
func (o *Outbox) PutFile(f loop.File, offset, n int64, mode Mode) error {
	if socket := o.plainSocket(); socket != nil && o.r.Core().Sendfile && n > sendfileFrom {
		return o.sendFile(socket, f, offset, n)
	}
	r := o.r
	for n > 0 && o.err == nil {
		// Reading may park, and the queue may be sent meanwhile, so it cannot be read into.
		var chunk loop.Buffer
		room := chunk.Room(r.Loop, int(min(n, FileChunk)))
		read, err := f.ReadAt(r.Task, room[:min(n, int64(len(room)))], offset)
		offset = offset + int64(read)
		n = n - int64(read)
		if err != nil {
			_ = o.failFile(err)
		}
		_ = o.Put(room[:read], More) // a failure stays in o.err
		chunk.Release(r.Loop)
		r.Task.Spend(read)
	}
	return o.Put(nil, mode)
}

func (o *Outbox) sendFile(socket *loop.Conn, f loop.File, offset, n int64) error {
	o.corked = true // the head shares a packet with the file
	err := o.Drain()
	for o.corked = false; n > 0 && err == nil; err = o.err {
		sent, blocked := 0, loop.ErrAgain
		if allowed := o.allowance(n); allowed > 0 {
			sent, blocked = o.Account(socket.TrySendFile(f, offset, allowed))
		}
		offset = offset + int64(sent)
		n = n - int64(sent)
		if blocked == loop.ErrAgain {
			o.r.Task.Park(loop.Never)
		} else if n > 0 {
			o.r.Task.Spend(sent)
		}
	}
	return err
}
