package loop

import (
	"strings"

	"golang.org/x/sys/unix"
)

// OpenUnlinked opens a path if the kernel knows, without the disk, that it holds no symbolic link.
// Of its errors only ENOENT is final.
func (t *Task) OpenUnlinked(path string, flags int) (File, error) {
	if len(path) >= unix.PathMax || strings.IndexByte(path, 0) >= 0 {
		return -1, unix.ENOENT
	}
	b := t.Loop.takeBlock(len(path) + 1)
	fd, err := openCached(append(append(b.bytes[:0], path...), 0), flags, unix.RESOLVE_NO_SYMLINKS)
	t.Loop.putBlock(b)
	return File(fd), err
}
