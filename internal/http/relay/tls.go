package relay

import (
	"cmp"

	"warmline/internal/http/httpd"
	"warmline/internal/shared/ssl"
)

// DeclareTLS adds the family's *_ssl_* directives.
func (f *Family) DeclareTLS(b *httpd.Builder) { f.tls = ssl.DeclareBackends(b.Builder, f.Prefix) }

// AllowTLS prepares a relay whose address comes from variables for
// [Exchange.UseTLS]. The protocols are offered by ALPN.
func (f *Family) AllowTLS(rl *Relay, protocols ...string) (err error) {
	rl.connector, err = f.tls.Connector(rl.Loc.Scope, protocols...)
	return err
}

// RequireTLS makes all of a relay's connections TLS. host is the default for *_ssl_name.
func (f *Family) RequireTLS(rl *Relay, host string, protocols ...string) error {
	if err := f.AllowTLS(rl, protocols...); err != nil {
		return err
	}
	rl.connector.Fixed(&rl.Key, host)
	rl.Handshake = rl.connector
	if rl.connector.Varies() {
		rl.tlsHost = host
	}
	return nil
}

// UseTLS, called from [Protocol.Begin], makes this request's connection TLS.
// scheme is for error logs, and host is the default for *_ssl_name.
func (x *Exchange) UseTLS(scheme, host string) {
	x.to.tlsScheme = scheme
	x.to.tlsHost = host
}

// secure settles the TLS name and certificate that depend on the request.
func (x *Exchange) secure() {
	if !x.Relay.connector.Secure(&x.R.Session, &x.Want, cmp.Or(x.to.tlsHost, x.Relay.tlsHost)) {
		x.R.Fail()
	}
}
