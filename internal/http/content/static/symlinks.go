package static

import (
	"cmp"
	"strings"

	"golang.org/x/sys/unix"

	"warmline/internal/http/httpd"
	"warmline/internal/loop"
)

type linkMode uint8

const (
	followLinks linkMode = iota
	refuseLinks
	refuseForeignLinks
)

// A linkRule is disable_symlinks for one path, whose first trusted bytes are not checked.
type linkRule struct {
	mode    linkMode
	trusted int
}

func (s *fileSettings) linkRule(r *httpd.Request, path string) linkRule {
	if s.symlinksFrom == nil {
		return linkRule{mode: s.symlinks}
	}
	from := r.Expand(s.symlinksFrom)
	switch rest, ok := strings.CutPrefix(path, from); {
	case !ok || from == "":
	case rest == "":
		return linkRule{}
	case rest[0] == '/' || strings.HasSuffix(from, "/"):
		return linkRule{s.symlinks, len(from)}
	}
	return linkRule{mode: s.symlinks}
}

// lookUp opens a path for reading, or else only describes it.
func (rule linkRule) lookUp(t *loop.Task, path string, reads bool) (f loop.File, info loop.FileInfo, err error) {
	switch {
	case rule.mode != followLinks:
		if f, info, err = rule.openChecked(t, path, reads); err == nil && !reads {
			f.Close()
		}
	case reads:
		f, info, err = t.Open(path)
	default:
		info, err = t.Stat(path)
	}
	return f, info, err
}

func (rule linkRule) openChecked(t *loop.Task, path string, reads bool) (f loop.File, info loop.FileInfo, err error) {
	flags := unix.O_PATH | unix.O_CLOEXEC
	if reads {
		flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC
	}
	if f, err = t.OpenUnlinked(path, flags); err != nil && err != unix.ENOENT {
		f, err = rule.walkOffLoop(t, path, flags)
	}
	if err != nil {
		return -1, info, err
	}
	if info, err = f.Info(); err == nil && info.Mode&unix.S_IFMT == unix.S_IFLNK {
		err = unix.ELOOP // O_PATH opens the link itself
	}
	if err != nil {
		f.Close()
	}
	return f, info, err
}

func (rule linkRule) walkOffLoop(t *loop.Task, path string, flags int) (f loop.File, err error) {
	t.Offload(func() { f, err = rule.walk(path, flags) })
	return f, err
}

// walk opens each name from the folder before it, so that nothing can be swapped for a link once it is checked.
func (rule linkRule) walk(path string, flags int) (loop.File, error) {
	const folder = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	start, rest := path[:rule.trusted], path[rule.trusted:]
	if start == "" && strings.HasPrefix(path, "/") {
		start = "/"
	}
	at, err := unix.Open(cmp.Or(start, "."), folder, 0)
	for more := true; more && err == nil; {
		var name string
		how, parent := folder, at
		if name, rest, more = strings.Cut(strings.TrimLeft(rest, "/"), "/"); !more {
			name, how = cmp.Or(name, "."), flags
		}
		at, err = rule.openIn(parent, name, how)
		_ = unix.Close(parent)
	}
	return loop.File(at), err
}

func (rule linkRule) openIn(dir int, name string, flags int) (int, error) {
	if rule.mode == refuseLinks {
		return unix.Openat(dir, name, flags|unix.O_NOFOLLOW, 0)
	}
	fd, err := unix.Openat(dir, name, flags, 0)
	if err != nil {
		return -1, err
	}
	var link, target unix.Stat_t
	if err = cmp.Or(unix.Fstatat(dir, name, &link, unix.AT_SYMLINK_NOFOLLOW), unix.Fstat(fd, &target)); err == nil && link.Uid != target.Uid {
		err = unix.ELOOP
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}
