package loop

import (
	"io"
	"strings"

	"golang.org/x/sys/unix"
)

// A File is an open file's descriptor. What the kernel has cached is done on
// the loop; what needs the disk is offloaded.
type File int

// FileInfo is what a server needs to know of a file.
type FileInfo struct {
	Size int64
	// Modified is in seconds since 1970.
	Modified int64
	// Changed is when the inode last changed, in nanoseconds. No program can set it back.
	Changed int64
	Inode   uint64
	Mode    uint32
}

// IsDir tells a directory.
func (i FileInfo) IsDir() bool { return i.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsRegular tells an ordinary file.
func (i FileInfo) IsRegular() bool { return i.Mode&unix.S_IFMT == unix.S_IFREG }

// Open opens a file or directory for reading.
func (t *Task) Open(path string) (File, FileInfo, error) {
	return t.open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC)
}

// Stat describes a file, which need not be readable.
func (t *Task) Stat(path string) (FileInfo, error) {
	f, info, err := t.open(path, unix.O_PATH|unix.O_CLOEXEC)
	if err == nil {
		f.Close()
	}
	return info, err
}

func (t *Task) open(path string, flags int) (File, FileInfo, error) {
	if len(path) >= unix.PathMax {
		return -1, FileInfo{}, unix.ENAMETOOLONG
	}
	if strings.IndexByte(path, 0) >= 0 {
		return -1, FileInfo{}, unix.ENOENT
	}
	b := t.Loop.takeBlock(len(path) + 1)
	fd, err := openCached(append(append(b.bytes[:0], path...), 0), flags, 0)
	t.Loop.putBlock(b)
	if err != nil && err != unix.ENOENT && err != unix.ENOTDIR && err != unix.EACCES {
		if err == unix.EMFILE {
			t.Loop.Reclaim()
		}
		fd, err = t.openFromDisk(path, flags) // also for kernels and sandboxes without openat2
	}
	if err != nil {
		return -1, FileInfo{}, err
	}
	info, err := File(fd).Info()
	if err != nil {
		closeFD(fd)
	}
	return File(fd), info, err
}

func (t *Task) openFromDisk(path string, flags int) (fd int, err error) {
	t.Offload(func() { fd, err = unix.Open(path, flags, 0) })
	return fd, err
}

// Info describes an open file.
func (f File) Info() (FileInfo, error) {
	var stat unix.Stat_t
	err := fstat(int(f), &stat)
	return FileInfo{Size: stat.Size, Modified: stat.Mtim.Sec, Changed: stat.Ctim.Nano(), Inode: stat.Ino, Mode: stat.Mode}, err
}

// Close closes the file.
func (f File) Close() { closeFD(int(f)) }

// ReadAt reads up to len(p) bytes, which must not be zero. At the end of the
// file it returns io.ErrUnexpectedEOF, as callers know the size.
func (f File) ReadAt(t *Task, p []byte, offset int64) (int, error) {
	n, err := readCached(int(f), p, offset)
	switch {
	case err == unix.EOPNOTSUPP: // a file system in memory, or one that cannot tell
		return f.ReadNow(p, offset)
	case err != nil || n == 0:
		return f.readFromDisk(t, p, offset)
	}
	return n, nil
}

func (f File) readFromDisk(t *Task, p []byte, offset int64) (n int, err error) {
	t.Offload(func() { n, err = f.ReadNow(p, offset) })
	return n, err
}

// ReadNow is ReadAt for data that was just written, and so is cached.
func (f File) ReadNow(p []byte, offset int64) (int, error) {
	n, err := unix.Pread(int(f), p, offset)
	if n == 0 && err == nil {
		err = io.ErrUnexpectedEOF
	}
	return max(n, 0), err
}

// WriteAt writes all of p, off the loop.
func (f File) WriteAt(t *Task, p []byte, offset int64) (err error) {
	t.Offload(func() {
		for len(p) > 0 && err == nil {
			var n int
			if n, err = unix.Pwrite(int(f), p, offset); err == nil {
				p, offset = p[n:], offset+int64(n)
			}
		}
	})
	return err
}

// Discard closes a temporary file off the loop, as freeing its blocks can take long.
func (f File) Discard() { go func() { _ = unix.Close(int(f)) }() }
