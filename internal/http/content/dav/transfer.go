package dav

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// A transfer is a COPY or a MOVE.
type transfer struct {
	from, to          place
	moves, overwrites bool
	folderMode        fs.FileMode
}

func (s *settings) transfer(r *httpd.Request) httpd.Result {
	x := transfer{moves: r.Method == "MOVE", folderMode: s.folderMode()}
	uri, res := destination(r)
	if res == httpd.Next {
		x.from, res = locate(r, r.URI)
	}
	if res == httpd.Next {
		x.to, res = locate(r, uri)
	}
	if res != httpd.Next {
		return res
	}
	overwrite, sent := r.In.Named("Overwrite")
	x.overwrites = !sent || header.EqualFold(overwrite, "T")
	switch depth := depth(r); {
	case x.from.collection != x.to.collection:
		return refuse(r, statusConflict, `both URI "%s" and "Destination" URI "%s" should be either collections or non-collections`, r.URI, uri)
	case depth != infinity && (x.moves || depth != "0"):
		return refuse(r, httpd.StatusBadRequest, `client sent invalid "Depth" header: "%s"`, depth)
	case !x.overwrites && !header.EqualFold(overwrite, "F"):
		return refuse(r, httpd.StatusBadRequest, `client sent invalid "Overwrite" header: "%s"`, overwrite)
	case x.from.name == x.to.name, filepath.Clean(x.from.folder) != filepath.Clean(x.to.folder),
		x.from.collection && (holds(x.from.name, x.to.name) || holds(x.to.name, x.from.name)):
		return refuse(r, httpd.StatusForbidden, `%s of "%s" to "%s" is not possible`, r.Method, r.URI, uri)
	}
	return answer(r, x.from.change(r, func() outcome { return x.from.inFolder(httpd.StatusNotFound, x.run) }))
}

func holds(outer, inner string) bool { return outer == "." || strings.HasPrefix(inner, outer+"/") }

// destination returns the decoded path of the Destination field, or else the status that refuses it.
func destination(r *httpd.Request) (string, httpd.Result) {
	field, sent := r.In.Named("Destination")
	if !sent {
		return "", refuse(r, httpd.StatusBadRequest, `client sent no "Destination" header`)
	}
	target := field
	if rest, absolute := strings.CutPrefix(field, r.Arena.Join(r.Scheme(), "://")); absolute {
		authority, _, _ := strings.Cut(rest, "/")
		if host, _, ok := http1.SplitAuthority(authority); !ok || !header.EqualFold(host, r.Host) {
			return "", refuse(r, httpd.StatusBadRequest, `"Destination" URI "%s" is handled by different repository than the source URI`, field)
		}
		target = rest[len(authority):]
	}
	uri, _, safe := r.SafeURI(target)
	if !safe || !strings.HasPrefix(uri, "/") || !strings.HasPrefix(uri, r.Core().Root.Replaces) {
		return "", refuse(r, httpd.StatusBadRequest, `client sent invalid "Destination" header: "%s"`, field)
	}
	return uri, httpd.Next
}

var errSameFile = errors.New("the source and the destination are the same")

func (x transfer) run(t tree) outcome {
	old, err := t.Lstat(x.to.name)
	switch {
	case errors.Is(err, syscall.ENOENT):
	case err != nil:
		return failure(err, httpd.StatusNotFound)
	case old.IsDir() && !x.to.collection:
		return outcome{statusConflict, syscall.EISDIR}
	case !x.overwrites:
		return outcome{httpd.StatusPreconditionFailed, syscall.EEXIST}
	}
	source, err := t.Lstat(x.from.name)
	switch {
	case err != nil:
		return failure(err, httpd.StatusNotFound)
	case source.IsDir() && !x.from.collection:
		return outcome{httpd.StatusBadRequest, syscall.EISDIR}
	case !source.IsDir() && x.from.collection:
		return outcome{httpd.StatusNotFound, syscall.ENOTDIR}
	case old != nil && os.SameFile(old, source):
		return outcome{httpd.StatusForbidden, errSameFile}
	case source.IsDir():
		return x.ofCollection(t)
	}
	return x.ofFile(t)
}

func (x transfer) ofCollection(t tree) outcome {
	do := t.copyCollection
	if x.moves {
		do = t.moveCollection
	}
	if err := do(x.from.name, x.to.name); err != nil {
		return failure(err, httpd.StatusNotFound)
	}
	return outcome{status: statusCreated}
}

func (x transfer) ofFile(t tree) outcome {
	var err error
	do := t.copyFile
	if x.moves {
		do = t.moveFile
		err = makePath(t, filepath.Dir(x.to.name), x.folderMode)
	}
	if err == nil {
		err = do(x.from.name, x.to.name)
	}
	if err != nil {
		return failure(err, httpd.StatusInternalServerError) // as in nginx
	}
	return outcome{status: httpd.StatusNoContent}
}
