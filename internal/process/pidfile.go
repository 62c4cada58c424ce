package process

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
)

// A pidFile is the path that holds the supervisor's process ID, or "".
type pidFile string

// writePid writes the file that the configuration names.
func (l *loaded) writePid(undo *undoList) error {
	l.makeDefaultDir(l.pidFile, undo)
	p := pidFile(l.pidFile)
	earlier, unreadable := 0, fs.ErrNotExist
	if info, err := os.Stat(l.pidFile); err == nil && info.Mode().IsRegular() {
		earlier, unreadable = p.read()
	}
	if err := p.write(os.Getpid()); err != nil {
		return systemError("open", l.pidFile, err).Hint("name a writable place in the pid directive")
	}
	if unreadable != nil {
		undo.add(p.remove)
	} else {
		undo.add(func() { _ = p.write(earlier) })
	}
	return nil
}

func (p pidFile) write(pid int) error {
	return os.WriteFile(string(p), fmt.Appendf(nil, "%d\n", pid), 0o644)
}

// remove leaves alone a file that another server has written since, or a device such as /dev/null.
func (p pidFile) remove() {
	if pid, err := p.read(); err == nil && pid == os.Getpid() {
		_ = os.Remove(string(p)) // a stale one does no harm
	}
}

func (p pidFile) read() (int, error) {
	text, err := os.ReadFile(string(p))
	if err != nil {
		return 0, systemError("open", string(p), err).Hint("is the server running, with the same -c and -p?")
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || pid <= 0 {
		return 0, fmt.Errorf(`invalid PID number "%s" in "%s"`, strings.TrimSpace(string(text)), string(p))
	}
	return pid, nil
}

func (p pidFile) signal(sig unix.Signal) (int, error) {
	pid, err := p.read()
	if err == nil {
		err = unix.Kill(pid, sig)
		if err != nil {
			err = fmt.Errorf("kill(%d, %d) failed (%s)", pid, sig, conf.Cause(err))
		}
	}
	return pid, err
}

// changed returns when the file was last written or renamed, or zero if there is none.
func (p pidFile) changed() unix.Timespec {
	var stat unix.Stat_t
	_ = unix.Stat(string(p), &stat)
	return stat.Ctim
}

func (p pidFile) exists() bool { return p.changed() != unix.Timespec{} }
