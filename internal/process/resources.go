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
func (l *loaded) makeDefaultDir(path string) {
	p := l.snapshot.Paths
	if dir := filepath.Dir(path); dir == p.LogDir || dir == p.RunDir || dir == p.StateDir {
		_ = os.MkdirAll(dir, 0o755) // using it reports the failure
	}
}

// makeDirs creates the folders that the worker writes to, and makes them its own.
func (l *loaded) makeDirs() error {
	for _, dir := range slices.Sorted(maps.Keys(l.Dirs)) {
		l.makeDefaultDir(dir)
		err := os.Mkdir(dir, 0o700)
		created := err == nil
		if !created && !errors.Is(err, fs.ErrExist) {
			return systemError("mkdir", dir, err).Hint("create its parent, or name another folder")
		}
		// A link may have been planted, and a folder such as /tmp serves others too.
		info, err := os.Lstat(dir)
		if u := l.worker.User; err == nil && u.Name != "" && info.IsDir() && info.Mode()&fs.ModeSticky == 0 &&
			int(info.Sys().(*syscall.Stat_t).Uid) != u.UID && u.UID != 0 {
			if err = os.Lchown(dir, u.UID, -1); err != nil {
				return systemError("chown", dir, err)
			}
		}
	}
	return nil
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
func (l *loaded) openLogs() (logFiles, conf.Errors) {
	files := logFiles{}
	var errs conf.Errors
	for _, path := range l.LogPaths() {
		l.makeDefaultDir(path)
		if f, err := openLog(path); err == nil {
			files[path] = f
		} else {
			errs.Add(conf.Pos{}, systemError("open", path, err).Hint("create its folder, or run as a user who may write there"))
		}
	}
	return files, errs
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
