package h3

import (
	"crypto/tls"
	"io"

	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/shared/ssl"
)

// A question is a client's hello. quic-go runs the handshake on a goroutine, which
// waits while the ssl module chooses its terms on a task, as it does for TCP.
type question struct {
	// outer is nil unless the hello has, or pretends to have, an encrypted part.
	outer, hello *tls.ClientHelloInfo
	config       *tls.Config
	err          error
	// answered is closed when config and err are final.
	answered chan struct{}
}

func (r *receiver) offerECH(outer *tls.ClientHelloInfo) ([]tls.EncryptedClientHelloKey, error) {
	connOf(outer.Context()).outerHello = outer
	if s := r.service(); s != nil {
		return s.Listen.ECHKeys, nil
	}
	return nil, nil
}

func configureTLS(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	c := connOf(hello.Context())
	q := &question{outer: c.outerHello, hello: hello, err: errRefused, answered: make(chan struct{})}
	c.outerHello = nil
	local := addrOf(hello.Conn.LocalAddr())
	c.home.Post(func() { c.onQuestion(q, local) })
	<-q.answered
	return q.config, q.err
}

func (c *conn) onQuestion(q *question, local netaddr.Addr) {
	c.question = q
	if c.Closed() {
		c.endQuestion()
		return
	}
	deadline := c.Timer.Due()
	c.Timer.Set(loop.Never)
	c.SetLocal(local)
	c.service().Listen.Greet(&c.Client, c, deadline)
}

func (c *conn) endQuestion() {
	if c.question != nil {
		close(c.question.answered)
		c.question = nil
	}
}

var _ ssl.QUICClient = (*conn)(nil)

// Handshake implements [ssl.QUICClient].
func (c *conn) Handshake(t *loop.Task, config *tls.Config, deadline loop.Instant) (tls.ConnectionState, error) {
	c.answer(config)
	for {
		switch {
		case c.quic != nil:
			return c.quic.ConnectionState().TLS, nil
		case c.failure != nil:
			return tls.ConnectionState{}, c.failure
		case c.Closed():
			return tls.ConnectionState{}, io.EOF
		case !t.Park(deadline):
			return tls.ConnectionState{}, loop.ErrTimeout
		}
	}
}

func (c *conn) answer(ours *tls.Config) {
	defer c.endQuestion()
	q := c.question
	if q.outer != nil && ours.GetEncryptedClientHelloKeys != nil {
		_, _ = ours.GetEncryptedClientHelloKeys(q.outer) // for the variables
	}
	q.config, q.err = ours.GetConfigForClient(q.hello)
}
