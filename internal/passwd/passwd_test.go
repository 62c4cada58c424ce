package passwd

import (
	"maps"
	"strings"
	"testing"
)

func TestDESAgreesWithLibc(t *testing.T) {
	for password, hash := range map[string]string{
		"":                  "F6dgTfatJU.m6",
		"a":                 "UD/qv58YQiNAI",
		"secret":            "zt7wC41.PGzxo",
		"12345678":          "wkJ8YliSpsjNU",
		"123456789 ignored": "OA8dx6./VDdWw",
		"pässwörd":          "y1EtYzChXrhjA",
		"~~~~~~~~":          "lrXjRnapcd63M",
		"Tr0ub4dor":         ".tQOz6vhLsi3o",
	} {
		if got := desCrypt(password, hash[:2]); got != hash {
			t.Errorf("%q gives %s, want %s", password, got, hash)
		}
	}
}

func TestFileAsAnEditorSavesIt(t *testing.T) {
	got := Parse("\ufeffann:one\r\n# caf\xe9:x\r\n\r\nbob:two:Bob\r\nann:later\r\nstray\r\neve:three")
	if want := map[string]string{"ann": "one", "bob": "two", "eve": "three"}; !maps.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
}

func TestUnknownHashIsReported(t *testing.T) {
	for _, hash := range []string{"", "secret", "$y$j9T$salt$hash", "$1$", "$6$rounds=x$salt$hash", "{SSHA}Zm9v"} {
		if ok, err := Check(hash, hash); ok || err != ErrScheme {
			t.Errorf("%q gives %v, %v", hash, ok, err)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("ann:$apr1$salt$x\nbob:$5$salt$" + strings.Repeat("a", 43) + "\neve:{SHA}\nned:abcdefghijklm")
	f.Fuzz(func(t *testing.T, file string) {
		for _, hash := range Parse(file) {
			if strings.HasPrefix(hash, "$2") || strings.Contains(hash, "rounds=") {
				continue // these choose their own cost
			}
			if ok, _ := Check(hash, "no:such password"); ok {
				t.Fatalf("%q takes a password that it was not made from", hash)
			}
		}
	})
}
