package stream

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/probe"
	"warmline/internal/upstream/pool"
)

// An examination is one check of one server, as the owner of a session.
type examination struct {
	*healthCheck
	*probe.Round
	conn     *pool.Conn
	deadline loop.Instant
}

var errUnexpected = errors.New("its answer is not what the match expects")

func (k *healthCheck) examine(round *probe.Round) (err error) {
	e := &examination{healthCheck: k, Round: round, deadline: round.Task.Loop.After(k.timeout)}
	session.Run(e, k.variables, round.Client, round.Task, func(s *session.Session) { err = e.run(s) })
	return err
}

func (e *examination) run(s *session.Session) (err error) {
	p := e.server.proxy
	want, header, ok := p.prepare(s, p.address.Source, e.network, e.Round)
	if !ok {
		return errors.New("the certificate for it cannot be loaded")
	}
	want.Deadline = e.deadline
	e.conn, err = e.Target.Group.Members()[0].Dest.Get(e.Task, want)
	if err != nil {
		return err
	}
	defer e.conn.Discard(pool.ClosedUnpooled)
	err = e.conn.Write(e.Task, append(header, e.match.send...), e.deadline)
	if err != nil || e.network == engine.TCP && !e.match.expects() {
		return err
	}
	err = e.awaitAnswer(int(min(max(p.bufferSize, 1), largestBuffer)))
	if err == loop.ErrTimeout && !e.match.expects() {
		return nil // from a UDP server, only a refusal is bad news
	}
	return err
}

// awaitAnswer reads until what has come passes, or fills the limit.
func (e *examination) awaitAnswer(limit int) error {
	var answer loop.Buffer
	l := e.Task.Loop
	defer answer.Release(l)
	for answer.Len() < limit {
		wanted := limit - answer.Len()
		n, err := e.read(answer.Room(l, wanted)[:wanted])
		answer.Grew(n)
		switch {
		case err == io.EOF, err == loop.ErrTimeout && answer.Len() > 0:
			return errUnexpected
		case err != nil:
			return err
		case e.passes(answer.Bytes()):
			return nil
		}
	}
	return errUnexpected
}

func (e *examination) read(p []byte) (n int, err error) {
	for {
		if e.network == engine.UDP {
			n, err = e.conn.ReadDatagram(p)
		} else {
			n, err = e.conn.TryRead(p)
		}
		if err != loop.ErrAgain {
			return n, err
		}
		if err := e.Cancelled(); err != nil {
			return 0, err
		}
		if !e.Task.Park(e.deadline) {
			return 0, loop.ErrTimeout
		}
	}
}

func (e *examination) passes(answer []byte) bool {
	if e.match.pattern == nil {
		return bytes.Contains(answer, e.match.text)
	}
	_, matched, err := session.MatchOffLoop(e.Task, e.match.pattern, string(answer))
	return matched && err == nil
}

// ServerName implements [session.Owner].
func (e *examination) ServerName() string { return e.server.Name }

// ErrorLog implements [session.Owner].
func (e *examination) ErrorLog() logging.ErrorLog { return e.Log }

// DescribeForLog implements [session.Owner].
func (e *examination) DescribeForLog(line []byte) []byte {
	return fmt.Appendf(line, ", health check in %s", e.At)
}

// WarnsOfUninitialized implements [session.Owner].
func (e *examination) WarnsOfUninitialized() bool { return false }
