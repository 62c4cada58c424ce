// Package securelink checks links that are signed with a secret, and may expire.
package securelink

import (
	"crypto/md5"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
)

type settings struct {
	link, signed *session.Template
	secret       string
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	// A block uses one of the two modes, whatever it inherits.
	modes := map[*conf.Scope]bool{}
	inMode := func(usesSecret bool, set conf.Setter[settings]) conf.Setter[settings] {
		return conf.Func(set.Syntax, 1, 1, func(s *settings, c *conf.Call) error {
			if earlier, known := modes[c.Scope]; known && earlier != usesSecret {
				return c.Errorf(`"secure_link_secret" cannot be mixed with "secure_link" and "secure_link_md5"`).Hint("keep one of the two ways")
			}
			modes[c.Scope] = usesSecret
			s.secret = ""
			return set.Apply(s, c)
		})
	}
	section := conf.Declare(b.Schema, "ngx_http_secure_link_module", []conf.Directive[settings]{{
		Name: "secure_link", In: conf.AnyLevel,
		Set: inMode(false, conf.Value("expression", func(s *settings) **session.Template { return &s.link }, b.Template)),
		Doc: "Where the link has its checksum and, after a comma, its expiry time.",
	}, {
		Name: "secure_link_md5", In: conf.AnyLevel,
		Set: inMode(false, conf.Value("expression", func(s *settings) **session.Template { return &s.signed }, b.Template)),
		Doc: "The text whose MD5 that checksum must be. `$secure_link` is then `1`, or `0` once expired.",
	}, {
		Name: "secure_link_secret", In: conf.AnyLevel,
		Set: inMode(true, conf.String("word", func(s *settings) *string { return &s.secret })),
		Doc: "Checks URIs of the form `/prefix/hash/link`, and puts the link in `$secure_link`.",
	}})
	expires := b.DefaultVariable("secure_link_expires", func(*session.Session) (string, bool) { return "", false })
	b.DefaultVariable("secure_link", httpd.Optional(func(r *httpd.Request) string {
		switch s := section.At(r.Loc.Scope); {
		case s.secret != "":
			return s.checkPath(r)
		case s.link != nil && s.signed != nil:
			return s.checkLink(r, expires)
		}
		return ""
	}))
}

func (s *settings) checkLink(r *httpd.Request, expires *session.Variable) string {
	encoded, expiry, limited := strings.Cut(r.Expand(s.link), ",")
	deadline, ok := conf.ParseNumber(expiry)
	if limited {
		if !ok || deadline == 0 {
			return ""
		}
		r.Assign(expires, expiry)
	}
	sum, err := base64.RawURLEncoding.AppendDecode(make([]byte, 0, 2*md5.Size), loop.Bytes(strings.TrimRight(encoded, "=")))
	switch {
	case err != nil || !isSumOf(sum, r.Expand(s.signed)):
		return ""
	case limited && int64(deadline) < r.Loop.Wall().Unix():
		return "0"
	}
	return "1"
}

func (s *settings) checkPath(r *httpd.Request) string {
	_, rest, _ := strings.Cut(strings.TrimPrefix(r.Target, "/"), "/")
	encoded, link, _ := strings.Cut(rest, "/")
	sum, err := hex.AppendDecode(make([]byte, 0, md5.Size), loop.Bytes(encoded))
	if err != nil || !isSumOf(sum, r.Arena.Join(link, s.secret)) {
		return ""
	}
	return link
}

func isSumOf(sum []byte, text string) bool {
	want := md5.Sum(loop.Bytes(text))
	return subtle.ConstantTimeCompare(sum, want[:]) == 1
}
