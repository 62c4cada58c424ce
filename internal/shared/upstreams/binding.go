package upstreams

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// A Binding is a directive such as proxy_bind: the local address of connections to backends. The zero Binding is "off".
type Binding struct {
	address     *session.Template
	transparent bool
}

// Parse reads the directive.
func (bind *Binding) Parse(b *block.Builder, c *conf.Call) (err error) {
	*bind = Binding{}
	if c.Args[0] == "off" && len(c.Args) == 1 {
		return nil
	}
	if _, ok := netaddr.ParseIPPort(c.Args[0]); !ok && !strings.Contains(c.Args[0], "$") {
		return c.Errorf(`invalid address "%s"`, c.Args[0])
	}
	bind.address, err = b.Template(c, c.Args[0])
	if err == nil {
		err = c.Params(c.Args[1:], conf.Params{"transparent": conf.Present(&bind.transparent)})
	}
	b.Config().NeedsRawSockets = b.Config().NeedsRawSockets || bind.transparent
	return err
}

// Fixed fills in the options as far as that can be done without a session.
func (bind *Binding) Fixed(options *loop.DialOptions) {
	options.Transparent = bind.transparent
	if bind.address != nil && bind.address.IsConstant() {
		options.Bind, _ = netaddr.ParseIPPort(bind.address.Source) // checked when it was read
	}
}

// Complete fills in an address that has variables.
func (bind *Binding) Complete(s *session.Session, options *loop.DialOptions) {
	if bind.address != nil {
		bind.expand(s, options)
	}
}

func (bind *Binding) expand(s *session.Session, options *loop.DialOptions) {
	if bind.address.IsConstant() {
		return
	}
	text := s.Expand(bind.address)
	addr, ok := netaddr.ParseIPPort(text)
	if !ok && text != "" {
		s.Logf(logging.Error, `invalid local address "%s"`, text)
	}
	options.Bind = addr
}
