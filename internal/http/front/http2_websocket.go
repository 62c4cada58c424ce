package front

import "warmline/internal/http/front/mux"

// http2Carrier is an http2Stream as a [mux.Carrier].
type http2Carrier http2Stream

func (c *http2Carrier) Response() mux.Stream { return (*http2Stream)(c) }

// Begin opens the window, which may have begun at nothing.
func (c *http2Carrier) Begin() {
	c.Widen(readSize, &http2Streams.On(c.conn.c.Shard).tunnelWindows)
	_, _ = c.TryRead(nil) // a read tells the client; a failure comes again with the next
}

func (c *http2Carrier) Readable() bool { return c.Unread() > 0 || c.GotEnd() || c.Err() != nil }

func (c *http2Carrier) Write(a, b []byte) (int, error) {
	return c.Send(a, b, int(c.service.http2[c.r.Loc.Index].chunkSize), false)
}

func (c *http2Carrier) Finish() {
	s := (*http2Stream)(c)
	defer s.release()
	_, _ = s.Send(nil, nil, 1, true) // a failure leaves the stream without its end
	s.r.Log()
}
