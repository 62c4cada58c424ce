// Package passwd reads htpasswd files and checks passwords against their hashes.
package passwd

import (
	"crypto/subtle"
	"errors"
	"regexp"
	"strings"

	"github.com/tg123/go-htpasswd"
)

// Parse returns the hash of each user in a file of "name:hash[:comment]" lines. A name's first line counts.
func Parse(text string) map[string]string {
	hashes := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		name, rest, ok := strings.Cut(strings.TrimRight(line, "\r\n"), ":")
		if _, known := hashes[name]; ok && !known && !strings.HasPrefix(name, "#") {
			hashes[name], _, _ = strings.Cut(rest, ":")
		}
	}
	return hashes
}

// ErrScheme means that no password can match, as the hash is damaged or of an unknown kind.
var ErrScheme = errors.New("the password hash is damaged, or of a kind that is not supported")

// MaxLength is the longest password that is hashed, as in crypt(3). SHA-crypt's cost grows with its square.
const MaxLength = 512

// The library trusts these to be well formed.
var shaCrypt = regexp.MustCompile(`^\$[56]\$(rounds=[1-9]\d{3,8}\$)?[^$=]{1,16}\$[./0-9A-Za-z]{43,86}$`)

// Check tells whether a password is the one that was hashed. It is slow by design.
func Check(hash, password string) (bool, error) {
	if plain, ok := strings.CutPrefix(hash, "{PLAIN}"); ok {
		return equal(plain, password), nil
	}
	if len(password) > MaxLength {
		return false, nil
	}
	if isDES(hash) {
		return equal(hash, desCrypt(password, hash[:2])), nil
	}
	parsers := []htpasswd.PasswdParser{htpasswd.AcceptMd5, htpasswd.AcceptBcrypt, htpasswd.AcceptSha, htpasswd.AcceptSsha}
	if shaCrypt.MatchString(hash) {
		parsers = append(parsers, htpasswd.AcceptCryptSha)
	}
	for _, parse := range parsers {
		if encoded, err := parse(hash); err == nil && encoded != nil {
			return encoded.MatchesPassword(password), nil
		}
	}
	return false, ErrScheme
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
