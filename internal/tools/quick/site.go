package quick

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"warmline/internal/tls/acme"
)

// The defaults of a [Site].
const (
	DefaultAuthority   = "https://acme-v02.api.letsencrypt.org/directory"
	DefaultListenHTTPS = ":443"
	DefaultListenHTTP  = ":80"
)

// A Site is a proxy with a certificate that renews itself. Its fields are as typed.
type Site struct {
	Domains []string
	// Listen is for HTTPS, and ListenHTTP for the redirect and the authority's checks.
	Listen, ListenHTTP string
	// Authority is the URL of a directory. AuthorityCA, a file, and Email may be empty.
	Authority, AuthorityCA, Email string
	// StatePath is the folder for the account and the certificate.
	StatePath string
}

const issuerAndRedirect = `    acme_issuer default {
%s        accept_terms_of_service;
    }

    # The authority's checks are answered before the redirect.
    server {
%s        return 301 https://$host%s$request_uri;
    }

`

const secureServer = `%s        http2 on;
        server_name %s;
        add_header Alt-Svc 'h3=":%s"; ma=86400' always;

        acme_certificate default;
        ssl_certificate $acme_certificate;
        ssl_certificate_key $acme_certificate_key;

`

// Config returns the site's configuration, for backends as typed.
func (s *Site) Config(backends []string) (string, error) {
	names, err := s.names()
	if err != nil {
		return "", err
	}
	secure, port, err := everyAddress(s.Listen)
	if err != nil {
		return "", err
	}
	plain, _, err := everyAddress(s.ListenHTTP)
	if err != nil {
		return "", err
	}
	servers, err := serverLines(backends, append(plain, secure...))
	if err != nil {
		return "", err
	}
	portInURL := ":" + port
	if port == "443" {
		portInURL = ""
	}
	before := fmt.Sprintf(issuerAndRedirect, s.issuerLines(), listenLines(plain, ""), portInURL)
	head := fmt.Sprintf(secureServer, listenLines(secure, " ssl")+listenLines(secure, " quic"), strings.Join(names, " "), port)
	return fmt.Sprintf(template, "notice", servers, before, head), nil // a new certificate is a notice
}

func (s *Site) names() (names []string, err error) {
	for _, typed := range s.Domains {
		name, err := acme.ParseName(typed)
		if err != nil {
			return nil, fmt.Errorf("no certificate can be ordered for %q: %w", typed, err)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

func (s *Site) issuerLines() string {
	quoting := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	var lines strings.Builder
	for _, d := range [][2]string{{"uri", s.Authority}, {"ssl_trusted_certificate", s.AuthorityCA}, {"contact", s.Email}, {"state_path", s.StatePath}} {
		if d[1] != "" {
			fmt.Fprintf(&lines, "        %s \"%s\";\n", d[0], quoting.Replace(d[1]))
		}
	}
	return lines.String()
}

// everyAddress is [Address] where ":PORT" includes IPv6, which an authority tries first if the name has such an address.
func everyAddress(typed string) (addrs []string, port string, err error) {
	addr, err := Address(typed, "0.0.0.0")
	if err != nil {
		return nil, "", err
	}
	if strings.HasPrefix(addr, "unix:") {
		return nil, "", errors.New("with --domain, listen on a port and not on a Unix socket")
	}
	_, port, err = net.SplitHostPort(addr)
	if strings.HasPrefix(typed, ":") && kernelHasIPv6() {
		return []string{addr, "[::]:" + port}, port, err
	}
	return []string{addr}, port, err
}

func kernelHasIPv6() bool {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == nil
}
