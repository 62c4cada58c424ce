package logging

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/loop"
)

func startLoop(t *testing.T, id int) *loop.Loop {
	t.Helper()
	l, err := loop.New(id)
	if err != nil {
		t.Fatal(err)
	}
	go l.Run()
	t.Cleanup(l.Stop)
	return l
}

// openOn returns a log that is ready for batches.
func openOn(t *testing.T, out *os.File, err error, loops int) *File {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	f := NewFile(out.Name(), loops)
	f.Reopen(out)
	f.Flush()
	t.Cleanup(func() { f.Reopen(nil) })
	return f
}

func TestBatchesKeepEveryLineInOrderAcrossRotations(t *testing.T) {
	const loops, lines, files = 3, 4000, 8
	dir := t.TempDir()
	create := func(i int) (*os.File, error) { return os.Create(filepath.Join(dir, fmt.Sprint(i))) }
	out, err := create(0)
	f := openOn(t, out, err, loops)
	var writers sync.WaitGroup
	for id := range loops {
		l, random := startLoop(t, id), rand.New(rand.NewPCG(1, uint64(id)))
		writers.Go(func() {
			for i := range lines {
				line := fmt.Appendf(nil, "<%d %d> %s\n", id, i, strings.Repeat("x", random.IntN(1<<random.IntN(13))))
				l.Call(func() { f.AppendOn(l, line) })
				switch {
				case id == 0 && i%(lines/files) == 0 && i > 0:
					out, _ := create(i / (lines / files)) // a failure loses lines
					f.Reopen(out)
				case random.IntN(300) == 0:
					f.Flush()
				case random.IntN(300) == 0:
					time.Sleep(time.Millisecond)
				}
			}
		})
	}
	writers.Wait()
	f.Flush()

	var next [loops]int
	for i := range files {
		text, _ := os.ReadFile(filepath.Join(dir, fmt.Sprint(i)))
		for line := range strings.Lines(string(text)) {
			var id, n int
			if _, err := fmt.Sscanf(line, "<%d %d>", &id, &n); err != nil || n != next[id] || strings.Count(line, "<") != 1 {
				t.Fatalf("line %.40q, want number %d", line, next[id])
			}
			next[id]++
		}
	}
	if next != [loops]int{lines, lines, lines} {
		t.Fatalf("lines written: %v", next)
	}
}

func TestABatchIsWrittenUnaskedAndWithoutTheWriter(t *testing.T) {
	reader, writer, err := os.Pipe()
	f, l := openOn(t, writer, err, 1), startLoop(t, 0)
	defer func() { _ = reader.Close() }()
	passes := f.asked
	l.Call(func() { f.AppendOn(l, []byte("line\n")) })
	got := make([]byte, len("line\n"))
	if _, err := io.ReadFull(reader, got); err != nil || string(got) != "line\n" || f.asked != passes {
		t.Fatalf("read %q, %v, after %d passes", got, err, f.asked-passes)
	}
}

func TestAFailedBatchIsReported(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	f, l, lost := openOn(t, full, err, 1), startLoop(t, 0), make(chan int, 1)
	f.Trouble = func(_ string, dropped int, _ error) { lost <- dropped }
	l.Call(func() { f.AppendOn(l, []byte("line\n")) })
	if n := <-lost; n != 1 {
		t.Fatalf("%d lines reported lost", n)
	}
}

// More logs are blocked than a loop has threads for batches.
func TestBlockedBatchesHoldUpNeitherTheCollectorNorOtherLogs(t *testing.T) {
	l := startLoop(t, 0)
	var readers []*os.File
	for i := range 7 {
		var ends [2]int
		err := unix.Pipe2(ends[:], unix.O_CLOEXEC)
		reader, writer := os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "writer")
		f := openOn(t, writer, err, 1)
		defer func() { _ = reader.Close() }()
		if size, _ := unix.FcntlInt(uintptr(ends[1]), unix.F_GETPIPE_SZ, 0); i < 6 {
			_, _ = writer.Write(make([]byte, size)) // it fills the pipe
		}
		l.Call(func() { f.AppendOn(l, []byte("line\n")) })
		readers = append(readers, reader)
	}
	runtime.GC()
	for i := len(readers) - 1; i >= 0; i-- {
		for got, part := "", make([]byte, 1<<20); !strings.HasSuffix(got, "line\n"); {
			n, err := readers[i].Read(part)
			if err != nil {
				t.Fatal(err)
			}
			got += string(part[:n])
		}
	}
}

// A socket with little room takes part of a batch, as a disk that is filling up does.
func TestABatchThatIsCutShortIsFinished(t *testing.T) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	reader := os.NewFile(uintptr(ends[0]), "reader")
	defer func() { _ = reader.Close() }()
	f, l := openOn(t, os.NewFile(uintptr(ends[1]), "writer"), err, 1), startLoop(t, 0)
	if err := unix.SetsockoptInt(ends[1], unix.SOL_SOCKET, unix.SO_SNDBUF, 1); err != nil {
		t.Fatal(err)
	}
	f.queues[0].target.Limit = loop.LargestBatch
	want := strings.Repeat(strings.Repeat("x", 999)+"\n", 60)
	l.Call(func() { f.AppendOn(l, []byte(want)) })
	got := make([]byte, len(want))
	if _, err := io.ReadFull(reader, got); err != nil || string(got) != want {
		t.Fatalf("the text differs, or %v", err)
	}
}
