package diskcache

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/loop"
)

const (
	// maxInMemory is the largest file that is held in memory whole.
	maxInMemory = 128 << 10
	// trustedFor is how long memory stands for a file without a look at it. People purge by deleting files.
	trustedFor = 10 * time.Millisecond
)

// Find returns an entry, fresh or not, for the caller to close. With an error it is a miss.
func (z *Zone) Find(t *loop.Task, id ID) (Found, error) {
	if held, ok := z.hot.Load(id); ok {
		if found, err := z.confirm(t, held.(*Entry)); found.Entry != nil || loop.NotRun(err) {
			return found, err
		}
	}
	z.mu.Lock()
	rec, indexed := z.record(id), z.indexed
	z.mu.Unlock()
	if rec == nil && indexed {
		return Found{}, nil
	}
	return z.open(t, id, rec)
}

// confirm returns an entry in memory if it still stands for its file.
func (z *Zone) confirm(t *loop.Task, e *Entry) (Found, error) {
	found, now := Found{Entry: e}, t.Loop.Now()
	due := now-loop.Instant(e.checked.Load()) >= trustedFor
	var info loop.FileInfo
	var err error
	switch {
	case e.Body == nil:
		found.File, info, err = t.Open(e.path)
	case due:
		info, err = t.Stat(e.path)
	default:
		return found, nil
	}
	if err != nil {
		return Found{}, err
	}
	if stampOf(info) != e.stamp {
		found.Close()
		return Found{}, nil
	}
	if due {
		e.checked.Store(int64(now))
		z.mu.Lock()
		z.touch(e.id, now)
		z.mu.Unlock()
	}
	return found, nil
}

// open reads an entry from its file. rec is the record that it had beforehand, or nil.
func (z *Zone) open(t *loop.Task, id ID, rec *record) (Found, error) {
	path, began := z.Path(id), t.Loop.Now()
	f, info, err := t.Open(path)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		z.mu.Lock()
		defer z.mu.Unlock()
		z.drop(rec)
		return Found{}, nil
	}
	if err != nil {
		return Found{}, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	z.mu.Lock()
	if rec == nil && z.record(id) == nil {
		rec = z.add(id, info.Size)
	}
	z.mu.Unlock()
	s := source{zone: z, file: f, id: id, record: rec, path: path, stamp: stampOf(info), opened: began}
	e, err := s.readOnLoop(t.Loop)
	if err == loop.ErrAgain {
		e, err = s.readOffLoop(t)
	}
	if err != nil || e.Body != nil {
		f.Close()
	}
	if err == ErrDamaged && rec != nil { // a foreign file stays until it is replaced or evicted
		_ = f.Disk().Run(t, func() { z.evict(rec) }) // or else the next reader does
	}
	if err != nil {
		return Found{}, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return Found{e, f}, nil
}

// A source is an open file that is to become an Entry.
type source struct {
	zone   *Zone
	file   loop.File
	id     ID
	record *record
	path   string
	stamp  stamp
	opened loop.Instant
}

// A readFunc is like [loop.File.ReadBlocking].
type readFunc func(p []byte, offset int64) (int, error)

// readOnLoop returns loop.ErrAgain if the disk is needed, or a large body has to be checked.
func (s source) readOnLoop(l *loop.Loop) (*Entry, error) {
	if s.stamp.size > maxInMemory && !s.isVerified() {
		return nil, loop.ErrAgain
	}
	return s.entry(func(p []byte, offset int64) (int, error) { return s.file.TryReadAt(l, p, offset) })
}

// readOffLoop lets one request read the file for all that ask meanwhile. They hold no copy while they wait.
func (s source) readOffLoop(t *loop.Task) (e *Entry, err error) {
	dropped := s.file.Disk().Run(t, func() {
		s.zone.reading.of(s.id).Lock()
		defer s.zone.reading.of(s.id).Unlock()
		e, err = s.entry(s.file.ReadBlocking)
	})
	return e, cmp.Or(dropped, err)
}

// entry reads the file and keeps the result in memory, unless another request has just done so.
func (s source) entry(read readFunc) (*Entry, error) {
	z := s.zone
	if held, ok := z.hot.Load(s.id); ok && held.(*Entry).stamp == s.stamp {
		return held.(*Entry), nil
	}
	e := &Entry{id: s.id, record: s.record, path: s.path, stamp: s.stamp}
	e.checked.Store(int64(s.opened))
	err := e.read(read)
	if err == nil && e.Body == nil && !s.isVerified() {
		err = e.checkBody(read)
	}
	if err != nil {
		return nil, err
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.isCurrent(s.record) { // or else the file has been replaced since
		s.record.verified = s.stamp
		z.touch(s.id, loop.Clock())
		z.load(e)
	}
	return e, nil
}

// read takes in the file's head, and its body if that is small.
func (e *Entry) read(read readFunc) (err error) {
	whole, first := e.stamp.size <= maxInMemory, int64(preludeSize)
	if whole {
		first = e.stamp.size
	}
	data := make([]byte, first)
	if err := readFull(read, data, 0); err != nil {
		return err
	}
	e.prelude, err = parsePrelude(data, e.stamp.size)
	if err != nil {
		return err
	}
	e.Lifetime = e.prelude.Lifetime
	e.Offset = e.prelude.bodyOffset()
	e.Size = e.prelude.bodySize
	if whole {
		e.Body = data[e.Offset:]
		data = data[preludeSize:e.Offset]
	} else {
		data = make([]byte, e.prelude.headSize)
		if err := readFull(read, data, preludeSize); err != nil {
			return err
		}
	}
	if checksum(0, data) != e.prelude.headSum || whole && checksum(0, e.Body) != e.prelude.bodySum {
		return ErrDamaged
	}
	e.Head, err = parseHead(data)
	return err
}

func readFull(read readFunc, p []byte, offset int64) error {
	for len(p) > 0 {
		n, err := read(p, offset)
		if err == io.ErrUnexpectedEOF {
			return ErrDamaged
		} else if err != nil {
			return err
		}
		p = p[n:]
		offset += int64(n)
	}
	return nil
}

// isVerified tells whether this process has written or checked the file as it is now.
func (s source) isVerified() bool {
	s.zone.mu.Lock()
	defer s.zone.mu.Unlock()
	return s.record != nil && s.record.verified == s.stamp
}

func (e *Entry) checkBody(read readFunc) error {
	var sum uint32
	chunk := make([]byte, maxInMemory)
	for offset := e.Offset; offset < e.stamp.size; {
		n, err := read(chunk[:min(int64(len(chunk)), e.stamp.size-offset)], offset)
		if err != nil {
			return err
		}
		sum = checksum(sum, chunk[:n])
		offset += int64(n)
	}
	if sum != e.prelude.bodySum {
		return ErrDamaged
	}
	return nil
}
