package dav

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A place is what a URI stands for: a name within the folder that may not be left.
type place struct {
	// name is clean and relative. It is "." for the folder itself.
	folder, name string
	// collection tells that the URI ends in a slash.
	collection bool
}

func (p place) path() string { return filepath.Join(p.folder, p.name) }

// locate returns the place of a URI in the request's location, or else the status that refuses it.
func locate(r *httpd.Request, uri string) (place, httpd.Result) {
	own := r.URI
	r.URI = uri
	path, ok := r.MapPath()
	r.URI = own
	if !ok || r.Failed() {
		return place{}, httpd.StatusInternalServerError
	}
	folder := confiningFolder(r, path)
	rest, inside := strings.CutPrefix(path, strings.TrimSuffix(folder, "/")+"/")
	name := filepath.Clean(strings.TrimLeft(rest, "/"))
	if !inside || !filepath.IsLocal(name) {
		return place{}, refuse(r, httpd.StatusForbidden, `"%s" is outside "%s"`, path, folder)
	}
	return place{folder + "/", name, strings.HasSuffix(uri, "/")}, httpd.Next
}

func confiningFolder(r *httpd.Request, path string) string {
	root := &r.Core().Root
	written, _, _ := strings.Cut(root.Dir.Source, "$")
	switch folder := r.DocumentRoot(); {
	case root.Whole && strings.HasPrefix(written, "/"):
		return written[:strings.LastIndexByte(written, '/')] // what follows is chosen by the client
	case root.Whole, folder == path && !strings.HasSuffix(path, "/"):
		return path[:max(strings.LastIndexByte(strings.TrimSuffix(path, "/"), '/'), 0)] // the alias names the file itself
	default:
		return folder
	}
}

// An outcome is the status of a change, and for a failure what to log.
type outcome struct {
	status httpd.Result
	err    error
}

// failure returns the outcome for an error of the file system. missing is the status if there is no such file.
func failure(err error, missing httpd.Result) outcome {
	errno, fromKernel := errors.AsType[syscall.Errno](err)
	switch {
	case !fromKernel, errno == syscall.EACCES, errno == syscall.EPERM, errno == syscall.ELOOP:
		return outcome{httpd.StatusForbidden, err} // the others are os.Root's refusals to leave its folder
	case errno == syscall.ENOENT, errno == syscall.ENOTDIR, errno == syscall.ENAMETOOLONG:
		return outcome{missing, err}
	case errno == syscall.EEXIST:
		return outcome{httpd.StatusNotAllowed, err}
	case errno == syscall.ENOSPC, errno == syscall.EDQUOT:
		return outcome{statusInsufficientStorage, err}
	}
	return outcome{httpd.StatusInternalServerError, err}
}

// change runs f on the threads of the place's disk, and logs a failure.
func (p place) change(r *httpd.Request, f func() outcome) httpd.Result {
	var result outcome
	if err := r.Task.OnDisk(p.folder, func(*loop.Disk) { result = f() }); err != nil {
		return r.NotRun(err, "the disk of "+p.folder)
	}
	if result.err != nil {
		level := logging.Error
		if result.status >= httpd.StatusInternalServerError {
			level = logging.Crit
		}
		r.Logf(level, `%s "%s" failed (%s)`, r.Method, p.path(), conf.Cause(result.err))
	}
	return result.status
}

// inFolder calls f with the place's folder open. missing is the status if that does not exist.
func (p place) inFolder(missing httpd.Result, f func(tree) outcome) outcome {
	root, err := os.OpenRoot(p.folder)
	if err != nil {
		return failure(err, missing)
	}
	defer func() { _ = root.Close() }()
	return f(tree{root})
}

// makeFolder creates the folder of a root with variables, such as a new user's.
func (p place) makeFolder(mode fs.FileMode) error {
	return makePath(anywhere{}, filepath.Clean(p.folder), mode)
}
