package dav

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// A tree is the folder that a location may change. Its methods block.
type tree struct{ *os.Root }

// folders is what makePath needs of an [os.Root].
type folders interface {
	Stat(name string) (fs.FileInfo, error)
	Mkdir(name string, mode fs.FileMode) error
	Chmod(name string, mode fs.FileMode) error
}

// anywhere is the whole file system, for paths that the configuration gives.
type anywhere struct{}

func (anywhere) Stat(name string) (fs.FileInfo, error)     { return os.Stat(name) }
func (anywhere) Mkdir(name string, mode fs.FileMode) error { return os.Mkdir(name, mode) }
func (anywhere) Chmod(name string, mode fs.FileMode) error { return os.Chmod(name, mode) }

// makeFolder is Mkdir without the umask.
func makeFolder(in folders, name string, mode fs.FileMode) error {
	if err := in.Mkdir(name, mode); err != nil {
		return err
	}
	return in.Chmod(name, mode)
}

// makePath is MkdirAll without the umask.
func makePath(in folders, name string, mode fs.FileMode) error {
	if _, err := in.Stat(name); !errors.Is(err, fs.ErrNotExist) || name == filepath.Dir(name) {
		return err
	}
	if err := makePath(in, filepath.Dir(name), mode); err != nil {
		return err
	}
	if err := makeFolder(in, name, mode); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil // another request was faster
}

// draftBeside returns a name that nobody can guess, from which a rename can reach the given one.
func draftBeside(name string) string { return filepath.Join(filepath.Dir(name), ".dav-"+rand.Text()) }

// writeFile leaves the old file as it was unless the new one is whole, and on the disk.
func (t tree) writeFile(name string, content io.Reader, mode fs.FileMode, modified time.Time) error {
	draft := draftBeside(name)
	f, err := t.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	err = cmp.Or(err, f.Chmod(mode), t.Chtimes(draft, time.Time{}, modified), f.Sync(), f.Close())
	if err == nil {
		err = t.Rename(draft, name)
	}
	if err != nil {
		_ = t.Remove(draft) // the first error is the one to report
	}
	return err
}

var errIrregular = errors.New("it is not a regular file")

func (t tree) copyFile(from, to string) error {
	f, err := t.OpenFile(from, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a named pipe must not hold the thread
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errIrregular
	}
	return t.writeFile(to, f, info.Mode().Perm(), info.ModTime())
}

// list does not use Root.FS, which refuses names that are not UTF-8.
func (t tree) list(name string) ([]fs.DirEntry, error) {
	f, err := t.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return f.ReadDir(-1)
}

var errIntoItself = errors.New("a collection cannot be copied into itself")

// copyFolder copies files and folders, and leaves out links and devices. top is the outermost copy, or nil in that one.
func (t tree) copyFolder(from, to string, top fs.FileInfo) error {
	info, err := t.Lstat(from)
	if err != nil {
		return err
	}
	if top != nil && os.SameFile(info, top) {
		return errIntoItself // through a link, which the names did not show
	}
	if err := t.Mkdir(to, 0o700); err != nil {
		return err
	}
	if top == nil {
		top, err = t.Lstat(to)
	}
	entries, listErr := t.list(from)
	err = cmp.Or(err, listErr)
	for i := 0; i < len(entries) && err == nil; i++ {
		switch name := "/" + entries[i].Name(); {
		case entries[i].IsDir():
			err = t.copyFolder(from+name, to+name, top)
		case entries[i].Type().IsRegular():
			err = t.copyFile(from+name, to+name)
		}
	}
	if err != nil {
		return err
	}
	return cmp.Or(t.Chtimes(to, time.Time{}, info.ModTime()), t.Chmod(to, info.Mode().Perm()))
}

// replace renames a folder to a name that may be taken.
func (t tree) replace(from, to string) error {
	if err := t.RemoveAll(to); err != nil {
		return err
	}
	return t.Rename(from, to)
}

// copyCollection removes nothing before the copy is complete.
func (t tree) copyCollection(from, to string) error {
	draft := draftBeside(to)
	err := t.copyFolder(from, draft, nil)
	if err == nil {
		err = t.replace(draft, to)
	}
	if err != nil {
		_ = t.RemoveAll(draft) // the first error is the one to report
	}
	return err
}

// moveCollection takes the source out of the way first: through a link, the destination may hold it.
func (t tree) moveCollection(from, to string) error {
	draft := draftBeside(to)
	err := t.Rename(from, draft)
	if errors.Is(err, syscall.EXDEV) {
		return t.copyAndRemove(t.copyCollection, from, to)
	}
	if err != nil {
		return err
	}
	err = t.replace(draft, to)
	if err != nil {
		_ = t.Rename(draft, from) // the first error is the one to report
	}
	return err
}

func (t tree) moveFile(from, to string) error {
	err := t.Rename(from, to)
	if errors.Is(err, syscall.EXDEV) {
		return t.copyAndRemove(t.copyFile, from, to)
	}
	return err
}

// copyAndRemove moves to another file system.
func (t tree) copyAndRemove(duplicate func(from, to string) error, from, to string) error {
	if err := duplicate(from, to); err != nil {
		return err
	}
	return t.RemoveAll(from)
}
