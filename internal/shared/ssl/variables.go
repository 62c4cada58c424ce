package ssl

import (
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"net/url"
	"strconv"
	"strings"
	"time"

	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/tls/openssl"
)

func declareVariables(b *block.Builder) {
	b.Variable("ssl_server_name", session.Optional(func(s *session.Session) string {
		return ServerName(s.Client) // known during the handshake, for the paths of certificates
	}))
	b.Variable("ssl_client_verify", session.Optional(clientVerify))
	for name, get := range connectionVariables {
		b.Variable(name, session.Optional(func(s *session.Session) string {
			if c := clientOf(s.Client); c != nil && c.Established() {
				return get(c)
			}
			return ""
		}))
	}
	for name, get := range certificateVariables {
		b.CachedVariable(name, session.Optional(func(s *session.Session) string {
			if c := clientOf(s.Client); c != nil && c.verdict != nil {
				return get(c.State().PeerCertificates[0])
			}
			return ""
		}))
	}
}

func clientVerify(s *session.Session) string {
	switch c := clientOf(s.Client); {
	case c == nil || !c.Established():
		return ""
	case c.verdict == nil:
		return "NONE"
	case c.verdict.isOlderThan(s): // the page for a malformed request comes before [Servers.Check]
		return "FAILED:" + faultUnjudged.Reason
	case c.verdict.fault != nil:
		return "FAILED:" + c.verdict.fault.Reason
	}
	return "SUCCESS"
}

var connectionVariables = map[string]func(*client) string{
	"ssl_protocol":      func(c *client) string { return openssl.VersionName(c.State().Version) },
	"ssl_cipher":        func(c *client) string { return openssl.CipherName(c.State().CipherSuite) },
	"ssl_ciphers":       func(c *client) string { return joined(c.offer.ciphers, openssl.CipherName) },
	"ssl_curves":        func(c *client) string { return joined(c.offer.curves, openssl.CurveName) },
	"ssl_sigalgs":       func(c *client) string { return joined(c.offer.schemes, openssl.SchemeName) },
	"ssl_curve":         func(c *client) string { return nameIfSet(c.State().CurveID, openssl.CurveName) },
	"ssl_sigalg":        func(c *client) string { return nameIfSet(c.scheme, openssl.SchemeName) },
	"ssl_client_sigalg": func(c *client) string { return nameIfSet(c.peerScheme(), openssl.SchemeName) },
	"ssl_alpn_protocol": func(c *client) string { return c.Protocol },
	"ssl_early_data":    func(*client) string { return "" }, // it is never accepted
	"ssl_session_id": func(c *client) string {
		if c.session.begun == 0 {
			return ""
		}
		return hex.EncodeToString(c.session.id[:])
	},
	"ssl_session_reused": func(c *client) string {
		if c.State().DidResume {
			return "r"
		}
		return "."
	},
	"ssl_ech_status": func(c *client) string {
		switch {
		case c.State().ECHAccepted:
			return "SUCCESS"
		case c.ech.tried:
			return "GREASE" // a server cannot tell that from a stale key
		}
		return "NOT_TRIED"
	},
	"ssl_ech_outer_server_name": func(c *client) string {
		if c.State().ECHAccepted {
			return c.ech.outerName
		}
		return ""
	},
}

var certificateVariables = map[string]func(*x509.Certificate) string{
	"ssl_client_raw_cert": pemOf,
	"ssl_client_cert": func(c *x509.Certificate) string {
		return strings.ReplaceAll(strings.TrimSuffix(pemOf(c), "\n"), "\n", "\n\t")
	},
	"ssl_client_escaped_cert": func(c *x509.Certificate) string {
		return strings.ReplaceAll(url.QueryEscape(pemOf(c)), "+", "%20")
	},
	"ssl_client_fingerprint": func(c *x509.Certificate) string {
		sum := sha1.Sum(c.Raw)
		return hex.EncodeToString(sum[:])
	},
	"ssl_client_serial": func(c *x509.Certificate) string {
		digits, negative := strings.CutPrefix(strings.ToUpper(c.SerialNumber.Text(16)), "-")
		digits = "0"[:len(digits)%2] + digits
		if negative {
			return "-" + digits
		}
		return digits
	},
	"ssl_client_s_dn":        func(c *x509.Certificate) string { return openssl.RFC2253(c.RawSubject) },
	"ssl_client_i_dn":        func(c *x509.Certificate) string { return openssl.RFC2253(c.RawIssuer) },
	"ssl_client_s_dn_legacy": func(c *x509.Certificate) string { return openssl.OneLine(c.RawSubject) },
	"ssl_client_i_dn_legacy": func(c *x509.Certificate) string { return openssl.OneLine(c.RawIssuer) },
	"ssl_client_v_start":     func(c *x509.Certificate) string { return c.NotBefore.UTC().Format(validityLayout) },
	"ssl_client_v_end":       func(c *x509.Certificate) string { return c.NotAfter.UTC().Format(validityLayout) },
	"ssl_client_v_remain": func(c *x509.Certificate) string {
		return strconv.FormatInt(max(c.NotAfter.Unix()-time.Now().Unix(), 0)/(24*60*60), 10)
	},
}

const validityLayout = "Jan _2 15:04:05 2006 GMT"

func pemOf(c *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw}))
}

func joined[T ~uint16](ids []T, name func(T) string) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = name(id)
	}
	return strings.Join(names, ":")
}

func nameIfSet[T ~uint16](id T, name func(T) string) string {
	if id == 0 {
		return ""
	}
	return name(id)
}

// peerScheme returns the client's signature algorithm where its key allows
// only one, or else 0: crypto/tls does not tell which was used.
func (c *client) peerScheme() (only tls.SignatureScheme) {
	state := c.State()
	for _, scheme := range ownSchemes {
		if c.verdict != nil && !state.DidResume && signs(state.PeerCertificates[0], scheme, state.Version) {
			if only != 0 {
				return 0
			}
			only = scheme
		}
	}
	return only
}
