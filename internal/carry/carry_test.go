package carry

import (
	"os"
	"testing"
)

func newFile(t *testing.T, earlier *os.File) *os.File {
	t.Helper()
	file, err := NewFile(earlier)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestOnlyWhatIsStillWantedGoesOn(t *testing.T) {
	file := newFile(t, nil)
	first := Open(file)
	for _, key := range []string{"wanted", "unwanted", "deleted"} {
		Put(first, key, 7)
	}
	first.Delete("deleted")
	first.Save()
	first.Freeze()
	Put(first, "wanted", 8)
	first.Save()

	second := Open(file)
	if _, found := Take[int](second, "deleted"); found {
		t.Error("a deleted key is there")
	}
	Take[int](second, "wanted")
	Put(second, "new", 1)
	second.Save()

	third := Open(newFile(t, file))
	for key, want := range map[string]int{"wanted": 7, "unwanted": 0, "new": 1} {
		if got, _ := Take[int](third, key); got != want {
			t.Errorf("%s is %d, want %d", key, got, want)
		}
	}
}

func TestWhatCannotBeReadCountsAsNothing(t *testing.T) {
	for text, want := range map[string]bool{
		`{"version":1,"values":{"k":1}} the rest of a longer one"}}`: true,
		`{"version":2,"values":{"k":1}}`:                             false,
		`{"version":1,"values":{"k":"text"}}`:                        false,
		`{"version":1,"values":{"k":1`:                               false,
	} {
		file := newFile(t, nil)
		if _, err := file.WriteString(text); err != nil {
			t.Fatal(err)
		}
		if _, found := Take[int](Open(file), "k"); found != want {
			t.Errorf("%s: found is %v", text, found)
		}
	}
}
