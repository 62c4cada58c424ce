package stream

import (
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// returnTimeout is how long a client may take to accept the text of return, as in nginx.
const returnTimeout = 5 * time.Second

func (b *Builder) declareReturn() {
	conf.Declare(b.Schema, b.Kind.Module("return"), []conf.Directive[struct{}]{{
		Name: "return", In: conf.StreamServer,
		Set: conf.Func("value", 1, 1, func(_ *struct{}, c *conf.Call) error {
			text, err := b.Template(c, c.Args[0])
			b.handle(c, func(s *Session) Status { return s.send(s.Expand(text)) })
			return err
		}),
		Doc: "Sends the text to the client, and closes the connection.",
	}})
}

func (s *Session) send(text string) Status {
	var err error
	s.Client.Enter(engine.Streaming)
	switch {
	case s.Failed():
		return StatusInternalError
	case text == "":
	case s.peer != nil:
		err = s.peer.send(loop.Bytes(text))
	default:
		err = s.write(text)
	}
	if err != nil {
		s.Logf(logging.Info, "send() failed (%s) while returning text", conf.Cause(err))
		return StatusInternalError
	}
	s.countSent(len(text))
	return StatusOK
}

func (s *Session) write(text string) error {
	deadline := s.Loop.After(returnTimeout)
	if err := s.Client.Write(s.Task, loop.Bytes(text), deadline); err != nil {
		return err
	}
	for s.Client.Flush() == loop.ErrAgain {
		if !s.Task.Park(deadline) {
			return loop.ErrTimeout
		}
	}
	return nil
}
