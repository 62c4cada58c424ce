// Package acme is acme_issuer and acme_certificate: certificates that are ordered and renewed without a reload.
package acme

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/shared/block"
	"warmline/internal/shared/ssl"
	"warmline/internal/shared/upstreams"
	"warmline/internal/tls/acme"
	"warmline/internal/tls/pki"
)

const moduleName = "ngx_http_acme_module"

// A module is one load's issuers and certificates.
type module struct {
	b        *httpd.Builder
	backends *upstreams.Set
	issuers  map[string]*issuer
	section  *conf.Section[serverSettings]
	blocks   *conf.Section[issuerSettings]
	byServer map[*block.Server]*acme.Certificate
	answers  answers
}

type serverSettings struct {
	// wanted is nil without acme_certificate.
	wanted *wanted
}

// wanted is an acme_certificate directive.
type wanted struct {
	at     conf.Pos
	issuer string
	names  []string
	key    acme.KeyKind
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder, secured *ssl.Servers, backends *upstreams.Set) {
	m := &module{b: b, backends: backends, issuers: map[string]*issuer{}, byServer: map[*block.Server]*acme.Certificate{}}
	m.section = conf.Declare(b.Schema, moduleName, []conf.Directive[serverSettings]{{
		Name: "acme_issuer", In: conf.HTTP,
		Set: conf.Each("name", 1, 1, m.openIssuer).Block(),
		Doc: "An authority to [get certificates from](acme.md).",
	}, {
		Name: "acme_certificate", In: conf.Server,
		Set: conf.Func("issuer [identifier ...] [key=alg[:size]]", 1, conf.Many, setWanted),
		Doc: "Keeps a certificate valid for the identifiers, or else for the server's names. The key is `ecdsa:256` by default.",
	}, {
		Name: "acme_shared_zone", In: conf.HTTP,
		Set: conf.Func("zone=name:size", 1, 1, checkZone),
		Doc: "Accepted. There is room for every certificate, whatever the size.",
	}})
	m.blocks = conf.Declare(b.Schema, moduleName, m.issuerDirectives())
	b.Variable("acme_certificate", variable(m.byServer, func(i *acme.Issued) string { return i.ChainData }))
	b.Variable("acme_certificate_key", variable(m.byServer, func(i *acme.Issued) string { return i.KeyData }))
	b.Prepare(m.compile)
	b.Finish(func() error {
		secured.Automate(m.automation())
		return nil
	})
	b.EachLocation(func(loc *httpd.Location) error {
		if loc.Kind == httpd.ServerLevel && m.answers[acme.HTTP01] != nil {
			loc.On(httpd.PostRead, m.answers.overHTTP)
		}
		return nil
	})
}

func setWanted(s *serverSettings, c *conf.Call) error {
	w := &wanted{at: c.Pos, issuer: c.Args[0], key: acme.DefaultKey}
	for _, arg := range c.Args[1:] {
		text, isKey := strings.CutPrefix(arg, "key=")
		if !isKey {
			if err := w.add(arg); err != nil {
				return err
			}
			continue
		}
		kind, ok := acme.ParseKeyKind(text)
		if !ok {
			return c.InvalidParameter(arg).Hint(keyKindsHint)
		}
		w.key = kind
	}
	s.wanted = w
	return nil
}

// add takes a name as server_name has it. As in nginx, ".example.com" is that name with "www." and without.
func (w *wanted) add(text string) error {
	texts := []string{text}
	if strings.HasPrefix(text, ".") {
		texts = []string{"www" + text, text[1:]}
	}
	for _, one := range texts {
		name, err := acme.ParseName(one)
		if err != nil {
			return w.at.Errorf(`no certificate can be ordered for "%s": %v`, text, err).
				Hint("list the names in the directive: acme_certificate %s example.com www.example.com", w.issuer)
		}
		const mostNames = 1000 // authorities allow far fewer
		if len(w.names) == mostNames {
			return w.at.Errorf("a certificate may have at most %d names", mostNames).Hint("divide them among several servers")
		}
		if !slices.Contains(w.names, name) {
			w.names = append(w.names, name)
		}
	}
	return nil
}

func checkZone(_ *serverSettings, c *conf.Call) error {
	zone, isZone := strings.CutPrefix(c.Args[0], "zone=")
	name, size, _ := strings.Cut(zone, ":")
	if _, hasSize := conf.ParseSize(size); !isZone || name == "" || !hasSize {
		return c.InvalidParameter(c.Args[0])
	}
	return nil
}

func (m *module) compile() error {
	for _, loc := range m.b.Locations() {
		if loc.Kind != httpd.ServerLevel {
			continue
		}
		if w := m.section.At(loc.Scope).wanted; w != nil {
			m.b.Schema.Errors.Add(w.at, m.certify(loc.Server.Virtual, w))
		}
	}
	m.answers = answers{}
	for _, i := range m.issuers {
		if i.certificates != nil {
			m.manage(i)
		}
	}
	return nil
}

func (m *module) certify(server *block.Server, w *wanted) error {
	i := m.issuers[w.issuer]
	if i == nil {
		return w.at.Errorf(`issuer "%s" is not defined`, w.issuer).Hint("add an acme_issuer block with that name")
	}
	if w.names == nil {
		if err := m.addServerNames(w, server); err != nil {
			return err
		}
	}
	settings := m.blocks.At(i.scope)
	if i.Issuer == nil {
		m.keep(i, settings)
	}
	request := acme.Request{Directory: settings.Directory, Names: w.names, Key: w.key}
	c := engine.Keep(m.b, i.keptAs+" "+request.FileName(), func() *acme.Certificate { return i.NewCertificate(request) })
	i.certificates[c] = true
	m.byServer[server] = c
	return nil
}

func (m *module) addServerNames(w *wanted, server *block.Server) error {
	for name, pattern := range server.Names {
		switch {
		case pattern != nil:
			m.b.Schema.Warnings.Add(w.at, w.at.Errorf(`the certificate will not be for the server name "%s"`, name).
				Hint("a regular expression cannot be certified; list the names in acme_certificate"))
		case name != "":
			if err := w.add(name); err != nil {
				return err
			}
		}
	}
	if w.names == nil {
		return w.at.Errorf(`no names are given for "acme_certificate"`).Hint("add server_name, or list them in the directive")
	}
	return nil
}

func (m *module) automation() ssl.Automation {
	byServer := m.byServer
	a := ssl.Automation{Source: func(server *block.Server) func() *pki.Identity {
		c := byServer[server]
		if c == nil {
			return nil
		}
		return func() *pki.Identity {
			if issued := c.Current(); issued != nil {
				return issued.Identity
			}
			return nil
		}
	}}
	if m.answers[acme.TLSALPN01] != nil {
		a.Challenge = m.answers.overTLS
	}
	return a
}

func variable(byServer map[*block.Server]*acme.Certificate, part func(*acme.Issued) string) session.Getter {
	return session.Optional(func(s *session.Session) string {
		c := byServer[serverOf(s)]
		if c == nil {
			return ""
		}
		if issued := c.Current(); issued != nil {
			return part(issued)
		}
		return ""
	})
}

func serverOf(s *session.Session) *block.Server {
	if r := httpd.RequestOf(s); r != nil && r.Server != nil {
		return r.Server.Virtual
	}
	return block.GreetedServer(s)
}
