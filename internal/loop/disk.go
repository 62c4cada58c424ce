package loop

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// diskThreads is how many calls may wait for one file system at once.
const diskThreads = 32

// A diskKind says which calls on a file system may be made on a loop.
type diskKind uint8

const (
	// On a remote file system any call may wait for another process or machine, even
	// open, fstat and close of a file that the kernel has cached. Unknown types count as remote.
	remoteDisk diskKind = iota
	// On a local one, calls wait only for what the kernel has not cached.
	localDisk
	// In memory, nothing waits.
	memoryDisk
)

// A Disk is a mounted file system. Each has its own threads, so one that stalls holds up no other.
type Disk struct {
	Threads
	// uncached is for the files that are kept out of the page cache. Their calls come by the thousand, and
	// cost the kernel much work. Many more of them at once than there are cores would crowd the loops out.
	uncached Threads
	kind     diskKind
}

func newDisk(kind diskKind) *Disk {
	return &Disk{Threads: Threads{Limit: diskThreads}, uncached: Threads{Limit: min(runtime.GOMAXPROCS(0), diskThreads)}, kind: kind}
}

// OnDisk is [Threads.Run] on the threads of the disk that holds a path, which need not exist.
func (t *Task) OnDisk(path string, f func(*Disk)) error {
	return t.onDisk(path, f, terms{refusable: true})
}

// OnDiskUnlessBehind is OnDisk for work that is not worth a long wait. It then returns ErrBusy.
func (t *Task) OnDiskUnlessBehind(path string, f func(*Disk)) error {
	return t.onDisk(path, f, terms{optional: true})
}

func (t *Task) onDisk(path string, f func(*Disk), terms terms) error {
	if !filepath.IsAbs(path) {
		path = workingDir() + "/" + path
	}
	r := route{path: filepath.Clean(path)}
	// The text of the path gives a first guess, which a thread of that disk checks.
	_, disk := mounts.known().holding(r.path)
	for arrived := false; !arrived; {
		err := disk.run(t, func() {
			next := r.follow(disk)
			arrived = next == disk
			disk = next
			if arrived {
				f(disk)
			}
		}, terms)
		if err != nil {
			return err
		}
	}
	return nil
}

// workingDir asks the kernel, which needs no disk for it. os.Getwd would stat the folder.
func workingDir() string {
	dir, _ := unix.Getwd() // without it the path is charged to another disk, and that is all
	return dir
}

// A route is an absolute path whose symbolic links are being resolved, to find its disk.
type route struct {
	path  string
	links int
}

// follow resolves the links that lie on a disk, and returns the disk that the path then leads to.
// It touches no other disk. Links on remote disks cost round trips, and are taken to stay there.
func (r *route) follow(on *Disk) *Disk {
	const maxLinks = 40
	table := mounts.refreshed()
	for {
		point, disk := table.holding(r.path)
		if disk != on || disk.kind == remoteDisk || r.links >= maxLinks || !r.replaceFirstLink(point) {
			return disk
		}
		r.links++
	}
}

// replaceFirstLink tells whether there was a link after the mount point.
func (r *route) replaceFirstLink(point string) bool {
	var target [unix.PathMax]byte
	for end := len(strings.TrimSuffix(point, "/")); end < len(r.path); {
		name, _, _ := strings.Cut(r.path[end+1:], "/")
		end += 1 + len(name)
		n, err := unix.Readlink(r.path[:end], target[:])
		if err == unix.EINVAL {
			continue // it is not a link
		} else if err != nil {
			return false
		}
		from := filepath.Dir(r.path[:end])
		if target[0] == '/' {
			from = "/"
		}
		r.path = filepath.Join(from, string(target[:n]), r.path[end:])
		return true
	}
	return false
}

// OpenBlocking is os.OpenFile for the threads of a disk, and never waits for the other end of a named pipe.
//
// os.OpenFile offers each file to the runtime's poller, in a call that the scheduler does not know of.
// FUSE passes that call on to its server, so a stalled one would stop the collector, and with it every loop.
// os.NewFile does so only for a descriptor that is non-blocking.
func OpenBlocking(path string, flags int, mode uint32) (*os.File, error) {
	fd, err := openFile(path, flags|unix.O_NONBLOCK, mode)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	_ = unix.SetNonblock(fd, false) // the descriptor is valid
	return os.NewFile(uintptr(fd), path), nil
}

func openFile(path string, flags int, mode uint32) (int, error) {
	for {
		// Network file systems let the runtime's signals interrupt a call.
		if fd, err := unix.Open(path, flags|unix.O_CLOEXEC, mode); err != unix.EINTR {
			return fd, err
		}
	}
}
