// Package logging writes logs without blocking the event loops.
//
// A loop appends whole lines to its own buffer in a [File]; a goroutine writes
// the buffers out. A quiet log is written at once, a busy one in batches.
package logging

import (
	"bytes"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"
)

const (
	// MaxBacklog is how much one loop may have waiting for a slow log before lines are dropped.
	MaxBacklog = 16 << 20
	// BatchDelay is the longest that a line of a busy, unbuffered log waits.
	BatchDelay = 50 * time.Millisecond

	batchSize = 128 << 10
	// A log counts as quiet while it stays under one line in quietInterval, with bursts of quietBurst.
	quietInterval = 20 * time.Millisecond
	quietBurst    = 50
	// Writes of at most this size to a pipe are not mixed with other processes'.
	pipeAtom = 4096
)

// A Sink takes log lines. Any goroutine may call it, and it never blocks.
type Sink interface {
	// Append copies a line, which ends in a newline. lane is the caller's loop, or 0.
	// It tells whether the line is being written at once.
	Append(lane int, level Level, line []byte) bool
	// Flush writes what is waiting. It blocks.
	Flush()
}

// Buffering holds the buffer=, flush= and gzip= parameters of a log.
type Buffering struct {
	Size  int64
	Delay time.Duration
	// Gzip is the compression level, or 0.
	Gzip int
}

type lane struct {
	mu      sync.Mutex
	lines   []byte
	dropped int
	timed   bool      // a flush is on its way
	urged   bool      // an immediate one is
	spent   time.Time // the rate limit of immediate writes
	_       [64]byte
}

// A File is a Sink that writes to an open file.
type File struct {
	Path string
	// Trouble, if set, hears of failed writes and dropped lines, at most once a second.
	Trouble func(path string, dropped int, err error)

	buffering atomic.Pointer[Buffering]
	lanes     []lane

	writing      sync.Mutex
	out          *os.File
	isPipe       bool
	spare        []byte
	torn         []byte // the rest of a line that a full disk cut
	lost         int
	lastTrouble  time.Time
	compressed   bytes.Buffer
	compressor   *gzip.Writer
	compressedAt int
}

// NewFile returns a log for the given number of loops. It discards lines until [File.Reopen].
func NewFile(path string, lanes int) *File {
	f := &File{Path: path, lanes: make([]lane, max(lanes, 1))}
	f.SetBuffering(Buffering{})
	return f
}

// SetBuffering changes how long lines may wait.
func (f *File) SetBuffering(b Buffering) { f.buffering.Store(&b) }

// Append implements [Sink].
func (f *File) Append(laneID int, _ Level, line []byte) bool {
	l, b := &f.lanes[laneID%len(f.lanes)], f.buffering.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines)+len(line) > MaxBacklog {
		l.dropped++
		return false
	}
	l.lines = append(l.lines, line...)
	full, delay := b.Size, b.Delay
	if b.Size == 0 {
		full, delay = batchSize, BatchDelay
	}
	switch {
	case l.urged:
		return b.Size == 0 && len(l.lines) < pipeAtom
	case int64(len(l.lines)) >= min(full, MaxBacklog/2):
		l.urged = true
		go f.Flush()
	case l.timed:
	case b.Size == 0 && l.quiet():
		l.urged = true
		go f.Flush()
		return true
	case delay > 0:
		l.timed = true
		time.AfterFunc(delay, f.Flush)
	}
	return false
}

func (l *lane) quiet() bool {
	now := time.Now()
	if oldest := now.Add(-quietBurst * quietInterval); l.spent.Before(oldest) {
		l.spent = oldest
	}
	// A busy log must not earn immediate writes back between its batches.
	l.spent = l.spent.Add(quietInterval)
	if l.spent.After(now) {
		l.spent = now.Add(BatchDelay)
		return false
	}
	return true
}

// Flush implements [Sink].
func (f *File) Flush() {
	f.writing.Lock()
	dropped, err := f.flush()
	f.lost += dropped
	lost, report := f.lost, f.lost > 0 && f.Trouble != nil && time.Since(f.lastTrouble) >= time.Second
	if report {
		f.lost, f.lastTrouble = 0, time.Now()
	}
	f.writing.Unlock()
	if report {
		f.Trouble(f.Path, lost, err)
	}
}

func (f *File) flush() (dropped int, failure error) {
	for i := range f.lanes {
		l := &f.lanes[i]
		l.mu.Lock()
		lines := l.lines
		dropped += l.dropped
		l.lines, l.dropped, l.timed, l.urged = f.spare[:0], 0, false, false
		l.mu.Unlock()
		if unwritten, err := f.write(lines); err != nil {
			dropped, failure = dropped+bytes.Count(unwritten, []byte("\n")), err
		}
		if f.spare = lines; cap(lines) > 4*batchSize {
			f.spare = nil
		}
	}
	return dropped, failure
}

func (f *File) write(lines []byte) (unwritten []byte, err error) {
	if len(lines) == 0 || f.out == nil {
		return nil, nil
	}
	if level := f.buffering.Load().Gzip; level > 0 {
		return lines, f.writeCompressed(lines, level)
	}
	if len(f.torn) > 0 {
		n, err := f.out.Write(f.torn)
		if f.torn = f.torn[n:]; err != nil {
			return lines, err
		}
	}
	for len(lines) > 0 {
		n, err := f.out.Write(lines[:f.writeSize(lines)])
		if err != nil && n > 0 && lines[n-1] != '\n' {
			end := n + bytes.IndexByte(lines[n:], '\n') + 1
			f.torn, n = bytes.Clone(lines[n:end]), end
		}
		if lines = lines[n:]; err != nil {
			return lines, err
		}
	}
	return nil, nil
}

func (f *File) writeSize(lines []byte) int {
	if f.isPipe && len(lines) > pipeAtom {
		if end := bytes.LastIndexByte(lines[:pipeAtom], '\n'); end >= 0 {
			return end + 1
		}
	}
	return len(lines)
}

// writeCompressed writes one whole gzip member, so that the file can be read at any time.
func (f *File) writeCompressed(lines []byte, level int) (err error) {
	if f.compressedAt != level {
		if f.compressor, err = gzip.NewWriterLevel(io.Discard, level); err != nil {
			return err
		}
		f.compressedAt = level
	}
	f.compressed.Reset()
	f.compressor.Reset(&f.compressed)
	_, _ = f.compressor.Write(lines) // a bytes.Buffer takes everything
	_ = f.compressor.Close()
	_, err = f.out.Write(f.compressed.Bytes())
	return err
}

// Reopen writes what is waiting to the old file, closes it and goes on with out, which may be nil.
func (f *File) Reopen(out *os.File) {
	f.writing.Lock()
	defer f.writing.Unlock()
	if f.out != nil {
		dropped, _ := f.flush()
		if f.lost += dropped; f.out != os.Stderr {
			_ = f.out.Close() // nothing is buffered in it
		}
	}
	f.out, f.torn = out, nil
	if info, err := out.Stat(); err == nil {
		f.isPipe = !info.Mode().IsRegular()
	}
}
