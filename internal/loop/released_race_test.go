//go:build race

package loop

import "testing"

func TestReleasedMemoryIsOverwritten(t *testing.T) {
	l := new(Loop)
	l.tidy.Init(l, nil)
	var arena Arena
	arena.Init(l)
	kept := arena.Join("sec", "ret")
	arena.Reset()
	if kept != "~~~~~~" {
		t.Errorf("a string kept past its arena reads %q", kept)
	}
	var buffer Buffer
	buffer.Append(l, []byte("secret"))
	viewed := View(buffer.Bytes())
	buffer.Release(l)
	if viewed != "~~~~~~" {
		t.Errorf("a string kept past its buffer reads %q", viewed)
	}
}
