package httpd

import "warmline/internal/loop"

// A Batcher is a [Link] for a filter that works best on large pieces of a body, as a compressor does.
type Batcher struct {
	Link
	pending loop.Buffer
}

// Collect takes a write, and calls send for each batch of size bytes, and for what is
// left at a flush or at the end. send must call [Batcher.Release] once it has read the batch.
func (b *Batcher) Collect(l *loop.Loop, size int, p []byte, mode Mode, send func([]byte, Mode) error) error {
	for b.pending.Len()+len(p) > size {
		n := size - b.pending.Len()
		if err := send(b.join(l, p[:n]), More); err != nil {
			return err
		}
		p = p[n:]
	}
	switch {
	case mode == More:
		b.pending.Append(l, p)
		return nil
	case mode == Flush && b.pending.Len()+len(p) == 0:
		return b.Next.Write(nil, mode)
	}
	return send(b.join(l, p), mode)
}

// join returns what is pending followed by p. It copies nothing if nothing is pending.
func (b *Batcher) join(l *loop.Loop, p []byte) []byte {
	if b.pending.Len() == 0 {
		return p
	}
	b.pending.Append(l, p)
	return b.pending.Bytes()
}

// Release drops the current batch.
func (b *Batcher) Release(l *loop.Loop) { b.pending.Release(l) }
