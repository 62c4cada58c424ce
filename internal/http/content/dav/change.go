package dav

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

func (s *settings) put(r *httpd.Request) httpd.Result {
	switch {
	case strings.HasSuffix(r.URI, "/"):
		return refuse(r, statusConflict, "cannot PUT to a collection")
	case r.Has(header.ContentRange):
		return refuse(r, httpd.StatusNotImplemented, "PUT with range is unsupported")
	}
	at, res := locate(r, r.URI)
	if res == httpd.Next {
		res = r.ReadBody(false)
	}
	if res != httpd.Next {
		return res
	}
	if r.Body.Discarded() || r.Body.Pending() {
		return refuse(r, httpd.StatusInternalServerError, "PUT request body is unavailable")
	}
	var modified time.Time
	if seconds, ok := header.ParseDate(r.In.Get(header.Date)); ok {
		modified = time.Unix(seconds, 0)
	}
	var content io.Reader = bytes.NewReader(r.Body.Memory())
	if r.Body.File.IsOpen() {
		content = &fileReader{file: r.Body.File.File, size: r.Body.Size()}
	}
	return answerWithLocation(r, at.change(r, func() outcome { return s.store(at, content, modified) }))
}

func (s *settings) store(at place, content io.Reader, modified time.Time) outcome {
	const missing = httpd.StatusInternalServerError // as in nginx
	if s.createsPath {
		if err := at.makeFolder(s.folderMode()); err != nil {
			return failure(err, missing)
		}
	}
	return at.inFolder(missing, func(t tree) outcome {
		old, err := t.Stat(at.name)
		status := httpd.Result(httpd.StatusNoContent)
		switch {
		case err == nil && old.IsDir():
			return outcome{statusConflict, syscall.EISDIR}
		case errors.Is(err, syscall.ENOENT):
			status = statusCreated
			err = nil
		}
		if err == nil && s.createsPath {
			err = makePath(t, filepath.Dir(at.name), s.folderMode())
		}
		if err == nil {
			err = t.writeFile(at.name, content, s.access, modified)
		}
		if err != nil {
			return failure(err, missing)
		}
		return outcome{status: status}
	})
}

// A fileReader reads a stored body, off the loop.
type fileReader struct {
	file         loop.File
	offset, size int64
}

func (f *fileReader) Read(p []byte) (int, error) {
	if f.offset == f.size {
		return 0, io.EOF
	}
	n, err := f.file.ReadBlocking(p[:min(int64(len(p)), f.size-f.offset)], f.offset)
	f.offset += int64(n)
	return n, err
}

func (s *settings) delete(r *httpd.Request) httpd.Result {
	at, res := locate(r, r.URI)
	if res != httpd.Next {
		return res
	}
	segments := len(strings.FieldsFunc(r.URI, func(c rune) bool { return c == '/' }))
	switch depth := depth(r); {
	case segments < s.minDeleteDepth:
		return refuse(r, statusConflict, "insufficient URI depth:%d to DELETE", segments)
	case at.name == ".":
		return refuse(r, httpd.StatusForbidden, `the root "%s" cannot be deleted`, at.path())
	case depth != infinity && (at.collection || depth != "0"):
		return refuse(r, httpd.StatusBadRequest, `client sent invalid "Depth" header: "%s"`, depth)
	}
	return answer(r, at.change(r, func() outcome { return at.inFolder(httpd.StatusNotFound, at.remove) }))
}

func (p place) remove(t tree) outcome {
	info, err := t.Lstat(p.name)
	switch {
	case errors.Is(err, syscall.ENOTDIR), err == nil && p.collection && !info.IsDir():
		return outcome{statusConflict, syscall.ENOTDIR}
	case err == nil && !p.collection && info.IsDir():
		return outcome{statusConflict, syscall.EISDIR}
	case err == nil:
		err = t.RemoveAll(p.name)
	}
	if err != nil {
		return failure(err, httpd.StatusNotFound)
	}
	return outcome{status: httpd.StatusNoContent}
}

func (s *settings) makeCollection(r *httpd.Request) httpd.Result {
	if !strings.HasSuffix(r.URI, "/") {
		return refuse(r, statusConflict, "MKCOL can create a collection only")
	}
	at, res := locate(r, r.URI)
	if res != httpd.Next {
		return res
	}
	made := func(err error) outcome {
		if err != nil {
			return failure(err, statusConflict)
		}
		return outcome{status: statusCreated}
	}
	return answerWithLocation(r, at.change(r, func() outcome {
		if at.name == "." {
			return made(makeFolder(anywhere{}, at.path(), s.folderMode()))
		}
		return at.inFolder(statusConflict, func(t tree) outcome { return made(makeFolder(t, at.name, s.folderMode())) })
	}))
}
