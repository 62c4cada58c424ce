package loop

import (
	"hash/maphash"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// trustedFor is how long a path is taken to stay on a local disk, and pages that were touched to stay in memory.
	trustedFor = time.Second
	// mountsCheckedEvery is how often a loop that opens files asks whether mounts have changed.
	mountsCheckedEvery = 100 * time.Millisecond

	describeFlags = unix.O_PATH | unix.O_CLOEXEC
	readFlags     = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC
)

// fileHints is what a loop has lately learned about files. Its tables go by hash, and a newcomer takes an older entry's place.
type fileHints struct {
	mountsChecked Instant
	localPaths    [1024]localPath
	resident      [4096]residentRange
}

type localPath struct {
	hash  uint64
	until Instant
}

func (l *Loop) hints() *fileHints {
	if l.fileHints == nil {
		l.fileHints = new(fileHints)
	}
	return l.fileHints
}

// An Opener stands in for open(2) where symbolic links are restricted. It is called
// off the loop, and only if the path may hold one.
type Opener func(path string, flags int) (fd int, err error)

// Open opens a file or directory for reading.
func (t *Task) Open(path string) (File, FileInfo, error) { return t.OpenWith(nil, path) }

// Stat describes a file, which need not be readable.
func (t *Task) Stat(path string) (FileInfo, error) { return t.StatWith(nil, path) }

// OpenWith is Open through an Opener, which may be nil.
func (t *Task) OpenWith(opener Opener, path string) (File, FileInfo, error) {
	return t.open(opener, path, readFlags)
}

// StatWith is Stat through an Opener, which may be nil.
func (t *Task) StatWith(opener Opener, path string) (FileInfo, error) {
	_, info, err := t.open(opener, path, describeFlags)
	return info, err
}

// open leaves no file open with describeFlags.
func (t *Task) open(opener Opener, path string, flags int) (File, FileInfo, error) {
	if len(path) >= unix.PathMax {
		return File{}, FileInfo{}, unix.ENAMETOOLONG
	}
	if strings.IndexByte(path, 0) >= 0 {
		return File{}, FileInfo{}, unix.ENOENT
	}
	var resolve uint64
	if opener != nil {
		resolve = unix.RESOLVE_NO_SYMLINKS
	}
	f, info, err := t.Loop.tryOpen(path, flags, resolve)
	switch {
	case err == nil, err == unix.ENOENT, opener == nil && (err == unix.ENOTDIR || err == unix.EACCES):
		return f, info, err
	case err == unix.EMFILE:
		t.Loop.Reclaim()
	}
	return t.openOffLoop(opener, path, flags) // also for kernels and sandboxes without openat2
}

// tryOpen opens a path if that needs no disk.
//
// RESOLVE_CACHED only keeps the search for a file from waiting. Opening what was found still
// asks a remote disk, unless O_PATH is given. So a path is first described, to learn its disk.
func (l *Loop) tryOpen(path string, flags int, resolve uint64) (File, FileInfo, error) {
	b := l.takeBlock(len(path) + 1)
	defer l.putBlock(b)
	name := append(append(b.bytes[:0], path...), 0)
	hints, hash := l.hints(), maphash.String(hashSeed, path)
	known := &hints.localPaths[hash%uint64(len(hints.localPaths))]
	if flags == describeFlags || known.hash != hash || l.now >= known.until {
		fd, err := openCached(name, describeFlags, resolve)
		if err != nil {
			return File{}, FileInfo{}, err
		}
		disk, info := l.describeCached(fd)
		closeFD(fd)
		if disk.kind == remoteDisk {
			*known = localPath{}
			return File{}, FileInfo{}, ErrAgain
		}
		*known = localPath{hash, l.After(trustedFor)}
		if flags == describeFlags {
			return File{}, info, nil
		}
	}
	fd, err := openCached(name, flags, resolve)
	if err != nil {
		return File{}, FileInfo{}, err
	}
	disk, info := l.describeCached(fd)
	f := disk.file(fd, info)
	if disk.kind == remoteDisk { // the path has just been pointed elsewhere
		*known = localPath{}
		f.Close()
		return File{}, FileInfo{}, ErrAgain
	}
	return f, info, nil
}

// describeCached returns an open file's disk. The description is only good if that is not remote.
func (l *Loop) describeCached(fd int) (*Disk, FileInfo) {
	if hints := l.hints(); l.now-hints.mountsChecked >= mountsCheckedEvery {
		hints.mountsChecked = l.now
		mounts.noticeChanges() // the number of a mount that is gone is used again
	}
	var stat unix.Statx_t
	if statCached(fd, &stat) != nil || !mounts.current.Load() {
		return unlistedDisk, FileInfo{}
	}
	changed := stat.Ctime.Sec*1e9 + int64(stat.Ctime.Nsec)
	return mountedAt(&stat, unlistedDisk), FileInfo{
		Size: int64(stat.Size), Modified: stat.Mtime.Sec, Changed: changed, Inode: stat.Ino, Mode: uint32(stat.Mode),
	}
}

func mountedAt(stat *unix.Statx_t, otherwise *Disk) *Disk {
	if disk := mounts.known().byID[stat.Mnt_id]; disk != nil && stat.Mask&unix.STATX_MNT_ID != 0 {
		return disk
	}
	return otherwise
}

func (t *Task) openOffLoop(opener Opener, path string, flags int) (f File, info FileInfo, err error) {
	if opener == nil {
		opener = func(path string, flags int) (int, error) { return openFile(path, flags, 0) }
	}
	dropped := t.OnDisk(path, func(disk *Disk) {
		var fd int
		fd, err = opener(path, flags)
		if err != nil {
			return
		}
		info, err = Describe(fd)
		if err == nil && info.Mode&unix.S_IFMT == unix.S_IFLNK {
			err = unix.ELOOP // O_PATH with O_NOFOLLOW opens the link itself
		}
		if err != nil || flags == describeFlags {
			closeBlocking(fd)
			return
		}
		var stat unix.Statx_t
		_ = statCached(fd, &stat) // on an old kernel, the path's disk has to do
		f = mountedAt(&stat, disk).file(fd, info)
	})
	if dropped != nil {
		return File{}, FileInfo{}, dropped
	}
	return f, info, err
}
