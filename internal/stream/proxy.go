package stream

import (
	"errors"
	"math"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/shared/ssl"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/pool"
)

// A proxy is one proxy_pass.
type proxy struct {
	*proxySettings
	at      conf.Pos
	scope   *conf.Scope
	address *session.Template
	// block is nil if the address has variables.
	block     *upstreams.Block
	upstreams *upstreams.Set
	policy    upstreams.RetryPolicy
	options   loop.DialOptions
	// connector is nil without proxy_ssl.
	connector *ssl.Connector
}

// DeclareProxy adds proxy_pass and its directives to a load.
func DeclareProxy(b *Builder, backends *upstreams.Set) {
	tls := ssl.DeclareBackends(b.Builder, "proxy")
	section := conf.Declare(b.Schema, b.Kind.Module("proxy"), append(proxyDirectives(b), conf.Directive[proxySettings]{
		Name: "proxy_pass", In: conf.StreamServer,
		Set: conf.Func("address", 1, 1, func(_ *proxySettings, c *conf.Call) (err error) {
			p := &proxy{at: c.Pos, scope: c.Scope, upstreams: backends}
			p.address, err = b.Template(c, c.Args[0])
			if err == nil {
				b.handle(c, p.serve).proxy = p
			}
			return err
		}),
		Doc: "Passes sessions to `host:port`, `unix:path` or an upstream. It may hold variables.",
	}))
	upstreams.DeclareSessionVariables(b.Builder.Builder, func(s *session.Session) *upstreams.Attempts {
		if owner, ok := s.Owner.(*Session); ok {
			return &owner.attempts
		}
		return nil
	})
	b.Prepare(func() error {
		for _, s := range b.servers {
			if p := s.proxy; p != nil {
				b.Config().HasBackends = true
				b.Schema.Errors.Add(p.at, p.compile(section.At(s.Scope), tls))
			}
		}
		return nil
	})
}

func (p *proxy) compile(settings *proxySettings, tls *ssl.Backends) (err error) {
	p.proxySettings = settings
	p.policy = p.retry
	if p.nextUpstream {
		p.policy.On = upstreams.OnError | upstreams.OnTimeout
	}
	p.options = loop.DialOptions{
		KeepAlive:     p.keepAlive,
		ReceiveBuffer: int32(min(p.receiveBuffer, math.MaxInt32)), SendBuffer: int32(min(p.sendBuffer, math.MaxInt32)),
	}
	p.bind.Fixed(&p.options)
	if p.address.IsConstant() {
		p.block, err = p.upstreams.Find(p.at, p.address.Source, 0)
	}
	if err == nil && p.secure {
		p.connector, err = tls.Connector(p.scope)
	}
	return err
}

func (p *proxy) serve(s *Session) Status {
	address := s.Expand(p.address)
	target, status := p.locate(s, address)
	if status != proceed {
		return status
	}
	want, header, ok := p.prepare(&s.Session, address, s.Client.Network(), s)
	upload, download := s.Size(p.uploadRate), s.Size(p.downloadRate)
	if !ok || s.Failed() {
		return StatusInternalError
	}
	// Until here it has counted as a newcomer, for whose backend a place is kept.
	s.Client.Enter(engine.Streaming)
	if status := p.connect(s, target, want); status != proceed {
		return status
	}
	if s.logs(logging.Info) {
		s.Server.ErrorLog.Printf(logging.Info, "*%d %sproxy %s connected to %s",
			s.Client.ID, s.logPrefix(), s.backend.LocalAddr(), s.attempts.Current().Address)
	}
	s.backend.Handler = s.conn
	if s.peer != nil {
		s.relay = newDatagramRelay(s, header, upload, download)
	} else {
		s.relay = newByteRelay(s, header, upload, download)
	}
	return suspended
}

func (p *proxy) locate(s *Session, address string) (upstreams.Target, Status) {
	switch {
	case p.block != nil:
		return p.block.Target(), proceed
	case s.Failed():
		return upstreams.Target{}, StatusInternalError
	}
	s.Client.Enter(engine.Reading) // it is no longer silent, and may wait for DNS
	target, err := p.upstreams.Locate(&s.Session, p.scope, address, 0, s)
	switch err {
	case nil:
		return target, proceed
	case session.ErrClientGone:
		return target, StatusOK
	case upstreams.ErrUnresolved: // it is logged
	default:
		s.Logf(logging.Error, `%v in upstream "%s"`, err, address)
	}
	return target, StatusInternalError
}

// connect goes through the target's servers until s.backend is set.
func (p *proxy) connect(s *Session, target upstreams.Target, want *pool.Want) Status {
	a := &s.attempts
	a.Begin(&s.Session, target, &p.policy)
	if s.Failed() {
		return StatusInternalError
	}
	for err := a.First(s); err == nil; err = a.Next() {
		want.Deadline = s.Loop.After(p.connectTimeout)
		s.backend, err = a.Server().Dest.Get(s.Task, want)
		if err == nil {
			a.Connected(s.backend)
			if s.peer == nil { // of a UDP server nothing is known yet
				s.judge(upstreams.Failure{}, metric.Served)
			}
			return proceed
		}
		failure, status := s.connectFailure(err, want)
		if status != proceed {
			return status
		}
		outcome := metric.Unreachable
		if failure.Fault == pool.FaultLocal {
			outcome = metric.Uncounted
		}
		if s.judge(failure, outcome) != upstreams.TryNext {
			break
		}
		a.End(false)
	}
	return StatusBadGateway
}

// judge counts the attempt for or against its server. Only one without a connection can be followed by another.
func (s *Session) judge(failure upstreams.Failure, outcome metric.Outcome) upstreams.Decision {
	tally := &s.attempts.Counters().Tally
	tally.Count(outcome, s.Loop.Now())
	if outcome == metric.Served {
		tally.Answered(s.Loop.Now())
	}
	return s.attempts.Judge(failure, s.backend == nil)
}

var (
	failureByError   = upstreams.Failure{Condition: upstreams.OnError, Name: "error", Fault: pool.FaultError}
	failureByTimeout = upstreams.Failure{Condition: upstreams.OnTimeout, Name: "timeout", Fault: pool.FaultTimeout}
)

// connectFailure logs and classifies an error of [pool.Dest.Get]. Unless the status is proceed, it ends the session.
func (s *Session) connectFailure(err error, want *pool.Want) (upstreams.Failure, Status) {
	const doing = "while connecting to upstream"
	failure := failureByError
	if errors.Is(err, loop.ErrTimeout) {
		failure = failureByTimeout
	}
	if _, local := errors.AsType[pool.LocalError](err); local {
		failure.Fault = pool.FaultLocal
	}
	_, handshaking := errors.AsType[ssl.HandshakeError](err)
	_, binding := errors.AsType[loop.BindError](err)
	switch {
	case errors.Is(err, session.ErrClientGone):
		s.Logf(logging.Info, "%v %s", session.ErrClientGone, doing)
		return failure, StatusOK
	case handshaking:
		s.Logf(logging.Error, "%v", err)
	case binding:
		s.Logf(logging.Crit, "bind(%s) failed (%s) %s", want.Key.Dial.Bind, conf.Cause(err), doing)
		return failure, StatusInternalError
	case failure.Condition == upstreams.OnTimeout:
		s.Logf(logging.Error, "upstream timed out (%s) %s", conf.Cause(err), doing)
	default:
		s.Logf(logging.Error, "connect() failed (%s) %s", conf.Cause(err), doing)
	}
	return failure, proceed
}

// noteFromBackend counts what the backend has sent.
func (s *Session) noteFromBackend(n int) {
	a := s.attempts.Current()
	a.Received += int64(n)
	if a.Answered < 0 {
		s.attempts.Answered(0)
	}
}
