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
func (rule linkRule) lookUp(t *loop.Task, path string, reads bool) (loop.File, loop.FileInfo, error) {
	var opener loop.Opener
	if rule.mode != followLinks {
		opener = rule.opener()
	}
	if reads {
		return t.OpenWith(opener, path)
	}
	info, err := t.StatWith(opener, path)
	return loop.File{}, info, err
}

// opener is a function of its own so that only paths with a rule pay for the closure.
func (rule linkRule) opener() loop.Opener { return rule.walk }

// walk opens each name from the folder before it, so that nothing can be swapped for a link once it is checked.
func (rule linkRule) walk(path string, flags int) (int, error) {
	const folder = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	start, rest := path[:rule.trusted], path[rule.trusted:]
	if start == "" && strings.HasPrefix(path, "/") {
		start = "/"
	}
	at, err := unix.Open(cmp.Or(start, "."), folder, 0)
	for more := true; more && err == nil; {
		var name string
		how, parent := folder, at
		name, rest, more = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		if !more {
			name = cmp.Or(name, ".")
			how = flags
		}
		at, err = rule.openIn(parent, name, how)
		_ = unix.Close(parent)
	}
	return at, err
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
	err = cmp.Or(unix.Fstatat(dir, name, &link, unix.AT_SYMLINK_NOFOLLOW), unix.Fstat(fd, &target))
	if err == nil && link.Uid != target.Uid {
		err = unix.ELOOP
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}
