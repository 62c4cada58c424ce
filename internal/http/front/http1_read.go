package front

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/http1"
)

const readSize = 4096

// readHead collects a request's head without a task. It returns true, in the
// serving state, once there is something to answer.
func (c *conn) readHead() bool {
	l := c.Loop
	for !c.headReady() {
		if c.in.Len() == 0 && !c.Readable() {
			c.in.Release(l)
			return false
		}
		err := c.fill()
		if err == nil {
			continue
		}
		switch {
		case err != loop.ErrAgain && c.in.Len() == 0:
			c.end()
		case err != loop.ErrAgain:
			c.abandonHead(httpd.StatusBadRequest)
		case c.in.Len() > 0 && c.State() != engine.Reading:
			c.beginRequest(engine.Reading)
			c.awaitHead()
			fallthrough
		default:
			c.in.Shrink(l)
		}
		return false
	}
	c.beginRequest(engine.Serving)
	c.Timer.Set(loop.Never)
	return true
}

func (c *conn) fill() error {
	if !c.Readable() {
		return loop.ErrAgain
	}
	n, err := c.TryRead(c.in.Room(c.Loop, readSize-c.in.Len()%(readSize/2)))
	c.in.Grew(n)
	return err
}

func (c *conn) beginRequest(state engine.ClientState) {
	if c.State() != engine.Reading {
		c.since = c.Loop.Now()
	}
	c.BeginWork()
	c.Enter(state)
}

// headReady tells whether the input holds a whole head, or enough to refuse it.
// For a whole one it leaves the length in c.scanned, negated.
func (c *conn) headReady() bool {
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
	if len(data) > c.service().longestHead {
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
func (c *conn) takeHead(r *httpd.Request) string {
	n := max(int(c.scanned), -int(c.scanned))
	head := r.Arena.Copy(c.in.Bytes()[:n])
	r.Arena.UsedBy(r.Task, n+typicalHead/2)
	c.in.Consume(n)
	c.scanned = 0
	if c.in.Len() == 0 {
		c.in.Release(r.Loop)
	}
	r.Received = int64(n)
	r.HeadSize = n
	return head
}

// abandonHead logs a request whose head never ended, and closes the connection.
func (c *conn) abandonHead(status httpd.Result) {
	c.Enter(engine.Serving)
	c.Loop.Go(loop.JobFunc(func(t *loop.Task) { c.logAbandoned(t, status) }))
}

func (c *conn) logAbandoned(t *loop.Task, status httpd.Result) {
	defer c.end()
	s := c.newHTTP1Stream(t)
	r := s.r
	defer r.Release()
	c.scanned = int32(c.in.Len())
	r.Line, _, _ = http1.CutLine(c.takeHead(r))
	r.Out.Status = int(status)
	if status == httpd.StatusRequestTimeout {
		r.Logf(logging.Info, "client timed out (%s) while reading client request headers", conf.Cause(loop.ErrTimeout))
		r.TimeOut()
	} else {
		r.Logf(logging.Info, "client prematurely closed connection while reading client request headers")
	}
	r.Log()
	s.resetIfTimedOut()
}
