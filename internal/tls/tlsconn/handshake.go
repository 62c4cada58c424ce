package tlsconn

import (
	"crypto/tls"
	"io"

	"warmline/internal/loop"
)

// A handshake is the first one on a connection. crypto/tls runs it on the
// caller's task, which parks inside the transport's Read.
type handshake struct {
	task     *loop.Task
	queue    *Queue
	deadline loop.Instant
	stage    stage
	hello    helloExtras
}

// Accept shakes hands with a client, on a socket whose events wake t. The
// callbacks of config run on t, and may park. The caller makes c the socket's Layer.
func (c *Conn) Accept(t *loop.Task, socket *loop.Conn, config *tls.Config, queue *Queue, deadline loop.Instant) error {
	c.begin(socket, tls.Server((*transport)(c), config), &handshake{task: t, queue: queue, deadline: deadline, stage: unanswered})
	if err := c.awaitStep(); err != nil {
		return c.finishHandshake(err)
	}
	hello := scanHello(c.in.Bytes()[:c.nextRecord()])
	c.handshake.hello = hello
	if hello.maxFragment != 0 {
		c.recordSize = hello.maxFragment
	}
	err := c.tls.Handshake()
	if err != nil && hello.dottedName {
		err = ErrDottedName
	}
	return c.finishHandshake(err)
}

// Connect is [Conn.Accept] for a handshake with a server.
func (c *Conn) Connect(t *loop.Task, socket *loop.Conn, config *tls.Config, queue *Queue, deadline loop.Instant) error {
	c.begin(socket, tls.Client((*transport)(c), config), &handshake{task: t, queue: queue, deadline: deadline, stage: begun})
	c.clientConfig = config
	err := queue.wait(t, socket, begun, deadline)
	if err == nil {
		err = c.tls.Handshake()
	}
	return c.finishHandshake(err)
}

func (c *Conn) begin(socket *loop.Conn, conn *tls.Conn, h *handshake) {
	c.socket = socket
	c.tls = conn
	c.handshake = h
	c.recordSize = MaxRecord
}

// finishHandshake sends the last flight, or the alert.
func (c *Conn) finishHandshake(err error) error {
	if err == nil {
		err = c.await(c.Flush)
	} else {
		_ = c.Flush() // a peer that does not take the alert at once goes without
		c.in.Release(c.socket.Loop)
	}
	c.handshake = nil
	c.in.Shrink(c.socket.Loop)
	if err != nil {
		return err
	}
	c.established = true
	c.Protocol = c.State().NegotiatedProtocol
	return nil
}

// awaitStep sends what is due, and waits for a record of the peer's and for the turn to work on it.
func (c *Conn) awaitStep() error {
	h := c.handshake
	if err := c.await(c.Flush); err != nil {
		return err
	}
	if err := c.await(c.fill); err != nil {
		return err
	}
	c.in.Shrink(c.socket.Loop)
	return h.queue.wait(h.task, c.socket, h.stage, h.deadline)
}

// await repeats an operation on the socket for as long as it would block.
func (c *Conn) await(try func() error) error {
	for {
		if c.socket.Closed() {
			return io.EOF
		}
		if err := try(); err != loop.ErrAgain {
			return err
		}
		c.in.Shrink(c.socket.Loop)
		if !c.handshake.task.Park(c.handshake.deadline) {
			return loop.ErrTimeout
		}
	}
}
