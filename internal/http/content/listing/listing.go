// Package listing answers for a folder with what is in it: autoindex and random_index. Folders are read off the loops.
package listing

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/http/content/static"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

type entry struct {
	name     string
	mode     fs.FileMode
	size     int64
	modified time.Time
}

// readFolder follows links, describes a broken one as itself, and leaves out names that begin with a dot.
func readFolder(path string) ([]entry, error) {
	dir, err := loop.OpenBlocking(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(-1)
	entries := make([]entry, 0, len(names))
	for _, name := range names {
		if strings.HasPrefix(name, ".") {
			continue
		}
		info, err := os.Stat(path + "/" + name)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			info, err = os.Lstat(path + "/" + name)
		}
		if err == nil {
			entries = append(entries, entry{name, info.Mode(), info.Size(), info.ModTime()})
		}
	}
	return entries, err
}

// list returns what is in the folder that the URI names, or else the status to answer with.
func list(r *httpd.Request) (entries []entry, res httpd.Result) {
	path, ok := r.MapPath()
	if !ok {
		return nil, httpd.StatusInternalServerError
	}
	var err error
	if dropped := r.Task.OnDisk(path, func(*loop.Disk) { entries, err = readFolder(path) }); dropped != nil {
		return nil, static.Failure(r, path, dropped)
	}
	level := logging.Error
	switch {
	case err == nil:
		return entries, httpd.Next
	case static.IsMissing(err):
		res = httpd.StatusNotFound
	case errors.Is(err, fs.ErrPermission):
		res = httpd.StatusForbidden
	default:
		level = logging.Crit
		res = httpd.StatusInternalServerError
	}
	r.Logf(level, `opendir() "%s" failed (%s)`, path, conf.Cause(err))
	return nil, res
}
