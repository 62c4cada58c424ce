package logging

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestRotationLosesAndSplitsNoLine(t *testing.T) {
	const loops, lines = 3, 5000
	dir, f := t.TempDir(), NewFile("log", loops)
	rotate := func(i int) {
		out, err := os.Create(filepath.Join(dir, fmt.Sprint(i)))
		if err != nil {
			t.Fatal(err)
		}
		f.Reopen(out)
	}
	rotate(0)
	var writers sync.WaitGroup
	for id := range loops {
		writers.Go(func() {
			for i := range lines {
				f.Append(id, Info, fmt.Appendf(nil, "<%d %d>\n", id, i))
			}
		})
	}
	for i := 1; i < 10; i++ {
		rotate(i)
	}
	writers.Wait()
	f.Reopen(nil)
	f.Flush()

	var next [loops]int
	for i := range 10 {
		text, _ := os.ReadFile(filepath.Join(dir, fmt.Sprint(i)))
		for line := range strings.Lines(string(text)) {
			var id, n int
			if _, err := fmt.Sscanf(line, "<%d %d>\n", &id, &n); err != nil || n != next[id] {
				t.Fatalf("line %q, want number %d", line, next[id])
			}
			next[id]++
		}
	}
	if next != [loops]int{lines, lines, lines} {
		t.Fatalf("lines written: %v", next)
	}
}

func TestAFullDiskIsReported(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	f, lost := NewFile("full", 1), make(chan int, 1)
	f.Trouble = func(_ string, dropped int, _ error) { lost <- dropped }
	f.Reopen(full)
	defer f.Reopen(nil)
	f.Append(0, Info, []byte("line\n"))
	if n := <-lost; n != 1 {
		t.Fatalf("%d lines reported lost", n)
	}
}

func TestReopeningDoesNotWaitForABlockedLog(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()
	f := NewFile("pipe", 1)
	f.Reopen(writer)
	before := strings.Repeat("before\n", 100_000) // more than the pipe holds
	f.Append(0, Info, []byte(before))
	path := filepath.Join(t.TempDir(), "log")
	for range 3 {
		next, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		f.Reopen(next)
	}
	f.Append(0, Info, []byte("after\n"))
	f.Reopen(nil)
	piped, _ := io.ReadAll(reader)
	Finish()
	if stored, _ := os.ReadFile(path); string(piped) != before || string(stored) != "after\n" {
		t.Errorf("%d bytes of %d in the pipe, and %q in the file", len(piped), len(before), stored)
	}
}
