package static

import (
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
)

// A tried file is one that try_files has found and left open, which saves looking it up twice.
type tried struct {
	// path is empty if no file is open.
	path string
	file OpenFile
	// settings are those that it was opened under.
	settings *fileSettings
}

var triedFiles = httpd.NewSlot[tried]()

// Reset implements [session.State].
func (t *tried) Reset() {
	if t.path != "" {
		t.file.Close()
	}
	*t = tried{}
}

// statForServing is Stat for a file that will probably be opened next.
func (files *Files) statForServing(r *httpd.Request, path string) (loop.FileInfo, error) {
	s := files.settings.At(r.Loc.Scope)
	if s.cache != nil || r.Loc.Content != nil {
		return files.Stat(r, path)
	}
	f, err := files.Open(r, path)
	switch {
	case err == nil && f.IsRegular():
		*triedFiles.Get(r) = tried{path: path, file: f, settings: s}
	case err == nil:
		f.Close()
	case !IsMissing(err) && !loop.NotRun(err):
		return files.Stat(r, path) // it may exist without being readable
	}
	return f.FileInfo, err
}

// takeTried returns the file that statForServing left open, if it is the one asked for.
func takeTried(r *httpd.Request, path string, s *fileSettings) (OpenFile, bool) {
	t := triedFiles.Peek(r)
	if t == nil || t.path == "" {
		return OpenFile{}, false
	}
	if t.path != path || t.settings != s {
		t.Reset()
		return OpenFile{}, false
	}
	f := t.file
	*t = tried{}
	return f, true
}
