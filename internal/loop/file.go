package loop

import (
	"hash/maphash"
	"io"
	"math/rand/v2"
	"time"

	"golang.org/x/sys/unix"
)

// A File is an open file. What the kernel can do from its caches is done on the
// loop, and everything else on the threads of the file's [Disk].
type File struct {
	disk *Disk
	// id tells this state of this file from others, as far as a hash can.
	id     uint64
	opened Instant
	fd     int32
	// temporary tells a file that was written, and that its last close may have to free.
	temporary bool
	// uncached tells a file that is kept out of the page cache, so that only threads may read it.
	uncached bool
}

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

// Describe is fstat. It blocks.
func Describe(fd int) (FileInfo, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	for err == unix.EINTR {
		err = unix.Fstat(fd, &stat)
	}
	return FileInfo{Size: stat.Size, Modified: stat.Mtim.Sec, Changed: stat.Ctim.Nano(), Inode: stat.Ino, Mode: stat.Mode}, err
}

var hashSeed = maphash.MakeSeed()

func (d *Disk) file(fd int, info FileInfo) File {
	type state struct {
		disk    *Disk
		inode   uint64
		changed int64
	}
	return File{disk: d, id: maphash.Comparable(hashSeed, state{d, info.Inode, info.Changed}), opened: Clock(), fd: int32(fd)}
}

// Create makes a new file that only this user can read. It blocks.
func (d *Disk) Create(path string) (File, error) {
	fd, err := openFile(path, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o600)
	return File{disk: d, id: rand.Uint64(), fd: int32(fd), temporary: true}, err
}

// Disk returns the disk that holds the file.
func (f File) Disk() *Disk { return f.disk }

func (f File) threads() *Threads {
	if f.uncached {
		return &f.disk.uncached
	}
	return &f.disk.Threads
}

// Duplicate returns the same file, to be closed by itself.
func (f File) Duplicate() (File, error) {
	fd, err := unix.FcntlInt(uintptr(f.fd), unix.F_DUPFD_CLOEXEC, 0)
	f.fd = int32(fd)
	return f, err
}

// Close closes the file, on another thread if that could wait for the disk.
func (f File) Close() {
	if f.disk.kind == remoteDisk || f.temporary || f.wasDeleted() {
		f.closeOffLoop()
	} else {
		closeFD(int(f.fd))
	}
}

func (f File) closeOffLoop() { f.threads().Go(func() { closeBlocking(int(f.fd)) }) }

func closeBlocking(fd int) { _ = unix.Close(fd) }

// wasDeleted tells whether closing may have to free the file's blocks. A file that was only just found by its name is not asked.
func (f File) wasDeleted() bool {
	if Clock()-f.opened < time.Millisecond {
		return false
	}
	var stat unix.Statx_t
	return statCached(int(f.fd), &stat) != nil || stat.Nlink == 0
}

// ReadAt reads up to len(p) bytes, which must not be zero. At the end of the
// file it returns io.ErrUnexpectedEOF, as callers know the size.
func (f File) ReadAt(t *Task, p []byte, offset int64) (int, error) {
	if n, err := f.TryReadAt(t.Loop, p, offset); err != ErrAgain {
		return n, err
	}
	return f.readOffLoop(t, p, offset)
}

// TryReadAt is ReadAt for what is in memory. For anything else it returns ErrAgain.
func (f File) TryReadAt(l *Loop, p []byte, offset int64) (int, error) {
	if n := f.readWithoutWaiting(l, p, offset); n > 0 {
		return n, nil
	}
	// Some file systems cannot tell what they have in memory, such as overlayfs and ZFS.
	if resident := f.Resident(l, offset, len(p)); resident > 0 {
		if n, _ := readRaw(int(f.fd), p[:resident], offset, 0); n > 0 {
			return n, nil
		}
	}
	return 0, ErrAgain // a thread also finds the cause of any failure
}

// readTerms lets only a request's first call to a disk be refused. On a remote disk, that was the one to open the file.
func (f File) readTerms(offset int64) terms {
	return terms{refusable: offset == 0 && f.disk.kind == localDisk && !f.temporary}
}

func (f File) readOffLoop(t *Task, p []byte, offset int64) (n int, err error) {
	if dropped := f.threads().run(t, func() { n, err = f.ReadBlocking(p, offset) }, f.readTerms(offset)); dropped != nil {
		return 0, dropped
	}
	f.noteResident(t.Loop, offset, n)
	return n, err
}

// ReadBlocking is ReadAt for the threads of the file's disk.
func (f File) ReadBlocking(p []byte, offset int64) (int, error) {
	n, err := unix.Pread(int(f.fd), p, offset)
	for err == unix.EINTR {
		n, err = unix.Pread(int(f.fd), p, offset)
	}
	if n == 0 && err == nil {
		err = io.ErrUnexpectedEOF
	}
	f.dropPages(offset + int64(n))
	return max(n, 0), err
}

// ReadLater is ReadAt for a handler, which cannot park. done is called on l. Until then p and the file must be left alone.
func (f File) ReadLater(l *Loop, p []byte, offset int64, done func(n int, err error)) {
	f.threads().Go(func() {
		n, err := f.ReadBlocking(p, offset)
		l.Post(func() { done(n, err) })
	})
}

// WriteAt writes all of p, off the loop.
func (f File) WriteAt(t *Task, p []byte, offset int64) (err error) {
	if dropped := f.threads().run(t, func() { err = f.writeBlocking(p, offset) }, terms{}); dropped != nil {
		return dropped
	}
	if err == nil {
		f.noteResident(t.Loop, offset, len(p))
	}
	return err
}

// WriteThrough is WriteAt that waits until the disk has the bytes. From then on the file is kept out of the page cache.
func (f *File) WriteThrough(t *Task, p []byte, offset int64) (err error) {
	first := !f.uncached
	f.uncached = f.disk.kind != memoryDisk
	file := *f
	write := func() {
		// A failure of the hints or of the wait loses nothing: the bytes stay in the page cache.
		if first {
			_ = unix.Fadvise(int(file.fd), 0, 0, unix.FADV_RANDOM) // no reading ahead
		}
		err = file.writeBlocking(p, offset)
		_ = unix.SyncFileRange(int(file.fd), 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
		file.dropPages(offset + int64(len(p)))
	}
	if dropped := f.threads().run(t, write, terms{}); dropped != nil {
		return dropped
	}
	return err
}

// dropPages takes an uncached file's pages before end out of the page cache again. It blocks.
// A page that goes on past end stays, or the next call would have to read it from the disk.
func (f File) dropPages(end int64) {
	if whole := end - end%int64(unix.Getpagesize()); f.uncached && whole > 0 {
		_ = unix.Fadvise(int(f.fd), 0, whole, unix.FADV_DONTNEED)
	}
}

func (f File) writeBlocking(p []byte, offset int64) error {
	for len(p) > 0 {
		n, err := unix.Pwrite(int(f.fd), p, offset)
		if err == unix.EINTR {
			continue
		} else if err != nil {
			return err
		}
		p = p[n:]
		offset += int64(n)
	}
	return nil
}
