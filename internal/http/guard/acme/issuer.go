package acme

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/tls/acme"
	"warmline/internal/tls/pki"
	"warmline/internal/upstream/resolve"
)

const keyKindsHint = "write ecdsa:256, ecdsa:384, ecdsa:521, rsa:2048, rsa:3072 or rsa:4096"

// An issuer is an acme_issuer block. All but its name and scope are set once a certificate is asked of it.
type issuer struct {
	name  string
	scope *conf.Scope
	// files is what the block's files hold.
	files []byte

	*acme.Issuer
	keptAs       string
	nginxDirs    []string
	certificates map[*acme.Certificate]bool
}

type issuerSettings struct {
	acme.Settings
	statePath string
}

func (m *module) openIssuer(_ *serverSettings, c *conf.Call) error {
	name := c.Args[0]
	if name == "" || strings.Contains(name, "/") {
		return c.Invalid(name).Hint("the name becomes part of a folder's")
	}
	if m.issuers[name] != nil {
		return c.Errorf(`duplicate issuer "%s"`, name).Hint("give each acme_issuer its own name")
	}
	scope := c.Enter(conf.Issuer)
	m.issuers[name] = &issuer{name: name, scope: scope}
	scope.Then(func() error {
		if !slices.ContainsFunc(c.Block, func(n *conf.Node) bool { return n.Name == "uri" }) {
			return c.Errorf(`no "uri" is defined for issuer "%s"`, name).Hint("add the URL of the authority's directory")
		}
		return nil
	})
	return nil
}

func (m *module) issuerDirectives() []conf.Directive[issuerSettings] {
	type S = issuerSettings
	table := []conf.Directive[S]{{
		Name: "uri",
		Set:  conf.Value("url", func(s *S) *string { return &s.Directory }, parseDirectory),
		Doc:  "The authority's directory.",
	}, {
		Name: "account_key", Default: string(acme.DefaultKey),
		Set: conf.Func("alg[:size] | file", 1, 1, m.setAccountKey),
		Doc: "The kind of key to make for the account, or a file with one.",
	}, {
		Name: "challenge", Default: "http-01",
		Set: conf.Enum(func(s *S) *acme.ChallengeType { return &s.Challenge }, map[string]acme.ChallengeType{
			"http-01": acme.HTTP01, "http": acme.HTTP01, "tls-alpn-01": acme.TLSALPN01, "tls-alpn": acme.TLSALPN01}),
		Doc: "How names are validated: by a request to port 80, or a handshake on port 443.",
	}, {
		Name: "common_name_in_csr", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.CommonName }),
		Doc: "Also asks for the first name as the Common Name.",
	}, {
		Name: "contact",
		Set:  conf.List("url", 1, 1, func(s *S) *[]string { return &s.Contacts }, parseContact),
		Doc:  "Where the authority may write to. Without a scheme it is an email address.",
	}, {
		Name: "external_account_key",
		Set:  conf.Func("kid file | kid data:key", 2, 2, m.setBinding),
		Doc:  "Binds the account to one that the authority knows already. The key is in base64url.",
	}, {
		Name: "preferred_chain",
		Set:  conf.String("name", func(s *S) *string { return &s.PreferredChain }),
		Doc:  "Of several chains, takes the one that leads to this Common Name.",
	}, {
		Name: "profile",
		Set:  conf.Func("name [require]", 1, 2, setProfile),
		Doc:  "The kind of certificate to ask for. With `require`, an order fails if the authority lacks it.",
	}, {
		Name: "ssl_trusted_certificate",
		Set:  conf.Value("file", func(s *S) **x509.CertPool { return &s.Roots }, m.readRoots),
		Doc:  "Authorities that may vouch for the server of `uri`, in place of the system's.",
	}, {
		Name: "ssl_verify", Default: "on",
		Set: conf.Flag(func(s *S) *bool { return &s.Verify }),
		Doc: "Checks that server's certificate.",
	}, {
		Name: "state_path",
		Set:  conf.String("path | off", func(s *S) *string { return &s.statePath }),
		Doc:  "The folder for the account and the certificates; `acme_NAME` by default. With `off`, each start orders them again.",
	}, {
		Name: "accept_terms_of_service",
		Set: conf.Func("", 0, 0, func(s *S, _ *conf.Call) error {
			s.AcceptsTerms = true
			return nil
		}),
		Doc: "Agrees to the authority's terms, as most demand.",
	}}
	for i := range table {
		table[i].In = conf.Issuer
	}
	return table
}

func parseDirectory(c *conf.Call, text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return "", c.Invalid(text).Hint("write a URL such as https://acme-v02.api.letsencrypt.org/directory")
	}
	return text, nil
}

func parseContact(c *conf.Call) (string, error) {
	switch text := c.Args[0]; {
	case strings.Contains(text, ":"):
		return text, nil
	case strings.Contains(text, "@"):
		return "mailto:" + text, nil
	default:
		return "", c.Invalid(text).Hint("write an email address or a URL")
	}
}

func setProfile(s *issuerSettings, c *conf.Call) error {
	s.Profile = c.Args[0]
	return c.Params(c.Args[1:], conf.Params{"require": conf.Present(&s.NeedsProfile)})
}

// read returns a file that a directive of an issuer names, or the text after "data:".
func (m *module) read(c *conf.Call, path string) ([]byte, error) {
	if text, inline := strings.CutPrefix(path, "data:"); inline {
		return []byte(text), nil
	}
	text, err := m.b.Host.ReadFile(m.b.ConfPath(path))
	if err != nil {
		return nil, c.Errorf(`cannot load "%s" (%s)`, m.b.ConfPath(path), conf.Cause(err)).
			Hint("a relative path starts from the folder of the main configuration file")
	}
	i := m.issuers[c.Scope.Node.Args[0]]
	i.files = append(i.files, text...)
	return text, nil
}

func (m *module) setAccountKey(s *issuerSettings, c *conf.Call) error {
	arg := c.Args[0]
	if kind, ok := acme.ParseKeyKind(arg); ok {
		s.AccountKeyKind = kind
		return nil
	}
	if strings.HasPrefix(arg, "ecdsa:") || strings.HasPrefix(arg, "rsa:") {
		return c.Invalid(arg).Hint(keyKindsHint)
	}
	text, err := m.read(c, arg)
	if err != nil {
		return err
	}
	s.AccountKey, err = pki.ParseKey(text, nil)
	if err != nil || !acme.SignsRequests(s.AccountKey) {
		return c.Errorf("cannot use the account's key").Hint("it must be in PEM without a password, and ECDSA or RSA of at least 2048 bits")
	}
	return nil
}

func (m *module) setBinding(s *issuerSettings, c *conf.Call) error {
	text, err := m.read(c, c.Args[1])
	if err != nil {
		return err
	}
	key := strings.TrimRight(strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), "=")
	if _, err := base64.RawURLEncoding.DecodeString(key); err != nil || key == "" {
		return c.Errorf("the external account's key is not in base64url").Hint("copy it as the authority shows it")
	}
	s.Binding = &acme.Binding{KeyID: c.Args[0], MACKey: key}
	return nil
}

func (m *module) readRoots(c *conf.Call, path string) (*x509.CertPool, error) {
	text, err := m.read(c, path)
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(text) {
		return nil, c.Errorf("no certificate is found in the file").Hint("it must be in PEM")
	}
	return roots, err
}

// keep finds the issuer of an earlier configuration that has the same name and folder.
func (m *module) keep(i *issuer, s *issuerSettings) {
	var dir string
	if s.statePath != "off" {
		path := cmp.Or(s.statePath, "acme_"+i.name)
		dir = filepath.Clean(m.b.StatePath(path))
		m.b.NeedDir(dir)
		i.nginxDirs = m.nginxDirs(path)
	}
	i.keptAs = i.name + "/" + dir
	i.Issuer = engine.Keep(m.b, i.keptAs, func() *acme.Issuer { return acme.NewIssuer(i.name, dir) })
	i.certificates = map[*acme.Certificate]bool{}
}

// nginxDirs returns what a state_path may mean to nginx. A relative one depends on how its module was built.
func (m *module) nginxDirs(path string) []string {
	const ofPackages = "/var/cache/nginx"
	if filepath.IsAbs(path) {
		return []string{path}
	}
	return []string{filepath.Join(m.b.Paths.Prefix, path), filepath.Join(ofPackages, path)}
}

// manage arranges for the work to begin in the worker. Nothing that only loads a configuration gets that far.
func (m *module) manage(i *issuer) {
	settings := m.blocks.At(i.scope).Settings
	settings.UserAgent = m.b.Identity.Name + "/" + m.b.Identity.Version
	settings.NginxDirs = i.nginxDirs
	settings.Log = errorLog{m.b.Runtime, i.name}
	content := i.files
	for _, n := range i.scope.Node.Block {
		content = fmt.Appendf(content, "%q %q", n.Name, n.Args)
	}
	if resolver, timeout := m.backends.Resolver(m.b.Top()); resolver != nil {
		settings.Lookup = lookupBy(resolver, timeout)
		content = fmt.Append(content, resolver.Servers)
	}
	settings.Digest = fmt.Sprintf("%x", sha256.Sum256(content))
	m.answers[settings.Challenge] = append(m.answers[settings.Challenge], i.Issuer)
	kept, certificates := i.Issuer, slices.Collect(maps.Keys(i.certificates))
	m.b.OnStart(func() { kept.Manage(&settings, certificates) })
	m.b.OnReplace(func() { kept.Leave(&settings) })
}

func lookupBy(resolver *resolve.Resolver, timeout time.Duration) func(context.Context, string) ([]netip.Addr, error) {
	return func(ctx context.Context, host string) ([]netip.Addr, error) {
		answered := make(chan *resolve.Answer, 1)
		resolver.Lookup(resolve.Name{Text: strings.ToLower(host)}, timeout, func(a *resolve.Answer) { answered <- a })
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case answer := <-answered:
			if answer.Err != nil {
				return nil, fmt.Errorf("%s could not be resolved (%w)", host, answer.Err)
			}
			return answer.Targets[0].Addrs, nil
		}
	}
}

// An errorLog is the main error log, as an [acme.Log].
type errorLog struct {
	runtime *engine.Runtime
	issuer  string
}

func (l errorLog) Noticef(format string, args ...any) { l.printf(logging.Notice, format, args) }
func (l errorLog) Errorf(format string, args ...any)  { l.printf(logging.Error, format, args) }

func (l errorLog) printf(level logging.Level, format string, args []any) {
	l.runtime.ErrorLog().Printf(level, `acme issuer "%s": %s`, l.issuer, fmt.Sprintf(format, args...))
}
