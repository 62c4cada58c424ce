package quick

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyTheUsersOwnPrefixesAreFound(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	own, err := NewPrefix("")
	must(err)
	must(os.Mkdir(filepath.Join(dir, "other"), 0o700))
	must(os.Symlink(own, filepath.Join(dir, prefixStart+"link")))
	if os.Geteuid() == 0 {
		foreign, err := NewPrefix("")
		must(err)
		must(os.Chown(foreign, 65534, 65534))
	}
	if found := Prefixes(); !slices.Equal(found, []string{own}) {
		t.Errorf("found %q, want %q", found, own)
	}
}
