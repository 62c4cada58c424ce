package diskcache

import (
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
		if found, ok := z.confirm(t, held.(*Entry)); ok {
			return found, nil
		}
	}
	z.mu.Lock()
	rec, indexed := z.records[id], z.indexed
	z.mu.Unlock()
	if rec == nil && indexed {
		return Found{}, nil
	}
	return z.open(t, id, rec)
}

// confirm checks that an entry in memory still stands for its file.
func (z *Zone) confirm(t *loop.Task, e *Entry) (Found, bool) {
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
		return found, true
	}
	if err != nil {
		return Found{}, false
	}
	if stampOf(info) != e.stamp {
		found.Close()
		return found, false
	}
	if due {
		e.checked.Store(int64(now))
		z.mu.Lock()
		if rec := z.records[e.id]; rec != nil {
			z.touch(rec, now)
		}
		z.mu.Unlock()
	}
	return found, true
}

// open reads an entry from its file. rec is the record that it had beforehand, or nil.
func (z *Zone) open(t *loop.Task, id ID, rec *record) (Found, error) {
	e := &Entry{id: id, path: z.Path(id)}
	e.checked.Store(int64(t.Loop.Now()))
	f, info, err := t.Open(e.path)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		z.mu.Lock()
		defer z.mu.Unlock()
		z.drop(rec)
		return Found{}, nil
	}
	if err != nil {
		return Found{}, &fs.PathError{Op: "open", Path: e.path, Err: err}
	}
	z.mu.Lock()
	if rec == nil && z.records[id] == nil {
		rec = z.add(id, info.Size)
	}
	z.mu.Unlock()
	e.stamp = stampOf(info)
	if err = e.read(t, f); err == nil && e.Body == nil {
		err = z.verify(t, f, e)
	}
	if err != nil || e.Body != nil {
		f.Close()
	}
	if err == ErrDamaged && rec != nil { // a foreign file stays until it is replaced or evicted
		t.Offload(func() { z.evict(rec) })
	}
	if err != nil {
		return Found{}, &fs.PathError{Op: "read", Path: e.path, Err: err}
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	if rec != nil && rec.use.Linked() { // or else the file has been replaced since
		z.touch(rec, t.Loop.Now())
		z.load(rec, e)
	}
	return Found{e, f}, nil
}

// read takes in the file's head, and its body if that is small.
func (e *Entry) read(t *loop.Task, f loop.File) (err error) {
	whole, first := e.stamp.size <= maxInMemory, int64(preludeSize)
	if whole {
		first = e.stamp.size
	}
	data := make([]byte, first)
	if err = readFull(t, f, data, 0); err != nil {
		return err
	}
	if e.prelude, err = parsePrelude(data, e.stamp.size); err != nil {
		return err
	}
	e.Lifetime, e.Offset, e.Size = e.prelude.Lifetime, e.prelude.bodyOffset(), e.prelude.bodySize
	if whole {
		data, e.Body = data[preludeSize:e.Offset], data[e.Offset:]
	} else {
		data = make([]byte, e.prelude.headSize)
		if err = readFull(t, f, data, preludeSize); err != nil {
			return err
		}
	}
	if checksum(0, data) != e.prelude.headSum || whole && checksum(0, e.Body) != e.prelude.bodySum {
		return ErrDamaged
	}
	e.Head, err = parseHead(data)
	return err
}

func readFull(t *loop.Task, f loop.File, p []byte, offset int64) error {
	for len(p) > 0 {
		n, err := f.ReadAt(t, p, offset)
		if err == io.ErrUnexpectedEOF {
			return ErrDamaged
		} else if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

// verify checks a large body, unless this process has written or checked the file as it is now.
func (z *Zone) verify(t *loop.Task, f loop.File, e *Entry) (err error) {
	if z.isVerified(e) {
		return nil
	}
	t.Offload(func() {
		z.verifying.of(e.id).Lock()
		defer z.verifying.of(e.id).Unlock()
		if z.isVerified(e) {
			return
		}
		if err = e.checkBody(f); err == nil {
			z.mu.Lock()
			defer z.mu.Unlock()
			if rec := z.records[e.id]; rec != nil {
				rec.verified = e.stamp
			}
		}
	})
	return err
}

func (z *Zone) isVerified(e *Entry) bool {
	z.mu.Lock()
	defer z.mu.Unlock()
	rec := z.records[e.id]
	return rec != nil && rec.verified == e.stamp
}

func (e *Entry) checkBody(f loop.File) error {
	var sum uint32
	chunk := make([]byte, maxInMemory)
	for offset := e.Offset; offset < e.stamp.size; {
		n, err := f.ReadNow(chunk[:min(int64(len(chunk)), e.stamp.size-offset)], offset)
		if err != nil {
			return err
		}
		sum, offset = checksum(sum, chunk[:n]), offset+int64(n)
	}
	if sum != e.prelude.bodySum {
		return ErrDamaged
	}
	return nil
}
