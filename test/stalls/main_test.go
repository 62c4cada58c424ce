// Package stalls_test tests disks and logs that stop answering.
package stalls_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

type config = scenario.Config[map[string]string]

// A call is a kind of request to a file system.
type call string

const (
	everything call = "everything"
	lookups    call = "lookup"
	stats      call = "stat"
	opens      call = "open"
	reads      call = "read"
	writes     call = "write"
	closes     call = "close"
	renames    call = "rename"
)

// A slowDisk is a FUSE file system that shows the folder Behind at Dir, and can be made to hang.
// The test itself must use only Behind.
type slowDisk struct {
	fuse.RawFileSystem
	Dir, Behind string

	t       *testing.T
	mu      sync.Mutex
	stalled call
	resumed chan struct{}
	held    atomic.Int32
}

// mountSlowDisk lets the kernel cache names for good, and attributes for the given time.
// So the loops' own attempts get as far as they can.
func mountSlowDisk(t *testing.T, attributes time.Duration) *slowDisk {
	t.Helper()
	scenario.Differs(t, "a stalled disk stalls nginx's workers")
	d := &slowDisk{Dir: scenario.Dir(t), Behind: scenario.Dir(t), t: t}
	scenario.Must(t, os.Chmod(d.Behind, 0o777))
	root, err := fs.NewLoopbackRoot(d.Behind)
	scenario.Must(t, err)
	d.RawFileSystem = fs.NewNodeFS(root, &fs.Options{EntryTimeout: new(time.Hour), AttrTimeout: &attributes})
	server, err := fuse.NewServer(d, d.Dir, &fuse.MountOptions{
		AllowOther: true, DirectMountStrict: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH, DisableXAttrs: true,
	})
	if err != nil {
		scenario.Unavailable(t, "cannot mount a FUSE file system: %v", err)
	}
	go server.Serve()
	t.Cleanup(func() { _ = unix.Unmount(d.Dir, unix.MNT_DETACH|unix.MNT_FORCE) })
	return d
}

// stall holds calls of a kind until resume.
func (d *slowDisk) stall(kind call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stalled = kind
	d.resumed = make(chan struct{})
	d.t.Cleanup(d.resume) // before the program is stopped
}

func (d *slowDisk) resume() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stalled != "" {
		d.stalled = ""
		close(d.resumed)
	}
}

func (d *slowDisk) awaitCall() {
	d.t.Helper()
	scenario.Eventually(d.t, "a call to the stalled disk", func() bool { return d.held.Load() > 0 })
}

func (d *slowDisk) pass(kind call) {
	d.mu.Lock()
	stalled, resumed := d.stalled, d.resumed
	d.mu.Unlock()
	if stalled == kind || stalled == everything {
		d.held.Add(1)
		defer d.held.Add(-1)
		<-resumed
	}
}

func (d *slowDisk) Lookup(c <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	d.pass(lookups)
	return d.RawFileSystem.Lookup(c, in, name, out)
}

func (d *slowDisk) GetAttr(c <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	d.pass(stats)
	return d.RawFileSystem.GetAttr(c, in, out)
}

func (d *slowDisk) Open(c <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	d.pass(opens)
	return d.RawFileSystem.Open(c, in, out)
}

func (d *slowDisk) OpenDir(c <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	d.pass(opens)
	return d.RawFileSystem.OpenDir(c, in, out)
}

func (d *slowDisk) Create(c <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	d.pass(opens)
	return d.RawFileSystem.Create(c, in, name, out)
}

func (d *slowDisk) Read(c <-chan struct{}, in *fuse.ReadIn, p []byte) (fuse.ReadResult, fuse.Status) {
	d.pass(reads)
	return d.RawFileSystem.Read(c, in, p)
}

func (d *slowDisk) Write(c <-chan struct{}, in *fuse.WriteIn, p []byte) (uint32, fuse.Status) {
	d.pass(writes)
	return d.RawFileSystem.Write(c, in, p)
}

func (d *slowDisk) Writev(c <-chan struct{}, in *fuse.WriteIn, p [][]byte) (uint32, fuse.Status) {
	d.pass(writes)
	return d.RawFileSystem.Writev(c, in, p)
}

func (d *slowDisk) Flush(c <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	d.pass(closes)
	return d.RawFileSystem.Flush(c, in)
}

func (d *slowDisk) Rename(c <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	d.pass(renames)
	return d.RawFileSystem.Rename(c, in, from, to)
}

// threadLimit is the 32 of one disk, and room for the runtime's own.
const threadLimit = 80

func threads(t *testing.T, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	scenario.Must(t, err)
	n, _ := strconv.Atoi(string(regexp.MustCompile(`Threads:\s+(\d+)`).FindSubmatch(status)[1]))
	return n
}
