// Package dav lets clients change files: PUT, DELETE, MKCOL, COPY and MOVE.
//
// Every change goes through an [os.Root], so no name or symbolic link leads out
// of the location's folder. A file is renamed into place once it is whole.
package dav

import (
	"io/fs"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/wire/escape"
)

const (
	statusCreated              = 201
	statusConflict             = 409
	statusUnsupportedMediaType = 415
	statusInsufficientStorage  = 507
)

type methodSet uint8

const (
	methodPut methodSet = 1 << iota
	methodDelete
	methodMkcol
	methodCopy
	methodMove
)

var methods = map[string]methodSet{
	"off": 0, "PUT": methodPut, "DELETE": methodDelete, "MKCOL": methodMkcol, "COPY": methodCopy, "MOVE": methodMove,
}

type settings struct {
	methods        methodSet
	access         fs.FileMode
	createsPath    bool
	minDeleteDepth int
}

// Declare adds the module to a load. It goes before the handlers that send files.
func Declare(b *httpd.Builder) {
	type S = settings
	section := conf.Declare(b.Schema, "ngx_http_dav_module", []conf.Directive[S]{{
		Name: "dav_methods", In: conf.AnyLevel, Default: "off",
		Set: conf.Bits(func(s *S) *methodSet { return &s.methods }, methods),
		Doc: "Methods with which clients may change the files under `root` or `alias`.",
	}, {
		Name: "dav_access", In: conf.AnyLevel, Default: "user:rw",
		Set: conf.Permissions(func(s *S) *fs.FileMode { return &s.access }),
		Doc: "Permissions of new files and folders.",
	}, {
		Name: "create_full_put_path", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.createsPath }),
		Doc: "Lets a PUT create the folders that lead to its file.",
	}, {
		Name: "min_delete_depth", In: conf.AnyLevel, Default: "0",
		Set: conf.Number(func(s *S) *int { return &s.minDeleteDepth }),
		Doc: "Fewest segments in the path of a DELETE.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		if s := section.At(loc.Scope); s.methods != 0 && loc.Content == nil {
			loc.On(httpd.Content, s.serve)
		}
		return nil
	})
}

func (s *settings) serve(r *httpd.Request) httpd.Result {
	method := methods[r.Method] & s.methods
	switch {
	case method == 0:
		return httpd.Next
	case method == methodPut:
		return s.put(r)
	case r.Body.Declared > 0 || r.Body.Unsized:
		return refuse(r, statusUnsupportedMediaType, "%s with body is unsupported", r.Method)
	case method == methodDelete:
		return s.delete(r)
	case method == methodMkcol:
		return s.makeCollection(r)
	}
	return s.transfer(r)
}

// folderMode lets those who may read files enter folders.
func (s *settings) folderMode() fs.FileMode { return s.access | s.access&0o444>>2 }

func refuse(r *httpd.Request, status httpd.Result, format string, args ...any) httpd.Result {
	r.Logf(logging.Error, format, args...)
	return status
}

// answer sends the outcome of a change.
func answer(r *httpd.Request, status httpd.Result) httpd.Result {
	if status != statusCreated && status != httpd.StatusNoContent {
		return status
	}
	r.Out.Status = int(status)
	r.Out.Length = 0
	r.HeaderOnly = true
	return r.SendHeader()
}

// answerWithLocation is answer for a request whose own URI may have been created.
func answerWithLocation(r *httpd.Request, status httpd.Result) httpd.Result {
	if status == statusCreated {
		r.Out.Location = r.Escape(escape.Path, r.URI)
	}
	return answer(r, status)
}

// depth returns the Depth field.
func depth(r *httpd.Request) string {
	if value, sent := r.In.Named("Depth"); sent {
		return value
	}
	return infinity
}

const infinity = "infinity"
