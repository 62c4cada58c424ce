package process

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
)

func systemError(call, path string, err error) *conf.Error {
	return conf.Pos{}.Errorf(`%s() "%s" failed (%s)`, call, path, conf.Cause(err))
}

// makeDefaultDir creates the folder of a path if it is one that we chose ourselves.
func (l *loaded) makeDefaultDir(path string, undo *undoList) {
	p := l.snapshot.Paths
	if dir := filepath.Dir(path); dir == p.LogDir || dir == p.RunDir || dir == p.StateDir {
		makeWithParents(dir, undo)
	}
}

// makeWithParents leaves a failure to be reported by whoever uses the folder.
func makeWithParents(dir string, undo *undoList) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		makeWithParents(filepath.Dir(dir), undo)
		_ = makeDir(dir, 0o755, undo)
	}
}

func makeDir(dir string, mode fs.FileMode, undo *undoList) error {
	err := os.Mkdir(dir, mode)
	if err == nil {
		undo.add(func() { _ = unix.Rmdir(dir) })
	}
	return err
}

// makeDirs creates the folders that the worker writes to, and makes them its own.
func (l *loaded) makeDirs(undo *undoList) error {
	for _, dir := range slices.Sorted(maps.Keys(l.Dirs)) {
		l.makeDefaultDir(dir, undo)
		if err := makeDir(dir, 0o700, undo); err != nil && !errors.Is(err, fs.ErrExist) {
			return systemError("mkdir", dir, err).Hint("create its parent, or name another folder")
		}
		if err := l.worker.User.takeDir(dir, undo); err != nil {
			return systemError("chown", dir, err)
		}
	}
	return nil
}

func (a account) takeDir(dir string, undo *undoList) error {
	info, err := os.Lstat(dir)
	// A link may have been planted, and a folder such as /tmp serves others too.
	private := err == nil && info.IsDir() && info.Mode()&fs.ModeSticky == 0
	if !private || a.UID == 0 {
		return nil
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	if owner == a.UID {
		return nil
	}
	undo.add(func() { _ = os.Lchown(dir, owner, -1) })
	return os.Lchown(dir, a.UID, -1)
}

// logFiles are open logs, by path.
type logFiles map[string]*os.File

func (files logFiles) close() {
	for _, f := range files {
		_ = f.Close() // nothing was written through these
	}
}

func openLog(path string) (*os.File, error) {
	// Under systemd these are sockets, which cannot be opened by name.
	if fd := slices.Index([]string{"/dev/stdout", "/dev/stderr"}, path) + 1; fd > 0 {
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewFile(uintptr(copied), path), err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
}

// openLogs opens what it can, and reports the rest.
func (l *loaded) openLogs(undo *undoList) (logFiles, conf.Errors) {
	files := logFiles{}
	var errs conf.Errors
	for _, path := range l.LogPaths() {
		l.makeDefaultDir(path, undo)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			undo.add(func() { removeIfEmpty(path) })
		}
		if f, err := openLog(path); err == nil {
			files[path] = f
		} else {
			errs.Add(conf.Pos{}, systemError("open", path, err).Hint("create its folder, or run as a user who may write there"))
		}
	}
	return files, errs
}

func removeIfEmpty(path string) {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		_ = os.Remove(path)
	}
}

// startupLog returns the log of the -e flag, for problems before the configuration's own is open.
func startupLog(o *Options) reporter {
	r := reporter{name: o.Identity().Name, terminal: os.Stderr}
	path := o.ErrorLog
	if path == "" || path == engine.Stderr || strings.HasPrefix(path, "/dev/std") {
		return r
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(o.Paths().Prefix, path)
	}
	if f, err := openLog(path); err != nil {
		r.report(logging.Alert, conf.Errors{systemError("could not open error log file: open", path, err)})
	} else {
		file := logging.NewFile(path, 1)
		file.Reopen(f)
		r.log = logging.ErrorLog{{Sink: file, Level: logging.Notice}}
	}
	return r
}
