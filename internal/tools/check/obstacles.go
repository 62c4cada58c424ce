package check

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/process"
)

// aboutOneLine matches the errors that no other part of a configuration could mend.
var aboutOneLine = regexp.MustCompile(`^(unknown directive|invalid parameter|pcre2_compile)|not supported`)

// obstacles loads the configuration as warmline would, on a make-believe machine, and returns what that refuses.
func (c *checker) obstacles(tree *conf.Tree, level conf.Context, unread []string) []Finding {
	host := &standIn{dump: dump{}, credential: selfSigned()}
	for _, f := range tree.Files {
		host.dump[filepath.Clean(f.Path)] = f.Text
	}
	for _, path := range unread {
		host.dump[filepath.Clean(path)] = nil
	}
	main, whole := tree.Files[0].Path, len(unread) == 0 && level == conf.Main
	if frame, isPart := frames[level]; isPart {
		name := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(filepath.Base(main))
		main += " (in context)"
		host.dump[filepath.Clean(main)] = fmt.Appendf(nil, frame, name)
	}
	options := process.Options{Program: "warmline"}
	paths := options.Paths()
	paths.ConfFile = main
	config, errs := process.NewBuilder(engine.NewRuntime(nil), engine.Env{Host: host, Paths: paths, Identity: options.Identity()}).Build()
	if config != nil {
		config.Discard()
	}
	found := []Finding{}
	for _, e := range errs {
		if (whole || aboutOneLine.MatchString(e.Message)) && !host.isToBlame(e, c.lines.text(e.Pos)) {
			found = append(found, c.finding(Unsupported, e.Pos, e.Message, e.Advice))
		}
	}
	if len(errs) == conf.MaxErrors {
		found = append(found, Finding{Kind: Incomplete, Summary: "There may be more: the search stops after so many."})
	}
	return found
}

var frames = map[conf.Context]string{
	conf.HTTP:   `events {} http { include "%s"; }`,
	conf.Server: `events {} http { server { include "%s"; } }`,
}

// A standIn is a machine on which every name resolves, and every file besides the configuration's is a certificate with its key.
type standIn struct {
	dump
	credential []byte
	invented   []string
}

func (s *standIn) LookupHost(string) ([]netip.Addr, error) {
	return []netip.Addr{netip.IPv6Loopback()}, nil
}

func (s *standIn) ReadFile(path string) ([]byte, error) {
	if text, err := s.dump.ReadFile(path); err == nil {
		return text, nil
	}
	s.invented = append(s.invented, filepath.Base(path))
	return s.credential, nil
}

// isToBlame tells whether an error comes of an invented file.
func (s *standIn) isToBlame(e *conf.Error, line string) bool {
	return slices.ContainsFunc(s.invented, func(name string) bool {
		return strings.Contains(e.Message, name) || strings.Contains(line, name)
	})
}

func selfSigned() []byte {
	key, template := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, _ := x509.CreateCertificate(nil, template, template, key.Public(), key) // the input is fixed
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
}
