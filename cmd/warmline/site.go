package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"warmline/internal/process"
	"warmline/internal/tools/quick"
)

// siteFlags are those of "proxy --domain".
type siteFlags struct {
	quick.Site
	stateDir string
}

func declareSiteFlags(flags *flag.FlagSet) *siteFlags {
	s := new(siteFlags)
	flags.Func("domain", "serve HTTPS and HTTP/3 on :443 for this `name`, with a certificate that renews itself; may be repeated.\n"+
		"It accepts the authority's terms of service", func(names string) error {
		s.Domains = append(s.Domains, strings.Split(names, ",")...)
		return nil
	})
	flags.StringVar(&s.ListenHTTP, "listen-http", quick.DefaultListenHTTP, "with --domain, the `address` that redirects to HTTPS")
	flags.StringVar(&s.Email, "email", "", "with --domain, the `address` that the authority may write to")
	flags.StringVar(&s.Authority, "acme-url", quick.DefaultAuthority, "with --domain, the `URL` of the authority's directory")
	flags.StringVar(&s.AuthorityCA, "acme-ca", "", "with --domain, a `file` of certificates that vouch for that URL, in place of the system's")
	flags.StringVar(&s.stateDir, "state", new(process.Options).Paths().StateDir, "with --domain, the `folder` under which the account and the certificate are kept")
	return s
}

// serve follows flags that have been parsed.
func (s *siteFlags) serve(flags *flag.FlagSet, backends []string, printOnly bool) int {
	s.Listen = cmp.Or(givenValue(flags, "listen"), quick.DefaultListenHTTPS)
	// The worker becomes the owner of the folder, so it is never the one that was typed.
	var err error
	s.StatePath, err = filepath.Abs(filepath.Join(s.stateDir, "acme_default"))
	if err == nil && s.AuthorityCA != "" {
		s.AuthorityCA, err = filepath.Abs(s.AuthorityCA)
	}
	if err != nil {
		return fail(1, err)
	}
	config, err := s.Config(backends)
	if err != nil {
		return fail(2, err)
	}
	if printOnly {
		fmt.Print(config)
		return 0
	}
	if err := os.MkdirAll(filepath.Dir(s.StatePath), 0o755); err != nil {
		return fail(1, fmt.Errorf("%w; name another folder with --state", err))
	}
	return runBuiltIn(config, s.Listen, backends, func(string) {
		fmt.Fprintf(os.Stderr, "The certificate for %s comes from %s, and is kept in %s.\n", strings.Join(s.Domains, " and "), s.Authority, s.StatePath)
	})
}

// checkUnused refuses the flags that would have no effect without --domain.
func checkUnused(flags *flag.FlagSet) error {
	names := []string{"listen-http", "email", "acme-url", "acme-ca", "state"}
	if i := slices.IndexFunc(names, func(name string) bool { return givenValue(flags, name) != "" }); i >= 0 {
		return fmt.Errorf("--%s needs --domain", names[i])
	}
	return nil
}

// givenValue returns "" for a flag that was left to its default.
func givenValue(flags *flag.FlagSet, name string) (value string) {
	flags.Visit(func(f *flag.Flag) {
		if f.Name == name {
			value = f.Value.String()
		}
	})
	return value
}
