// Package logging writes logs without blocking the event loops.
//
// A loop appends whole lines to its own buffer in a [File]; another thread writes
// the buffers out. A quiet log is written at once, a busy one in batches.
// No line is dropped for a log that is slow: the requests that write to it wait.
package logging

import (
	"bytes"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"

	"warmline/internal/loop"
)

const (
	// BatchDelay is the longest that a line of a busy, unbuffered log waits.
	BatchDelay = 50 * time.Millisecond

	batchSize = 128 << 10
	// A log counts as quiet while it stays under one line in quietInterval, with bursts of quietBurst.
	quietInterval = 20 * time.Millisecond
	quietBurst    = 50
	// Writes of at most this size to a pipe are not mixed with other processes'.
	pipeAtom = 4096
)

// A Sink takes log lines. Any goroutine may call it.
type Sink interface {
	// Append copies a line, which ends in a newline. loopID is the caller's loop, or 0.
	// It never blocks, and tells whether the line is being written at once.
	Append(loopID int, level Level, line []byte) bool
	// AppendOn is Append for a line of an access log, from a loop.
	AppendOn(l *loop.Loop, line []byte) bool
	// Flush writes what is waiting. It blocks.
	Flush()
	// AwaitRoom parks a task while its loop has more than [MaxBacklog] waiting. A request that
	// has logged calls it before it frees its connection, which is what bounds the backlog.
	AwaitRoom(t *loop.Task)

	// admits tells whether a message of the error log fits, and counts it as lost if not.
	admits(loopID int) bool
}

// Buffering holds the buffer=, flush= and gzip= parameters of a log.
type Buffering struct {
	Size  int64
	Delay time.Duration
	// Gzip is the compression level, or 0.
	Gzip int
}

// A File is a Sink that writes to an open file.
type File struct {
	Path string
	// Trouble, if set, hears of failed writes and dropped lines, at most once a second.
	Trouble func(path string, dropped int, err error)

	backlog
	writer
	buffering atomic.Pointer[Buffering]

	// reopening guards reopens, and is held while lines are taken from the queues.
	reopening sync.Mutex
	reopens   []reopen

	// The rest is the writer's.
	out          *os.File
	isPipe       bool
	target       loop.BatchTarget
	spares       [][]byte // by loop
	withdrawn    []byte   // the memory for a batch's text
	torn         []byte   // the rest of a line that a full disk cut
	lost         int
	failure      error
	lastTrouble  time.Time
	compressed   bytes.Buffer
	compressor   *gzip.Writer
	compressedAt int
}

// A reopen is a change of file that the writer has still to make.
type reopen struct {
	// before has each loop's lines for the file before.
	before [][]byte
	out    *os.File
}

// NewFile returns a log for the given number of loops. It discards lines until [File.Reopen].
func NewFile(path string, loops int) *File {
	f := &File{Path: path}
	f.queues = make([]queue, max(loops, 1))
	f.spares = make([][]byte, len(f.queues))
	f.pass = f.writeAll
	f.SetBuffering(Buffering{})
	return f
}

// SetBuffering changes how long lines may wait.
func (f *File) SetBuffering(b Buffering) { f.buffering.Store(&b) }

// Append implements [Sink].
func (f *File) Append(loopID int, _ Level, line []byte) bool {
	q, b := f.queue(loopID), f.buffering.Load()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lines = append(q.lines, line...)
	q.unwritten.Add(int64(len(line)))
	full, delay := b.Size, b.Delay
	if b.Size == 0 {
		full = batchSize
		delay = BatchDelay
	}
	switch {
	case q.urged:
		return b.Size == 0 && len(q.lines) < pipeAtom
	case int64(len(q.lines)) >= full, q.unwritten.Load() >= MaxBacklog/2:
		q.urged = true
		f.start()
	case q.timed:
	case b.Size == 0 && q.quiet():
		q.urged = true
		f.start()
		return true
	case delay > 0:
		q.timed = true
		time.AfterFunc(delay, func() { f.start() })
	}
	return false
}

func (q *queue) quiet() bool {
	now := time.Now()
	if oldest := now.Add(-quietBurst * quietInterval); q.spent.Before(oldest) {
		q.spent = oldest
	}
	// A busy log must not earn immediate writes back between its batches.
	q.spent = q.spent.Add(quietInterval)
	if q.spent.After(now) {
		q.spent = now.Add(BatchDelay)
		return false
	}
	return true
}

// writeAll is the writer's pass.
func (f *File) writeAll() {
	f.reopening.Lock()
	reopens := f.reopens
	f.reopens = nil
	queued := f.spares
	for i := range f.queues {
		queued[i] = f.queues[i].take(queued[i])
	}
	f.reopening.Unlock()
	f.endBatches()
	for _, r := range reopens {
		f.writeQueued(r.before)
		f.switchTo(r.out)
	}
	f.writeQueued(queued)
	f.reportLosses()
	f.allowBatches()
}

func (f *File) writeQueued(queued [][]byte) {
	for i, lines := range queued {
		for len(lines) > 0 {
			n := f.writeOrLose(lines)
			lines = lines[n:]
			f.queues[i].written(n)
		}
		queued[i] = reusable(queued[i])
	}
}

// writeOrLose is write, but deals with a failure by giving up all the lines.
func (f *File) writeOrLose(lines []byte) int {
	n, err := f.write(lines)
	if err != nil {
		f.lost += bytes.Count(lines[n:], []byte("\n"))
		f.failure = err
		return len(lines)
	}
	return n
}

func (f *File) reportLosses() {
	f.lost += int(f.dropped.Swap(0))
	if f.lost > 0 && f.Trouble != nil && time.Since(f.lastTrouble) >= time.Second {
		f.Trouble(f.Path, f.lost, f.failure)
		f.lost = 0
		f.failure = nil
		f.lastTrouble = time.Now()
	}
}

// write writes some whole lines, and returns how many bytes it has dealt with.
func (f *File) write(lines []byte) (int, error) {
	if f.out == nil {
		return len(lines), nil
	}
	if level := f.buffering.Load().Gzip; level > 0 {
		if err := f.writeCompressed(lines, level); err != nil {
			return 0, err
		}
		return len(lines), nil
	}
	if err := f.writeTorn(); err != nil {
		return 0, err
	}
	n, err := f.out.Write(lines[:f.writeSize(lines)])
	if err != nil && n > 0 && lines[n-1] != '\n' {
		end := n + bytes.IndexByte(lines[n:], '\n') + 1
		f.torn = bytes.Clone(lines[n:end])
		n = end
	}
	return n, err
}

func (f *File) writeTorn() error {
	if len(f.torn) == 0 {
		return nil
	}
	n, err := f.out.Write(f.torn)
	f.torn = f.torn[n:]
	return err
}

func (f *File) writeSize(lines []byte) int {
	if f.isPipe && len(lines) > pipeAtom {
		if end := bytes.LastIndexByte(lines[:pipeAtom], '\n'); end >= 0 {
			return end + 1
		}
		if end := bytes.IndexByte(lines, '\n'); end >= 0 {
			return end + 1
		}
	}
	return len(lines)
}

// writeCompressed writes one whole gzip member, so that the file can be read at any time.
func (f *File) writeCompressed(lines []byte, level int) (err error) {
	if f.compressedAt != level {
		f.compressor, err = gzip.NewWriterLevel(io.Discard, level)
		if err != nil {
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

// Reopen sends further lines to out, which may be nil. It does not block: the
// writer closes the old file once that has taken the lines from before.
func (f *File) Reopen(out *os.File) {
	f.reopening.Lock()
	defer f.reopening.Unlock()
	r := reopen{before: make([][]byte, len(f.queues)), out: out}
	waiting := 0
	for i := range f.queues {
		r.before[i] = f.queues[i].take(nil)
		waiting += len(r.before[i])
	}
	if last := len(f.reopens) - 1; last >= 0 && waiting == 0 {
		// Reloads must not pile up descriptors behind a log that is blocked.
		unused := f.reopens[last].out
		f.reopens[last].out = out
		go closeLog(unused)
	} else {
		f.reopens = append(f.reopens, r)
	}
	f.start()
}

func (f *File) switchTo(out *os.File) {
	closeLog(f.out)
	f.out = out
	f.torn = nil
	if info, err := out.Stat(); err == nil {
		f.isPipe = !info.Mode().IsRegular()
	}
	f.target = f.batchTarget()
}

func closeLog(file *os.File) {
	if file != nil && file != os.Stderr {
		_ = file.Close() // every write was checked
	}
}
