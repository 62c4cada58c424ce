// Package ssl is TLS to clients (the ssl_* directives) and to backends
// (proxy_ssl_* and its kin), on crypto/tls.
//
// It serves any block: what HTTP makes of a refusal is left to the caller of
// [Servers.Check]. What is compiled from a configuration is immutable, because all
// loops share it. Sessions, ticket keys and OCSP answers outlive reloads.
package ssl

import (
	"cmp"
	"crypto/tls"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/session"
	"warmline/internal/tls/openssl"
)

// A file is a directive's path, which for a certificate or key may hold variables.
type file struct {
	at conf.Pos
	*session.Template
}

// common are the directives that both sides have.
type common struct {
	versions           openssl.Versions
	versionsAt         conf.Pos
	ciphers            *openssl.CipherList
	curves             []tls.CurveID
	certificates, keys []file
	passwords          []string
	cache              *fileCache
	trusted, crl       file
	depth              int
	commands           []command
}

// A command is an OpenSSL configuration command, which overrides the directive for the same matter.
type command func(*common)

// commonDirectives returns them under a prefix such as "proxy_ssl_". peer names the other side.
func commonDirectives[S any](l *loader, prefix, peer string, in conf.Context, of func(*S) *common) []conf.Directive[S] {
	pair := func(list func(*common) *[]file) conf.Setter[S] {
		set := conf.List("file", 1, 1, func(s *S) *[]file { return list(of(s)) }, l.variableFile)
		set.Repeats = prefix == "ssl_"
		return set
	}
	versions := conf.Bits(func(s *S) *openssl.Versions { return &of(s).versions }, openssl.VersionWords)
	table := []conf.Directive[S]{{
		Name: "certificate", Set: pair(func(c *common) *[]file { return &c.certificates }),
		Doc: "Our certificate and its chain, in PEM. The path may hold variables.",
	}, {
		Name: "certificate_key", Set: pair(func(c *common) *[]file { return &c.keys }),
		Doc: "Its private key.",
	}, {
		Name: "password_file",
		Set:  conf.Value("file", func(s *S) *[]string { return &of(s).passwords }, l.passwords),
		Doc:  "Passwords to try on encrypted keys, one on each line.",
	}, {
		Name: "certificate_cache", Default: "off",
		Set: conf.Func("off | max=N [inactive=time] [valid=time]", 1, 3, func(s *S, c *conf.Call) (err error) {
			of(s).cache, err = parseFileCache(c)
			return err
		}),
		Doc: "Remembers certificates and keys whose paths hold variables.",
	}, {
		Name: "protocols", Default: "TLSv1.2 TLSv1.3",
		Set: conf.Setter[S]{Form: versions.Form, Apply: func(s *S, c *conf.Call) error {
			of(s).versionsAt = c.Pos
			return versions.Apply(s, c)
		}},
		Doc: "The versions allowed. `TLSv1` and `TLSv1.1` also need `@SECLEVEL=0` in the ciphers; `SSLv2` and `SSLv3` are never spoken.",
	}, {
		Name: "ciphers", Default: map[string]string{"client": "HIGH:!aNULL:!MD5", "backend": "DEFAULT"}[peer],
		Set: conf.Value("ciphers", func(s *S) **openssl.CipherList { return &of(s).ciphers }, l.ciphers),
		Doc: "The ciphers allowed below TLS 1.3, in OpenSSL's notation.",
	}, {
		Name: "trusted_certificate",
		Set:  conf.Value("file", func(s *S) *file { return &of(s).trusted }, fixedFile),
		Doc:  "Authorities that may vouch for a " + peer + ".",
	}, {
		Name: "crl",
		Set:  conf.Value("file", func(s *S) *file { return &of(s).crl }, fixedFile),
		Doc:  "Revocation lists, one for every authority in a " + peer + "'s chain.",
	}, {
		Name: "verify_depth", Default: "1",
		Set: conf.Number(func(s *S) *int { return &of(s).depth }),
		Doc: "Most intermediate certificates in that chain.",
	}, {
		Name: "conf_command",
		Set:  conf.List("name value", 2, 2, func(s *S) *[]command { return &of(s).commands }, l.command),
		Doc:  "`CipherString`, `Groups`, `MinProtocol` or `MaxProtocol`. Any other that would restrict something is refused.",
	}}
	for i := range table {
		table[i].Name = prefix + table[i].Name
		table[i].In = in
	}
	return table
}

func fixedFile(c *conf.Call, path string) (file, error) {
	if path == "" {
		return file{}, nil
	}
	return file{c.Pos, &session.Template{Source: path}}, nil
}

func (l *loader) variableFile(c *conf.Call) (f file, err error) {
	if strings.HasPrefix(c.Args[0], "engine:") || strings.HasPrefix(c.Args[0], "store:") {
		return f, c.Errorf(`keys from OpenSSL's engines and stores are not supported`).Hint("name a PEM file")
	}
	f.at = c.Pos
	f.Template, err = l.b.Template(c, c.Args[0])
	return f, err
}

func (l *loader) ciphers(c *conf.Call, text string) (*openssl.CipherList, error) {
	list, err := openssl.ParseCiphers(withSystemCiphers(l.b.Host, text))
	switch {
	case err != nil:
		return nil, c.Errorf(`SSL_CTX_set_cipher_list("%s") failed: %v`, text, err).Hint("levels above 2 cannot be enforced")
	case len(list.Ciphers) == 0:
		return nil, c.Errorf(`SSL_CTX_set_cipher_list("%s") failed: no cipher match`, text).
			Hint("the list leaves none that warmline has; add ECDHE+AESGCM, or see docs/tls.md")
	case list.WantsDHE && !strings.HasPrefix(text, systemProfile):
		l.warnOnce(c, "DHE", "DHE ciphers are not available; clients use ECDHE or the others in the list")
	}
	return list, nil
}

func (l *loader) curves(c *conf.Call, text string) ([]tls.CurveID, error) {
	ids, lacking, err := openssl.ParseCurves(text)
	if err != nil || len(ids) == 0 {
		return nil, c.Errorf(`SSL_CTX_set1_curves_list("%s") failed: %v`, text, cmp.Or(err, errNoCurve)).
			Hint("write some of X25519MLKEM768:X25519:prime256v1:secp384r1:secp521r1")
	}
	for _, name := range lacking {
		l.warnOnce(c, name, `the curve "`+name+`" is not available; the others in the list are used`)
	}
	return ids, nil
}

func (l *loader) command(c *conf.Call) (command, error) {
	name, value := strings.ToLower(c.Args[0]), c.Args[1]
	switch name {
	case "cipherstring":
		list, err := l.ciphers(c, value)
		return func(s *common) { s.ciphers = list }, err
	case "groups", "curves":
		ids, err := l.curves(c, value)
		return func(s *common) { s.curves = ids }, err
	case "minprotocol":
		bound, err := conf.Word(c, value, openssl.VersionWords)
		return func(s *common) { s.versions &^= max(bound, 1) - 1 }, err
	case "maxprotocol":
		bound, err := conf.Word(c, value, openssl.VersionWords)
		return func(s *common) { s.versions &= max(bound<<1, 1) - 1 }, err
	case "ciphersuites":
		for _, id := range []uint16{tls.TLS_AES_128_GCM_SHA256, tls.TLS_AES_256_GCM_SHA384, tls.TLS_CHACHA20_POLY1305_SHA256} {
			if suite := tls.CipherSuiteName(id); !slices.Contains(strings.Split(value, ":"), suite) {
				return nil, c.Errorf(`the TLS 1.3 cipher %s cannot be turned off`, suite).Hint("add it to the list, or remove this line")
			}
		}
		l.warnOnce(c, name, "the order of TLS 1.3 ciphers cannot be set; the fastest for both sides is chosen")
		return func(*common) {}, nil
	case "options":
		harmless := []string{"prioritizechacha", "ktls", "ktlstxzerocopysendfile", "norenegotiation", "-compression", "-ktls"}
		for option := range strings.SplitSeq(value, ",") {
			if !slices.Contains(harmless, strings.ToLower(strings.TrimSpace(option))) {
				return nil, c.Errorf(`the OpenSSL option "%s" is not supported`, option).Hint("remove it; see docs/tls.md")
			}
			l.warnOnce(c, option, `the OpenSSL option "`+option+`" has no effect`)
		}
		return func(*common) {}, nil
	}
	return nil, c.Errorf(`the OpenSSL command "%s" is not supported`, c.Args[0]).
		Hint("only CipherString, Groups, MinProtocol and MaxProtocol are; see docs/tls.md")
}

// resolve returns the settings with their commands and their security level applied.
func (l *loader) resolve(s common, prefix string) (*common, error) {
	for _, apply := range s.commands {
		apply(&s)
	}
	if s.versions == 0 {
		return nil, s.versionsAt.Errorf("no protocol version is left").Hint("allow TLSv1.2 or TLSv1.3")
	}
	s.versions = s.versions.AtLevel(s.ciphers.Level)
	if s.versions == 0 {
		l.warn(s.versionsAt, "every handshake will fail: TLSv1 and TLSv1.1 need @SECLEVEL=0 in %sciphers", prefix)
	}
	if s.certificates != nil && s.certificates[0].Source == "" {
		s.certificates = nil
	}
	return &s, nil
}

// hasVariableFiles tells that certificates are read when they are needed.
func (s *common) hasVariableFiles() bool {
	return s.certificates != nil && slices.ContainsFunc(slices.Concat(s.certificates, s.keys), func(f file) bool { return !f.IsConstant() })
}
