package static

import (
	"errors"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// Files is the one way that requests reach the file system. It applies open_file_cache and disable_symlinks.
type Files struct{ settings *conf.Section[fileSettings] }

// An OpenFile is a file or directory that a request has open. Others may share the descriptor.
type OpenFile struct {
	loop.File
	loop.FileInfo

	shared *sharedFile
}

// Close ends the request's use of the file.
func (f OpenFile) Close() {
	if f.shared != nil {
		f.shared.release()
	} else {
		f.File.Close()
	}
}

// Open opens a path for a request. The caller closes it.
func (files *Files) Open(r *httpd.Request, path string) (OpenFile, error) {
	if f, ok := takeTried(r, path, files.settings.At(r.Loc.Scope)); ok {
		return f, nil
	}
	return files.lookUp(r, path, true)
}

// Stat describes a path for a request.
func (files *Files) Stat(r *httpd.Request, path string) (loop.FileInfo, error) {
	f, err := files.lookUp(r, path, false)
	return f.FileInfo, err
}

func (files *Files) lookUp(r *httpd.Request, path string, reads bool) (f OpenFile, err error) {
	s, l := files.settings.At(r.Loc.Scope), r.Loop
	links := s.linkRule(r, path)
	if s.cache == nil {
		f.File, f.FileInfo, err = links.lookUp(r.Task, path, reads)
		return f, err
	}
	table := &s.cache.tables[l.ID]
	if c := table.find(path, l.Now()); c != nil && c.links == links && c.uses > s.minUses && l.Now() < c.checked+s.valid {
		switch {
		case c.err != nil && s.cachesErrors && (reads || !c.opened || IsMissing(c.err)):
			return f, c.err
		case c.err == nil && !reads:
			return OpenFile{FileInfo: c.info}, nil
		case c.file != nil:
			c.file.users++
			return OpenFile{c.file.File, c.info, c.file}, nil
		}
	}
	f.File, f.FileInfo, err = links.lookUp(r.Task, path, reads)
	if lasting := IsMissing(err) || err == unix.EACCES || err == unix.ELOOP; table.retired || err != nil && (!s.cachesErrors || !lasting) {
		table.remove(path)
		return f, err
	}
	c := table.renew(path, l.Now())
	c.links = links
	c.info = f.FileInfo
	c.err = err
	c.opened = reads
	if err == nil && reads && f.IsRegular() && c.uses >= s.minUses {
		f.shared = &sharedFile{f.File, 2}
		c.file = f.shared
	}
	return f, err
}

// IsMissing tells the errors that mean that there is no such file.
func IsMissing(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENAMETOOLONG)
}

// Failure logs an error of Open or Stat, and returns the status for it.
func Failure(r *httpd.Request, path string, err error) httpd.Result {
	if loop.NotRun(err) {
		return r.NotRun(err, "the disk of "+path)
	}
	level, status := logging.Error, httpd.Result(httpd.StatusForbidden)
	if IsMissing(err) {
		status = httpd.StatusNotFound
	} else if !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.ELOOP) {
		level = logging.Crit
		status = httpd.StatusInternalServerError
	}
	if status != httpd.StatusNotFound || r.Core().LogNotFound {
		r.Logf(level, `open() "%s" failed (%s)`, path, conf.Cause(err))
	}
	return status
}
