package cache

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

func (f *family) storeDirectives() []directive {
	return []directive{{
		Name: "store", Default: "off",
		Set: conf.Func("on | off | path", 1, 1, f.chooseStore),
		Doc: "Saves each 200 response as a plain file: at the path, or with `on` where `root` or `alias` would look for it.",
	}, {
		Name: "store_access", Default: "user:rw",
		Set: conf.Permissions(func(s *settings) *fs.FileMode { return &s.storeAccess }),
		Doc: "Permissions of those files, and of the folders made for them.",
	}}
}

func (f *family) chooseStore(s *settings, c *conf.Call) (err error) {
	s.stores = false
	s.storePath = nil
	if c.Args[0] == "off" {
		return nil
	}
	if s.zone != nil && s.chosenIn == c.Scope {
		return f.incompatible(c, "cache")
	}
	if c.Args[0] == "" {
		return c.Errorf("empty path")
	}
	s.stores = true
	s.zone = nil
	s.chosenIn = c.Scope
	if c.Args[0] != "on" {
		s.storePath, err = f.b.Template(c, c.Args[0])
	}
	return err
}

// A storer is *_store in one location.
type storer struct {
	*settings
	tempDir httpd.TempDir
}

// A download is a response on its way to a file.
type download struct {
	r        *httpd.Request
	temp     httpd.TempFile
	size     int64
	path     string
	access   fs.FileMode
	modified time.Time
}

// Intercept implements [relay.Interceptor].
func (m *storer) Intercept(x *relay.Exchange) httpd.Result {
	r := x.R
	d := &download{r: r, access: m.storeAccess}
	defer d.close()
	x.Tee = d // from here on the client may leave
	res := x.Fetch()
	x.Tee = nil
	if res != httpd.Next {
		return res
	}
	if x.Response.Status != httpd.StatusOK || x.Response.Framing == relay.Bodiless || r.Method == "HEAD" || !x.Buffers() {
		return x.Deliver()
	}
	if res, diverted := x.Divert(); diverted {
		return res
	}
	if seconds, ok := header.ParseDate(x.Response.Header.Get(header.LastModified)); ok {
		d.modified = time.Unix(seconds, 0)
	}
	d.path = m.destination(r)
	if d.path != "" {
		d.temp, _ = m.tempDir.Create(r, true)
		if d.temp.IsOpen() { // it has logged any failure
			x.Tee = d
		}
	}
	x.CopyHeader()
	return sendWithCopy(x)
}

// destination returns "", having logged why, if there is no safe one.
func (m *storer) destination(r *httpd.Request) string {
	var path string
	written := r.Core().Root.Dir
	if m.storePath != nil {
		path = r.Expand(m.storePath)
		written = m.storePath
	} else {
		path, _ = r.MapPath()
	}
	if r.Failed() || !r.Confined(path, written) {
		return ""
	}
	return path
}

// Write implements [httpd.BodyWriter].
func (d *download) Write(p []byte, mode httpd.Mode) (err error) {
	if len(p) > 0 {
		err = d.temp.WriteAt(d.r, p, d.size)
	}
	d.size += int64(len(p))
	if err == nil && mode == httpd.Last {
		dropped := d.r.Task.OnDisk(d.path, func(*loop.Disk) { err = d.publish() })
		err = cmp.Or(dropped, err)
		report(d.r, err)
	}
	return err
}

func (d *download) publish() error {
	if err := makeFolder(filepath.Dir(d.path), d.access|d.access&0o444>>2); err != nil {
		return err
	}
	err := d.rename(d.temp.Path)
	if errors.Is(err, unix.EXDEV) {
		return d.copyOver()
	}
	return err
}

// rename syncs first: such a file has no checksum, and is served for ever.
func (d *download) rename(from string) error {
	f, err := loop.OpenBlocking(from, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	err = cmp.Or(f.Sync(), f.Chmod(d.access), f.Close(), os.Chtimes(from, time.Time{}, d.modified))
	if err != nil {
		return err
	}
	return os.Rename(from, d.path)
}

// copyOver reaches another file system.
func (d *download) copyOver() error {
	from, err := loop.OpenBlocking(d.temp.Path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := loop.OpenBlocking(filepath.Dir(d.path)+"/.store-"+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(to.Name())
	_, err = io.Copy(to, from)
	err = cmp.Or(err, to.Close())
	if err != nil {
		return err
	}
	return d.rename(to.Name())
}

// makeFolder is os.MkdirAll without the umask.
func makeFolder(dir string, mode fs.FileMode) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := makeFolder(filepath.Dir(dir), mode); err != nil {
		return err
	}
	if err := os.Mkdir(dir, mode); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Chmod(dir, mode)
}

func (d *download) close() {
	d.temp.Remove()
	d.temp.Close()
}
