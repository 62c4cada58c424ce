// Package https gives the http block the ssl_* directives, and answers the requests that TLS refuses.
package https

import (
	"errors"

	"warmline/internal/http/httpd"
	"warmline/internal/shared/ssl"
)

const statusMisdirected = 421

// Declare adds the module to a load. It goes before any module that handles requests.
func Declare(b *httpd.Builder) *ssl.Servers {
	servers := ssl.Declare(b.Builder)
	b.Schema.Refuse(b.Kind.Module("ssl"), "ssl", `nginx removed it too; write "listen ... ssl".`)
	b.EachLocation(func(loc *httpd.Location) error {
		if loc.Kind == httpd.ServerLevel && servers.Secured(loc.Server.Virtual) {
			loc.On(httpd.PostRead, func(r *httpd.Request) httpd.Result {
				return answer(r, servers.Check(&r.Session, r.Address().Listen, loc.Server.Virtual, r.Host))
			})
		}
		return nil
	})
	return servers
}

func answer(r *httpd.Request, refusal error) httpd.Result {
	switch {
	case refusal == nil:
		return httpd.Next
	case errors.Is(refusal, ssl.ErrPlain):
		return r.Refuse(httpd.StatusPlainToTLS, "%v", refusal)
	case errors.Is(refusal, ssl.ErrOtherName):
		return r.Refuse(statusMisdirected, "%v", refusal)
	case errors.Is(refusal, ssl.ErrNoCertificate):
		return r.Refuse(httpd.StatusNoCertificate, "%v", refusal)
	}
	return r.Refuse(httpd.StatusCertificateError, "%v", refusal)
}
