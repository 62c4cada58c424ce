package loop

import (
	"io"

	"golang.org/x/sys/unix"
)

// sendfile has no flag against waiting for the disk, and the kernel tells only a file's
// owner which pages it has. So a loop sends only pages that were touched a moment ago,
// by a read or by a thread of the disk. A file in demand is touched once a second.

const (
	// residentWindow is the size of the aligned parts of a file that are remembered by themselves.
	residentWindow = 2 << 20
	// touchByReading is the size up to which a copy on the loop costs less than a trip to a thread.
	touchByReading = 256 << 10
)

// A residentRange is a part of one window of a file that is taken to be in memory.
type residentRange struct {
	file     uint64
	from, to int64
	until    Instant
}

func (f File) rangeAt(l *Loop, offset int64) *residentRange {
	table := &l.hints().resident
	return &table[(f.id+uint64(offset/residentWindow))%uint64(len(table))]
}

func (r *residentRange) covers(f File, offset int64, now Instant) bool {
	return r.file == f.id && now < r.until && r.from <= offset && offset <= r.to
}

// Sendable tells whether [Conn.TrySendFile] can take the file at all.
func (f File) Sendable() bool { return f.disk.kind != remoteDisk && !f.uncached }

// Resident returns how many of n bytes at offset are known to be in memory, and so may be given to [Conn.TrySendFile].
func (f File) Resident(l *Loop, offset int64, n int) int {
	switch {
	case !f.Sendable():
		return 0
	case f.disk.kind == memoryDisk:
		return n
	}
	if r := f.rangeAt(l, offset); r.covers(f, offset, l.now) {
		return int(min(int64(n), r.to-offset))
	}
	return 0
}

func (f File) noteResident(l *Loop, offset int64, n int) {
	for end := offset + int64(n); offset < end && f.disk.kind == localDisk; {
		to := min(end, windowEnd(offset))
		if r := f.rangeAt(l, offset); r.covers(f, offset, l.now) {
			r.to = max(r.to, to) // the older pages still decide how long it holds
		} else {
			*r = residentRange{f.id, offset, to, l.After(trustedFor)}
		}
		offset = to
	}
}

// readWithoutWaiting reads what a local disk has in the page cache, and returns 0 if that is nothing.
//
// When RWF_NOWAIT finds nothing, the kernel still starts to read ahead, and that waits if the device's queue
// is full. So while every thread of the disk is taken, only parts that were in memory before are tried.
func (f File) readWithoutWaiting(l *Loop, p []byte, offset int64) (n int) {
	if f.disk.kind != localDisk || f.uncached {
		return 0
	}
	if f.rangeAt(l, offset).file == f.id {
		n, _ = readRaw(int(f.fd), p, offset, unix.RWF_NOWAIT)
	} else if !f.disk.saturated() {
		n, _ = readIfCached(int(f.fd), p, offset)
	}
	f.noteResident(l, offset, n)
	return n
}

func windowEnd(offset int64) int64 { return (offset/residentWindow + 1) * residentWindow }

// Load is Resident for a Sendable file that, if need be, parks t until at least one byte is in memory.
func (f File) Load(t *Task, offset int64, n int) (int, error) {
	l := t.Loop
	if resident := f.Resident(l, offset, n); resident > 0 {
		return resident, nil
	}
	n = int(min(int64(n), windowEnd(offset)-offset))
	if n <= touchByReading {
		b := l.takeBlock(n)
		read := f.readWithoutWaiting(l, b.bytes[:n], offset)
		l.putBlock(b)
		if read > 0 {
			return read, nil
		}
	}
	return f.loadOffLoop(t, offset, n)
}

func (f File) loadOffLoop(t *Task, offset int64, n int) (loaded int, err error) {
	if dropped := f.disk.run(t, func() { loaded, err = f.touch(offset, n) }, f.readTerms(offset)); dropped != nil {
		return 0, dropped
	}
	f.noteResident(t.Loop, offset, loaded)
	return loaded, err
}

// touch waits until pages are in memory. Sending them to /dev/null does that without copying them.
func (f File) touch(offset int64, n int) (int, error) {
	if null, err := openFile("/dev/null", unix.O_WRONLY, 0); err == nil {
		defer closeBlocking(null)
		at := offset
		if sent, err := unix.Sendfile(null, int(f.fd), &at, n); sent > 0 {
			return sent, nil
		} else if err == nil {
			return 0, io.ErrUnexpectedEOF
		}
	}
	return f.ReadBlocking(make([]byte, min(n, touchByReading)), offset) // as when descriptors have run out
}
