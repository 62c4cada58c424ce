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

// libxcrypt made these.
func TestHashesOfTheSystemsCrypt(t *testing.T) {
	for _, hash := range []string{
		"$y$j9T$abcdefghijklmnop$L4lJtNsQpwDPAc/uwWwUGeg57p5fCEdn3sN6zeDRtN1",
		"$y$j75$$sWXb1lnLOUrLZB1Qqo348j58X1ud0DnpAzNwtseWZY1",
		"$7$9/..../....pepper$GfgOGrOkhAYcx8y2RCeUeDsdbBrrcUOQkX9sy6lZ0T2",
		"$6$$1LV60rz49NhJ6FpR01ZHQ8T4Lbxapdw0K6UD/IRW6JAOLifLeBDq5.ZXtPWMUwD5.RV/Zlgd71/kTMp4pxguS1",
		"$6$bGVtb24=$ypEGnTxY340.eDDT4znz/JzUlVxo4kqKHflZWnp1I2G2VkGPXb09VQmtVWgpebA1duWvYml/.heva7NpEuqvU/",
		"$6$rounds$bBCxy00cncKHXzbYxTd6ybZA98oHDS9EowL.j3vaHEU1J//loWeS1rLbg0m4yqzzwibYan95kKrNbMQJpG2FA.",
		"$5$rounds=1000$a,b@#$lWR/muYm4AWGESLgJQYbM1iUxxWYhId0ImLHnuNY/F7",
		"$5$$20zxPk8RmbtafFYTaWGZgQ27nSvhbkZQ3Zu8fBcciE.",
		"$1$$D0J36.nBqhGQmBI2A8yEv.",
		"$1$a=b,c$kB.oR1rj.SUy.syxZYiRm.",
		"$2b$04$abcdefghijklmnopqrstuuinwY/tkBVrn3xrxQI/TgnMHhkvl85RW",
	} {
		for password, want := range map[string]bool{"sesame": true, "barley": false} {
			if got, err := Check(hash, password); got != want || err != nil {
				t.Errorf("%s with %q gives %v, %v", hash, password, got, err)
			}
		}
	}
}

func TestFileAsAnEditorSavesIt(t *testing.T) {
	got := Parse("\ufeffann:one\r\n# caf\xe9:x\r\n\r\nbob:two:Bob\r\nann:later\r\nstray\reve:three \t\nned:{PLAIN}four ")
	if want := map[string]string{"ann": "one", "bob": "two", "eve": "three", "ned": "{PLAIN}four "}; !maps.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
}

func TestUnknownHashIsReported(t *testing.T) {
	for _, hash := range []string{"", "secret", "$y$j9T$s$hash", "$gy$j9T$salt$hash", "$7$z/..../....salt$hash", "$1$", "$6$rounds=x$salt$hash", "{SSHA}Zm9v"} {
		if ok, err := Check(hash, hash); ok || err != errScheme {
			t.Errorf("%q gives %v, %v", hash, ok, err)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("ann:$apr1$salt$x\nbob:$5$salt$" + strings.Repeat("a", 43) + "\neve:{SHA}\nned:abcdefghijklm")
	f.Fuzz(func(t *testing.T, file string) {
		for _, hash := range Parse(file) {
			if strings.HasPrefix(hash, "$2") || strings.HasPrefix(hash, "$7") || strings.HasPrefix(hash, "$y") ||
				strings.Contains(hash, "rounds=") {
				continue // these choose their own cost
			}
			if ok, _ := Check(hash, "no:such password"); ok {
				t.Fatalf("%q takes a password that it was not made from", hash)
			}
		}
	})
}
