package httpd

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A TempDir is a folder for temporary files.
type TempDir string

// TempDirSetter reads a *_temp_path directive. Its levels are checked and not
// used: the files have no names, so the folder never fills up.
func TempDirSetter[S any](b *Builder, field func(*S) *TempDir) conf.Setter[S] {
	return conf.Func("path [level1 [level2 [level3]]]", 1, 4, func(s *S, c *conf.Call) error {
		for _, level := range c.Args[1:] {
			if n, ok := conf.ParseNumber(level); !ok || n == 0 {
				return c.Invalid(level)
			}
		}
		*field(s) = TempDir(b.Path(c.Args[0]))
		return nil
	})
}

// UseTempDir returns dir, or the default with the name, and has the supervisor create it.
func (b *Builder) UseTempDir(dir TempDir, defaultName string) TempDir {
	if dir == "" {
		dir = TempDir(b.StatePath(defaultName))
	}
	b.NeedDir(string(dir))
	return dir
}

// A TempFile is an open temporary file. The zero TempFile is closed.
type TempFile struct {
	loop.File
	Path string

	// cached is the file's part of cachedTempBytes.
	cached int64
}

// cachedTempBytes counts what open temporary files have left to the page cache to write.
var cachedTempBytes atomic.Int64

// mayCache bounds that under a memory limit. The limit covers the page cache too, and once that is full,
// even a loop waits for the disk: for memory, or for pages of the program that have been pushed out.
func mayCache(n int) bool {
	const share = 16
	return cachedTempBytes.Load()+int64(n) <= memoryLimit()/share
}

var memoryLimit = sync.OnceValue(func() int64 { return debug.SetMemoryLimit(-1) })

// Create makes a file that only the worker can read. Unless it is to be named,
// it is unlinked at once, so that nothing is left behind however the request ends.
func (d TempDir) Create(r *Request, named bool) (TempFile, error) {
	var f TempFile
	var err error = unix.EEXIST
	dropped := r.Task.OnDisk(string(d), func(disk *loop.Disk) {
		for err == unix.EEXIST {
			f.Path = fmt.Sprintf("%s/%010d", d, rand.Int64N(1e10))
			f.File, err = disk.Create(f.Path)
		}
		if err == nil && !named {
			_ = unix.Unlink(f.Path) // it was just made
		}
	})
	if dropped != nil {
		r.NotRun(dropped, "the disk of "+string(d))
		return TempFile{}, dropped
	}
	if err != nil {
		r.Logf(logging.Crit, `open() "%s" failed (%s)`, f.Path, conf.Cause(err))
		return TempFile{}, err
	}
	return f, nil
}

// IsOpen tells an open file from the zero TempFile.
func (f *TempFile) IsOpen() bool { return f.Path != "" }

// WriteAt writes off the loop, and logs a failure.
func (f *TempFile) WriteAt(r *Request, p []byte, offset int64) error {
	var err error
	if mayCache(len(p)) {
		f.cached += int64(len(p))
		cachedTempBytes.Add(int64(len(p)))
		err = f.File.WriteAt(r.Task, p, offset)
	} else {
		err = f.WriteThrough(r.Task, p, offset)
	}
	if loop.NotRun(err) {
		r.NotRun(err, "the disk of "+f.Path)
	} else if err != nil {
		r.Logf(logging.Crit, `pwrite() "%s" failed (%s)`, f.Path, conf.Cause(err))
	}
	return err
}

// Close closes the file, if it is open.
func (f *TempFile) Close() {
	if f.IsOpen() {
		f.File.Close()
		cachedTempBytes.Add(-f.cached)
		*f = TempFile{}
	}
}

// Remove deletes a named file, off the loop.
func (f *TempFile) Remove() {
	if path := f.Path; path != "" {
		f.Disk().Go(func() { _ = unix.Unlink(path) }) // whoever was given the name may have moved it
	}
}
