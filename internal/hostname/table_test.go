package hostname

import (
	"errors"
	"testing"
)

func TestFindPrefersExactThenLeadingThenTrailingWildcards(t *testing.T) {
	var table Table[string]
	for _, name := range []string{"www.*", "www.shop.*", "*.test", "*.shop.test", "www.shop.test", ".both.example"} {
		if err := table.Add(name, name); err != nil {
			t.Fatal(err)
		}
	}
	for host, want := range map[string]string{
		"www.shop.test": "www.shop.test", "a.b.shop.test": "*.shop.test", "www.test": "*.test", "www.shop.example": "www.shop.*",
		"www.example": "www.*", "both.example": ".both.example", "a.both.example": ".both.example", "test": "", "www.": "",
	} {
		if got, _ := table.Find(host); got != want {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
	for name, want := range map[string]error{"*.both.example": ErrConflict, "a*.test": ErrWildcard, "*.a.*": ErrWildcard, "a..b": ErrWildcard} {
		if err := table.Add(name, name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}
