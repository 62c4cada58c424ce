package passwd

import (
	"hash"
	"strconv"
	"strings"

	"github.com/go-crypt/x/crypt"
	"github.com/go-crypt/x/yescrypt"
	"golang.org/x/crypto/scrypt"
)

// checkSHACrypt takes "[rounds=N$]salt$key". A salt is any text without "$", and may be empty.
func checkSHACrypt(digest func() hash.Hash, fields, password string) (bool, error) {
	const defaultRounds, fewestRounds, mostRounds, longestSalt = 5000, 1000, 999_999_999, 16
	rounds := defaultRounds
	if rest, ok := strings.CutPrefix(fields, "rounds="); ok {
		var number string
		number, fields, _ = strings.Cut(rest, "$")
		rounds, _ = strconv.Atoi(number) // 0 is refused below
	}
	salt, key, _ := strings.Cut(fields, "$")
	if rounds < fewestRounds || rounds > mostRounds || len(salt) > longestSalt || key == "" {
		return false, errScheme
	}
	return equal(key, string(crypt.KeySHACrypt(digest, []byte(password), []byte(salt), rounds))), nil
}

// checkScrypt takes one digit for log2(N), five each for r and p, the salt, "$" and the key.
func checkScrypt(fields, password string) (bool, error) {
	const costDigits, mostMemory, keySize = 11, 1 << 30, 32
	end := strings.LastIndexByte(fields, '$')
	if end < costDigits || strings.Trim(fields[:costDigits], cryptAlphabet) != "" {
		return false, errScheme
	}
	logN, r, p := cryptNumber(fields[:1]), cryptNumber(fields[1:6]), cryptNumber(fields[6:costDigits])
	// It takes 128 bytes for each of r*N and r*p.
	if r == 0 || p == 0 || r > mostMemory/128>>logN || r*p > mostMemory/128 {
		return false, errScheme
	}
	key, err := scrypt.Key([]byte(password), []byte(fields[costDigits:end]), 1<<logN, r, p, keySize)
	if err != nil {
		return false, errScheme
	}
	return equal(fields[end+1:], string(yescrypt.Encode64(key))), nil
}

// cryptNumber reads digits of crypt's alphabet, the lowest first.
func cryptNumber(digits string) (n int) {
	for i := range len(digits) {
		n |= strings.IndexByte(cryptAlphabet, digits[i]) << (6 * i)
	}
	return n
}
