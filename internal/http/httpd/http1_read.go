package httpd

import (
	"io"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

const readSize = 4096

// readHead collects a request's head without a task. It returns true, in the
// serving state, once there is something to answer.
func (c *Conn) readHead() bool {
	l := c.Worker.Loop
	for !c.headReady() {
		err := c.fill()
		if err == nil {
			continue
		}
		switch {
		case err != loop.ErrAgain && c.in.Len() == 0:
			c.end()
		case err != loop.ErrAgain:
			c.enter(serving)
			c.Worker.Go(loop.JobFunc(func(t *loop.Task) { c.abandonHead(t, StatusBadRequest) }))
		case c.in.Len() > 0 && c.state != reading:
			c.beginRequest(reading)
			c.timer.Set(l.After(c.Address().Default.Core.HeaderTimeout))
			fallthrough
		default:
			c.in.Shrink(l)
		}
		return false
	}
	c.beginRequest(serving)
	c.timer.Set(loop.Never)
	return true
}

func (c *Conn) fill() error {
	if !c.Readable() {
		return loop.ErrAgain
	}
	n, err := c.TryRead(c.in.Room(c.Worker.Loop, readSize-c.in.Len()%(readSize/2)))
	c.in.Grew(n)
	return err
}

func (c *Conn) beginRequest(state connState) {
	if c.state != reading {
		c.since = c.Worker.Now()
	}
	c.generation = int32(c.acceptor.socket.config.generation)
	c.enter(state)
}

// headReady tells whether the input holds a whole head, or enough to refuse it.
// For a whole one it leaves the length in c.scanned, negated.
func (c *Conn) headReady() bool {
	data := loop.View(c.in.Bytes())
	if data != "" && (data[0] == '\r' || data[0] == '\n') {
		data = strings.TrimLeft(data, "\r\n")
		c.in.Consume(c.in.Len() - len(data))
	}
	if data == "" {
		return false
	}
	scanned := int(c.scanned)
	if end := http1.HeadEnd(data, scanned); end > 0 {
		c.scanned = -int32(end)
		return true
	}
	c.scanned = int32(len(data))
	if len(data) > c.Address().longestHead {
		return true
	}
	const longestMethod = 64
	if n := http1.MethodLength(data[:min(len(data), longestMethod)]); n < len(data) && (n == 0 || data[n] != ' ') {
		return n < longestMethod
	}
	// The request line is judged once, when its end arrives.
	if strings.IndexByte(data[scanned:], '\n') < 0 || strings.IndexByte(data[:scanned], '\n') >= 0 {
		return false
	}
	text, _, _ := http1.CutLine(data)
	var line http1.RequestLine
	return http1.ParseRequestLine(text, &line) != nil || line.Version == http1.Version09
}

// takeHead moves the head into the request's arena, so that the buffer is free for other connections.
func (c *Conn) takeHead(r *Request) string {
	n := max(int(c.scanned), -int(c.scanned))
	head := r.Arena.Copy(c.in.Bytes()[:n])
	r.Arena.UsedBy(r.Task, n+typicalHead/2)
	c.in.Consume(n)
	c.scanned = 0
	if c.in.Len() == 0 {
		c.in.Release(r.Worker.Loop)
	}
	r.Received, r.HeadSize = int64(n), n
	return head
}

// parseHead fills in the request. It returns Next, or the status that refuses it.
func (r *Request) parseHead(head string) Result {
	text, rest, complete := http1.CutLine(head)
	budget := headBudget{room: r.Core().HeaderBufferSize}
	if !budget.take(r.Core(), len(head)-len(rest)) {
		r.Line = text[:min(len(text), int(r.Core().LargeHeaderBuffers.Size))]
		return r.Refuse(StatusURITooLong, "client sent too long URI")
	}
	var line http1.RequestLine
	r.Line = text
	switch err := http1.ParseRequestLine(text, &line); {
	case err == http1.ErrVersion:
		return r.Refuse(StatusVersionNotSupported, "client sent invalid version")
	case err != nil:
		return r.Refuse(StatusBadRequest, "client sent %v", err)
	case !complete:
		return r.Refuse(StatusURITooLong, "client sent too long URI")
	}
	r.Method, r.Protocol, r.Version = line.Method, line.Protocol, line.Version
	if res := r.SetTarget(line.Target); res != Next {
		return res
	}
	if line.Authority != "" {
		if res := r.SetAuthority(line.Authority); res != Next {
			return res
		}
	}
	for r.Version != http1.Version09 {
		before := len(rest)
		text, rest, complete = http1.CutLine(rest)
		if !complete || !budget.take(r.Core(), before-len(rest)) {
			return r.Refuse(StatusHeaderTooLarge, "client sent too long header line or too large request")
		}
		if text == "" {
			break
		}
		var f header.Field
		odd, err := http1.ParseField(text, &f)
		if err != nil {
			return r.Refuse(StatusBadRequest, `client sent invalid header line: "%.64s"`, text)
		}
		if res := r.AddField(f, odd); res != Next {
			return res
		}
	}
	return r.endHTTP1Head()
}

// A headBudget applies client_header_buffer_size and large_client_header_buffers,
// under which each line must fit one buffer.
type headBudget struct {
	room  int64
	large int
}

func (b *headBudget) take(core *Core, line int) bool {
	if int64(line) > b.room {
		b.room = core.LargeHeaderBuffers.Size
		if b.large++; b.large > core.LargeHeaderBuffers.Count {
			return false
		}
	}
	b.room -= int64(line)
	return b.room >= 0
}

func (r *Request) endHTTP1Head() Result {
	s := &r.http1
	if r.Version == http1.Version11 && !r.Has(header.Host) {
		return r.Refuse(StatusBadRequest, `client sent HTTP/1.1 request without "Host" header`)
	}
	if r.Has(header.TransferEncoding) {
		switch coding := r.In.Get(header.TransferEncoding); {
		case r.Version < http1.Version11:
			return r.Refuse(StatusBadRequest, `client sent HTTP/1.0 request with "Transfer-Encoding" header`)
		case !header.EqualFold(coding, "chunked"):
			return r.Refuse(StatusNotImplemented, `client sent unknown "Transfer-Encoding": "%s"`, coding)
		case r.Has(header.ContentLength):
			return r.Refuse(StatusBadRequest, `client sent "Content-Length" and "Transfer-Encoding" headers at the same time`)
		}
		s.chunkedIn = true
	}
	res := r.EndHead(s.chunkedIn)
	s.left, s.keepAlive = max(r.Body.Declared, 0), r.wantsKeepAlive()
	s.sound = res == Next
	return res
}

func (r *Request) wantsKeepAlive() bool {
	keep := r.Version == http1.Version11
	for i := 0; r.Has(header.Connection) && i < len(r.In); i++ {
		if f := &r.In[i]; f.ID == header.Connection {
			if header.EqualFold(f.Value, "keep-alive") {
				keep = true
			} else if header.HasToken(f.Value, "close") {
				return false
			} else {
				keep = keep || header.HasToken(f.Value, "keep-alive")
			}
		}
	}
	return keep
}

// TryReadBody implements [Stream].
func (s *http1Stream) TryReadBody(p []byte) (int, error) {
	if s.chunkedIn {
		return s.readChunked(p)
	}
	if s.left == 0 {
		return 0, io.EOF
	}
	c := s.r.Conn
	p = p[:min(int64(len(p)), s.left)]
	n, err := copy(p, c.in.Bytes()), error(nil)
	if c.in.Consume(n); n == 0 {
		n, err = c.TryRead(p)
	} else if c.in.Len() == 0 {
		c.in.Release(c.Loop)
	}
	s.left -= int64(n)
	s.r.Received += int64(n)
	return n, s.bodyEnd(err)
}

func (s *http1Stream) readChunked(p []byte) (int, error) {
	c := s.r.Conn
	defer c.in.Shrink(c.Loop)
	for !s.dechunker.Done() {
		if c.in.Len() == 0 {
			n, err := c.TryRead(c.in.Room(c.Loop, max(len(p), readSize)))
			if c.in.Grew(n); err != nil {
				return 0, s.bodyEnd(err)
			}
		}
		n, consumed, err := s.dechunker.Decode(p, c.in.Bytes())
		c.in.Consume(consumed)
		s.r.Received += int64(consumed)
		if err != nil {
			s.sound = false
			return 0, err
		}
		if n > 0 {
			return n, s.bodyEnd(nil)
		}
		s.r.Task.Spend(consumed)
	}
	return 0, io.EOF
}

func (s *http1Stream) bodyEnd(err error) error {
	switch {
	case err == io.EOF:
		return io.ErrUnexpectedEOF
	case err == nil && s.bodyRead():
		return io.EOF
	}
	return err
}

func (s *http1Stream) bodyRead() bool { return s.left == 0 && (!s.chunkedIn || s.dechunker.Done()) }

// abandonHead logs a request whose head never ended, and closes the connection.
func (c *Conn) abandonHead(t *loop.Task, status Result) {
	defer c.end()
	r := c.newHTTP1Request(t)
	defer r.Release()
	c.scanned = int32(c.in.Len())
	r.Line, _, _ = http1.CutLine(c.takeHead(r))
	if r.Out.Status = int(status); status == StatusRequestTimeout {
		r.Logf(logging.Info, "client timed out (%s) while reading client request headers", conf.Cause(loop.ErrTimeout))
		r.timedOut = true
	} else {
		r.Logf(logging.Info, "client prematurely closed connection while reading client request headers")
	}
	r.Log()
	r.resetIfTimedOut()
}
