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

func (o *Outbox) failFile(err error) error {
	if loop.NotRun(err) {
		o.r.NotRun(err, "the disk")
	} else {
		o.r.Logf(logging.Crit, "pread() failed (%s) while sending to client", conf.Cause(err))
	}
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
	if socket := o.plainSocket(); socket != nil && o.r.Core().Sendfile && n > sendfileFrom && f.Sendable() {
		return o.sendFile(socket, f, offset, n)
	}
	r := o.r
	for n > 0 && o.err == nil {
		// Reading may park, and the queue may be sent meanwhile, so it cannot be read into.
		var chunk loop.Buffer
		size := r.ReadSize(int(min(n, FileChunk)))
		room := chunk.Room(r.Loop, size)[:size]
		read, err := f.ReadAt(r.Task, room, offset)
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
			sent, blocked = o.sendFilePart(socket, f, offset, allowed)
		}
		offset = offset + int64(sent)
		n = n - int64(sent)
		if blocked == loop.ErrAgain {
			o.awaitClient()
		} else if n > 0 {
			o.r.Task.Spend(sent)
		}
	}
	return err
}

// sendFilePart parks only for the disk, and asks that only when the socket has room.
func (o *Outbox) sendFilePart(socket *loop.Conn, f loop.File, offset int64, n int) (int, error) {
	if !socket.Writable() {
		return o.Account(0, loop.ErrAgain)
	}
	o.stuck = loop.Never // send_timeout is for the client, not for the disk
	n, err := f.Load(o.r.Task, offset, n)
	if err != nil {
		return 0, o.failFile(err)
	}
	return o.Account(socket.TrySendFile(f, offset, n))
}
