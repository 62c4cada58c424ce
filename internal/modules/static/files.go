package static

import (
	"errors"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// Files is the one way that requests reach the file system.
type Files struct{}

// An OpenFile is a file or directory that a request has open.
type OpenFile struct {
	loop.File
	loop.FileInfo
}

// Open opens a path for a request. The caller closes it.
func (*Files) Open(r *httpd.Request, path string) (OpenFile, error) {
	f, info, err := r.Task.Open(path)
	return OpenFile{f, info}, err
}

// Stat describes a path for a request.
func (*Files) Stat(r *httpd.Request, path string) (loop.FileInfo, error) { return r.Task.Stat(path) }

// IsMissing tells the errors that mean that there is no such file.
func IsMissing(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENAMETOOLONG)
}

// Failure logs an error of Open or Stat, and returns the status for it.
func Failure(r *httpd.Request, path string, err error) httpd.Result {
	level, status := logging.Error, httpd.Result(httpd.StatusForbidden)
	if IsMissing(err) {
		status = httpd.StatusNotFound
	} else if !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.ELOOP) {
		level, status = logging.Crit, httpd.StatusInternalServerError
	}
	if status != httpd.StatusNotFound || r.Core().LogNotFound {
		r.Logf(level, `open() "%s" failed (%s)`, path, conf.Cause(err))
	}
	return status
}
