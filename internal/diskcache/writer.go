package diskcache

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"warmline/internal/loop"
)

const (
	tempSuffix = ".part"
	// writeBatch is how much is collected for one trip off the loop.
	writeBatch = 64 << 10
)

// ErrTooLarge is an entry that alone would exceed the zone's limits.
var ErrTooLarge = errors.New("the response is too large for the cache")

// A Writer stores one entry, from one task. The zero Writer is closed.
type Writer struct {
	zone    *Zone
	task    *loop.Task
	id      ID
	key     string
	asked   loop.Instant
	prelude prelude
	pending loop.Buffer
	file    *os.File
	disk    *loop.Disk // that of file
}

// Begin opens the writer. Nothing changes in the zone before Commit.
// asked is when the backend was asked for the response.
func (w *Writer) Begin(z *Zone, t *loop.Task, id ID, head *Head, life Lifetime, asked loop.Instant) {
	*w = Writer{zone: z, task: t, id: id, key: head.Key, asked: asked}
	var blank [preludeSize]byte
	start := head.appendTo(append(w.pending.Begin(t.Loop, 1024), blank[:]...))
	w.prelude = prelude{Lifetime: life, headSize: uint32(len(start) - preludeSize), headSum: checksum(0, start[preludeSize:])}
	w.pending.End(t.Loop, start)
}

// Write adds to the body. After an error only Close may be called.
func (w *Writer) Write(p []byte) (err error) {
	w.prelude.bodySize += int64(len(p))
	w.prelude.bodySum = checksum(w.prelude.bodySum, p)
	if most := w.zone.limits.Load().Disk; most > 0 && w.prelude.bodySize > most || w.prelude.headSize > maxHeadSize {
		return ErrTooLarge
	}
	if w.pending.Len()+len(p) <= writeBatch {
		w.pending.Append(w.task.Loop, p)
		return nil
	}
	return w.writeOffLoop(p)
}

func (w *Writer) writeOffLoop(p []byte) (err error) {
	err = w.onDisk(func() error {
		_, err := w.file.Write(p)
		return err
	})
	w.pending.Release(w.task.Loop)
	return err
}

// onDisk writes what is pending, and then calls f. A disk that is far behind gets nothing, so that the response can go on.
func (w *Writer) onDisk(f func() error) (err error) {
	dropped := w.task.OnDiskUnlessBehind(w.zone.dir, func(disk *loop.Disk) {
		w.disk = disk
		err = w.flush()
		if err == nil {
			err = f()
		}
	})
	if dropped != nil {
		return &fs.PathError{Op: "write", Path: w.zone.Path(w.id), Err: dropped}
	}
	return err
}

func (w *Writer) flush() (err error) {
	if w.file == nil {
		w.file, err = create(fmt.Sprintf("%s%s%x%s", w.zone.Path(w.id), w.zone.tempMark, rand.Uint64(), tempSuffix))
	}
	if err == nil {
		_, err = w.file.Write(w.pending.Bytes())
	}
	return err
}

func create(path string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	f, err := loop.OpenBlocking(path, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil {
			return loop.OpenBlocking(path, flags, 0o600)
		}
	}
	return f, err
}

// Commit makes the entry the one that its ID finds.
func (w *Writer) Commit() error {
	return w.onDisk(func() error {
		defer w.zone.makeRoom()
		return w.publish()
	})
}

func (w *Writer) publish() error {
	z, path := w.zone, w.zone.Path(w.id)
	if _, err := w.file.WriteAt(w.prelude.encode(), 0); err != nil {
		return err
	}
	z.changing.of(w.id).Lock()
	defer z.changing.of(w.id).Unlock()
	if err := unix.Rename(w.file.Name(), path); err == unix.ENOENT {
		return nil // the folder has been purged meanwhile
	} else if err != nil {
		return &fs.PathError{Op: "rename", Path: path, Err: err}
	}
	f := w.file
	w.file = nil
	// In this order, a purge either finds the file or is known here.
	z.keys.add(w.id, w.key)
	z.trimKeys()
	if z.keys.purgedSince(w.key, w.asked) {
		z.discard(w.id)
		return f.Close()
	}
	return z.register(w.id, f)
}

// register closes a file that is known to be whole, and gives it a new record.
func (z *Zone) register(id ID, f *os.File) error {
	info, err := loop.Describe(int(f.Fd()))
	err = errors.Join(err, f.Close())
	z.mu.Lock()
	defer z.mu.Unlock()
	z.notes.Remove(id)
	rec := z.add(id, info.Size)
	if err == nil {
		rec.verified = stampOf(info)
	}
	return err
}

// Close ends the writer's work, and removes what was not committed.
func (w *Writer) Close() {
	if w.zone == nil {
		return
	}
	if f := w.file; f != nil {
		w.disk.Go(func() {
			_ = os.Remove(f.Name()) // indexing removes what is left
			_ = f.Close()
		})
	}
	w.pending.Release(w.task.Loop)
	*w = Writer{}
}

// Renew gives an entry another lifetime, unless its file has been replaced.
func (z *Zone) Renew(t *loop.Task, e *Entry, life Lifetime) (err error) {
	dropped := t.OnDiskUnlessBehind(z.dir, func(*loop.Disk) { err = z.renew(e, life) })
	return cmp.Or(dropped, err)
}

func (z *Zone) renew(e *Entry, life Lifetime) error {
	z.changing.of(e.id).Lock()
	defer z.changing.of(e.id).Unlock()
	f, err := loop.OpenBlocking(e.path, os.O_WRONLY|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info, err := loop.Describe(int(f.Fd())); err != nil || stampOf(info) != e.stamp {
		return errors.Join(err, f.Close())
	}
	renewed := e.prelude
	renewed.Lifetime = life
	_, err = f.WriteAt(renewed.encode(), 0)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	return z.register(e.id, f)
}
