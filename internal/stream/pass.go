package stream

import (
	"errors"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
)

var (
	errNoPort      = errors.New("no port")
	errNoAddresses = errors.New("no addresses")
)

func (b *Builder) declarePass() {
	conf.Declare(b.Schema, b.Kind.Module("pass"), []conf.Directive[struct{}]{{
		Name: "pass", In: conf.StreamServer,
		Set: conf.Func("address", 1, 1, b.setPass),
		Doc: "Hands the connection to another `listen` of this configuration, in `http` or `stream`. It may hold variables.",
	}})
}

func (b *Builder) setPass(_ *struct{}, c *conf.Call) error {
	address, err := b.Template(c, c.Args[0])
	if err != nil {
		return err
	}
	if address.IsConstant() {
		if _, err := parseListener(address.Source); err != nil {
			return c.Errorf(`%v in "%s" of the "pass" directive`, err, address.Source).Hint("write IP:PORT or unix:PATH, as in a listen directive")
		}
	}
	b.handle(c, func(s *Session) Status { return s.pass(s.Expand(address)) })
	return nil
}

func parseListener(text string) (netaddr.Addr, error) {
	e, err := netaddr.ParseEndpoint(text)
	addr, literal := e.Literal()
	switch {
	case err != nil:
		return addr, err
	case !literal:
		return addr, errNoAddresses
	case e.Path == "" && e.Port == 0:
		return addr, errNoPort
	}
	return addr, nil
}

func (s *Session) pass(address string) Status {
	const doing = "while passing connection to port"
	to, err := parseListener(address)
	switch {
	case s.Failed():
	case s.peer != nil:
		s.Logf(logging.Error, "cannot pass udp connection %s", doing)
	case s.early.Len() > 0:
		s.Logf(logging.Error, "cannot pass connection with preread data %s", doing)
	case err != nil:
		s.Logf(logging.Error, `%v in pass "%s" %s`, err, address, doing)
	case s.aborted:
		return StatusOK
	default:
		// The session lasts as long as the connection, so that limit_conn goes on counting it.
		err = s.Client.Pass(to, s.Remote, s.release)
		if err == nil {
			return passed
		}
		s.Logf(logging.Error, `%v for "%s" %s`, err, to, doing)
		if err == engine.ErrNoListener {
			return StatusOK
		}
	}
	return StatusInternalError
}
