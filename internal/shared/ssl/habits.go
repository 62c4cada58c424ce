package ssl

import (
	"regexp"
	"strings"
	"time"

	"warmline/internal/conf"
)

// This file has what distributions and panels patch into their nginx.

const systemProfile = "PROFILE=SYSTEM"

// defaultPolicy stands for the policy of a machine that has none. It selects what Fedora's DEFAULT policy does.
const defaultPolicy = "kEECDH:kRSA:!3DES:!RC4:!aNULL:!MD5"

// policyFiles are where update-crypto-policies writes the ciphers for OpenSSL, and how.
var policyFiles = []struct {
	path    string
	pattern *regexp.Regexp
}{
	{"/etc/crypto-policies/back-ends/opensslcnf.config", regexp.MustCompile(`(?m)^CipherString\s*=\s*(\S+)`)},
	{"/etc/crypto-policies/back-ends/openssl.config", regexp.MustCompile(`(\S+)`)},
}

// withSystemCiphers puts the machine's policy in the place of a leading PROFILE=SYSTEM.
func withSystemCiphers(files conf.Source, text string) string {
	rest, asked := strings.CutPrefix(text, systemProfile)
	if !asked {
		return text
	}
	for _, f := range policyFiles {
		content, _ := files.ReadFile(f.path) // most machines have neither
		if found := f.pattern.FindSubmatch(content); found != nil {
			return string(found[1]) + rest
		}
	}
	return defaultPolicy + rest
}

// rampDirectives are those of Cloudflare's patch for dynamic record sizes.
func rampDirectives() []serverDirective {
	type S = serverSettings
	return []serverDirective{{
		Name: "ssl_dyn_rec_enable", Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.ramps }),
		Doc: "Begins with small records, which a client can use sooner, and grows them to `ssl_buffer_size`.",
	}, {
		Name: "ssl_dyn_rec_size_lo", Default: "1369",
		Set: conf.Size(func(s *S) *int64 { return &s.ramp.Low }),
		Doc: "Size of the first records, at least 512 bytes.",
	}, {
		Name: "ssl_dyn_rec_size_hi", Default: "4229",
		Set: conf.Size(func(s *S) *int64 { return &s.ramp.High }),
		Doc: "Size of the next ones.",
	}, {
		Name: "ssl_dyn_rec_threshold", Default: "40",
		Set: conf.Number(func(s *S) *int { return &s.ramp.Threshold }),
		Doc: "How many records have each of those sizes.",
	}, {
		Name: "ssl_dyn_rec_timeout", Default: "1s",
		Set: conf.Duration(func(s *S) *time.Duration { return &s.ramp.Timeout }),
		Doc: "The pause after which records are small again; 0 keeps them large.",
	}}
}
