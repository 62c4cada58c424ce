package ssl

import (
	"io/fs"
	"testing"

	"warmline/internal/tls/openssl"
)

type fakeFiles map[string]string

func (fakeFiles) Glob(string) ([]string, error) { return nil, nil }

func (f fakeFiles) ReadFile(path string) ([]byte, error) {
	if content, ok := f[path]; ok {
		return []byte(content), nil
	}
	return nil, fs.ErrNotExist
}

func TestSystemProfileIsTheMachinesPolicy(t *testing.T) {
	const policy = "@SECLEVEL=2:kEECDH:kEDH:kPSK:-aDSS:-3DES:!RC2:-SHA384:-AESCCM8"
	for want, files := range map[string]fakeFiles{
		defaultPolicy: nil,
		policy:        {policyFiles[0].path: "# generated\nCipherString = " + policy + "\nCiphersuites = TLS_AES_256_GCM_SHA384\n"},
		"kEECDH":      {policyFiles[1].path: "kEECDH\n"},
	} {
		got := withSystemCiphers(files, "PROFILE=SYSTEM:!SHA1")
		if list, err := openssl.ParseCiphers(got); got != want+":!SHA1" || err != nil || len(list.Ciphers) == 0 {
			t.Errorf("got %q, %v; want %q with the rest", got, err, want)
		}
	}
}
