package loop

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const exampleMounts = `32 2 254:0 / / rw,relatime - ext4 /dev/vda rw
40 32 0:50 / /mnt/shared\040files rw shared:7 - nfs4 server:/export rw
41 40 0:51 / /mnt/shared\040files/tmp rw - tmpfs tmpfs rw
42 32 254:0 /var/www /srv rw - ext4 /dev/vda rw
`

func TestPathsBelongToTheirInnermostMount(t *testing.T) {
	table := parseMounts(exampleMounts, &noMounts)
	for path, id := range map[string]uint64{
		"/": 32, "/mnt/shared": 32, "/mnt/shared files": 40, "/mnt/shared files/tmpx": 40, "/mnt/shared files/tmp/a": 41, "/srv/a": 32,
	} {
		if _, disk := table.holding(path); disk != table.byID[id] {
			t.Errorf("%s is not on the disk of mount %d", path, id)
		}
	}
	if table.byID[32].kind != localDisk || table.byID[40].kind != remoteDisk || table.byID[41].kind != memoryDisk {
		t.Error("a disk has the wrong kind")
	}
	if parseMounts(exampleMounts, table).byID[40] != table.byID[40] {
		t.Error("a disk gets new threads when the table is read again")
	}
}

func FuzzMounts(f *testing.F) {
	f.Add(exampleMounts, "/mnt/a")
	f.Fuzz(func(t *testing.T, text, path string) {
		if _, disk := parseMounts(text, &noMounts).holding(filepath.Clean(path)); disk == nil {
			t.Error("a path has no disk")
		}
	})
}

// onTask runs f on a task of a new loop, and waits for it.
func onTask(t *testing.T, f func(*Task)) {
	l, done := startLoop(t), make(chan struct{})
	l.Post(func() {
		l.Go(JobFunc(func(task *Task) {
			defer close(done)
			f(task)
		}))
	})
	<-done
}

func TestALinkLeadsToTheDiskOfItsTarget(t *testing.T) {
	dir := t.TempDir()
	for link, target := range map[string]string{"absolute": "/proc", "relative": "absolute/sys", "circle": "circle"} {
		if err := os.Symlink(target, dir+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	onTask(t, func(task *Task) {
		diskOf := func(path string) (found *Disk) {
			_ = task.OnDisk(path, func(disk *Disk) { found = disk })
			return found
		}
		if diskOf(dir+"/relative/none") != diskOf("/proc") || diskOf(dir+"/circle/a") != diskOf(dir) || diskOf(dir) == diskOf("/proc") {
			t.Error("a path was charged to the wrong disk")
		}
	})
}

func TestOnlyPagesThatWereTouchedCountAsResident(t *testing.T) {
	path, content := t.TempDir()+"/file", bytes.Repeat([]byte("x"), residentWindow+1000)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	onTask(t, func(task *Task) {
		f, _, err := task.Open(path)
		if err != nil {
			t.Error(err)
			return
		}
		defer f.Close()
		f.disk = newDisk(localDisk) // whatever holds the temporary folder
		l := task.Loop
		if n := f.Resident(l, 0, 100); n != 0 {
			t.Errorf("%d bytes are resident before any was touched", n)
		}
		loaded, err := f.Load(task, 100, len(content))
		if loaded == 0 || err != nil || f.Resident(l, 100, len(content)) != loaded || f.Resident(l, 0, 10)+f.Resident(l, residentWindow, 10) != 0 {
			t.Errorf("loaded %d bytes, %v", loaded, err)
		}
		if _, err := f.Load(task, int64(len(content)), 10); err == nil {
			t.Error("bytes past the end were loaded")
		}
		l.now += trustedFor
		if n := f.Resident(l, 100, 100); n != 0 {
			t.Errorf("%d bytes are still trusted later", n)
		}
	})
}

func TestAFileWrittenThroughLeavesThePageCache(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789"), 1<<16)
	dir := t.TempDir()
	onTask(t, func(task *Task) {
		var f File
		var err error
		_ = task.OnDisk(dir, func(d *Disk) { f, err = d.Create(dir + "/file") })
		if err != nil {
			t.Error(err)
			return
		}
		defer f.Close()
		const half = 50_001
		err = errors.Join(f.WriteAt(task, content[:half], 0), f.WriteThrough(task, content[half:], half))
		got := make([]byte, len(content))
		if n, failure := f.ReadAt(task, got, 0); err != nil || failure != nil || !bytes.Equal(got, content) {
			t.Errorf("read %d bytes: %v, %v", n, err, failure)
		}
		if f.disk.kind == memoryDisk {
			return
		}
		if _, err := f.TryReadAt(task.Loop, got, 0); err != ErrAgain || f.Sendable() || f.Resident(task.Loop, 0, 100) != 0 {
			t.Error("the loop would read it")
		}
		var cached unix.Cachestat_t
		if unix.Cachestat(uint(f.fd), &unix.CachestatRange{}, &cached, 0) == nil && cached.Cache > 0 { // since Linux 6.5
			t.Errorf("%d pages are cached", cached.Cache)
		}
	})
}

// The runtime's poller must not learn of a file: see OpenBlocking. Only a file that it knows takes a deadline.
func TestOpenBlockingKeepsFilesFromThePoller(t *testing.T) {
	path := t.TempDir() + "/pipe"
	if err := unix.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := OpenBlocking(path, os.O_RDONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	if err := f.SetDeadline(time.Now()); err == nil || !strings.Contains(err.Error(), "does not support deadline") {
		t.Errorf("SetDeadline: %v", err)
	}
}
