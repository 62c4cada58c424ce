package check

import (
	"crypto/x509"
	"path/filepath"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/tls/pki"
)

// checkCertificates points out the sites whose every full handshake needs an RSA signature.
// A certificate that cannot be read here, or whose path has variables, may be of any kind.
func (c *checker) checkCertificates(source conf.Source) {
	isRSA := map[string]bool{}
	mayBeOther := func(n *conf.Node) bool {
		path := n.Args[0]
		if _, known := isRSA[path]; !known {
			isRSA[path] = hasRSAKey(source, filepath.Dir(c.File), path)
		}
		return !isRSA[path]
	}
	for _, n := range c.http.all("server") {
		server := c.http.enter(n)
		holder := server.nearest("ssl_certificate")
		listensWithTLS := slices.ContainsFunc(server.all("listen"), func(n *conf.Node) bool { return slices.Contains(n.Args, "ssl") })
		if holder == nil || holder != server && !listensWithTLS {
			continue
		}
		lines := slices.DeleteFunc(slices.Clone(holder.all("ssl_certificate")), func(n *conf.Node) bool { return len(n.Args) == 0 })
		if len(lines) > 0 && !slices.ContainsFunc(lines, mayBeOther) {
			c.warn(c.finding(RSAOnly, lines[0].Pos,
				"This site has only an RSA certificate. Each new visitor costs several times the CPU of ECDSA, and more in warmline than in nginx.",
				"Add an ECDSA P-256 certificate beside it, as from `certbot --key-type ecdsa`. Old clients still get the RSA one."))
		}
	}
}

func hasRSAKey(source conf.Source, dir, path string) bool {
	if strings.Contains(path, "$") {
		return false
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	text, err := source.ReadFile(path)
	if err != nil {
		return false
	}
	chain, err := pki.ParseChain(text)
	return err == nil && chain[0].PublicKeyAlgorithm == x509.RSA
}
