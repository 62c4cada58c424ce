// Package passwd reads htpasswd files and checks passwords against their hashes.
package passwd

import (
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"errors"
	"strings"

	"github.com/go-crypt/x/yescrypt"
	"github.com/tg123/go-htpasswd"
)

// Parse returns the hash of each user in a file of "name:hash[:comment]" lines. A name's first line counts.
func Parse(text string) map[string]string {
	hashes := map[string]string{}
	endsLine := func(c rune) bool { return c == '\n' || c == '\r' }
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(text, "\ufeff"), endsLine) {
		name, rest, ok := strings.Cut(line, ":")
		if _, known := hashes[name]; !ok || known || strings.HasPrefix(name, "#") {
			continue
		}
		hash, _, _ := strings.Cut(rest, ":")
		if !strings.HasPrefix(hash, plainPrefix) { // a password may end in a space, but no hash does
			hash = strings.TrimRight(hash, " \t")
		}
		hashes[name] = hash
	}
	return hashes
}

const plainPrefix = "{PLAIN}"

// errScheme means that no password can match, as the hash is damaged or of an unknown kind.
var errScheme = errors.New("the password hash is damaged, or of a kind that is not supported")

// maxLength is the longest password that is hashed, as in crypt(3). SHA-crypt's cost grows with its square.
const maxLength = 512

// Check tells whether a password is the one that was hashed. It is slow by design.
func Check(hash, password string) (bool, error) {
	if plain, ok := strings.CutPrefix(hash, plainPrefix); ok {
		return equal(plain, password), nil
	}
	if len(password) > maxLength {
		return false, nil
	}
	switch {
	case isDES(hash):
		return equal(hash, desCrypt(password, hash[:2])), nil
	case strings.HasPrefix(hash, "$5$"):
		return checkSHACrypt(sha256.New, hash[len("$5$"):], password)
	case strings.HasPrefix(hash, "$6$"):
		return checkSHACrypt(sha512.New, hash[len("$6$"):], password)
	case strings.HasPrefix(hash, "$7$"):
		return checkScrypt(hash[len("$7$"):], password)
	case strings.HasPrefix(hash, "$y$"):
		computed, err := yescrypt.Hash([]byte(password), []byte(hash))
		if err != nil {
			return false, errScheme
		}
		return equal(hash, string(computed)), nil
	}
	for _, parse := range []htpasswd.PasswdParser{htpasswd.AcceptMd5, htpasswd.AcceptBcrypt, htpasswd.AcceptSha, htpasswd.AcceptSsha} {
		if encoded, err := parse(hash); err == nil && encoded != nil {
			return encoded.MatchesPassword(password), nil
		}
	}
	return false, errScheme
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
