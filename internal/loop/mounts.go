package loop

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// diskKinds has the types of file system that are not remote.
var diskKinds = map[string]diskKind{
	"ext2": localDisk, "ext3": localDisk, "ext4": localDisk, "xfs": localDisk, "btrfs": localDisk, "f2fs": localDisk,
	"zfs": localDisk, "bcachefs": localDisk, "overlay": localDisk, "squashfs": localDisk, "erofs": localDisk,
	"tmpfs": memoryDisk, "ramfs": memoryDisk, "devtmpfs": memoryDisk, "rootfs": memoryDisk,
}

// unlistedDisk stands for all that the table lacks, as when /proc is not mounted.
var unlistedDisk = newDisk(remoteDisk)

// A mountTable is the kernel's list of mounts at one time. It tells a file's
// disk without asking that disk, as statfs would. It does not change.
type mountTable struct {
	byID    map[uint64]*Disk
	byPoint map[string]*Disk
	// byDevice goes by device number and type, which the mounts of one file system share.
	byDevice map[string]*Disk
}

// parseMounts reads the format of /proc/self/mountinfo. Disks that were in previous keep their threads.
func parseMounts(text string, previous *mountTable) *mountTable {
	table := &mountTable{map[uint64]*Disk{}, map[string]*Disk{}, map[string]*Disk{}}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(text) {
		mount, source, _ := strings.Cut(line, " - ")
		fields := strings.Split(mount, " ")
		id, err := strconv.ParseUint(fields[0], 10, 64)
		if err != nil || len(fields) < 5 {
			continue
		}
		fileSystem, _, _ := strings.Cut(source, " ")
		device := fields[2] + " " + fileSystem
		disk := table.byDevice[device]
		if disk == nil {
			disk = previous.byDevice[device]
		}
		if disk == nil {
			disk = newDisk(diskKinds[fileSystem])
		}
		table.byID[id] = disk
		table.byPoint[unescape.Replace(fields[4])] = disk
		table.byDevice[device] = disk
	}
	return table
}

// holding returns the innermost mount on a clean path, going by its text alone.
func (m *mountTable) holding(path string) (point string, disk *Disk) {
	for m.byPoint[path] == nil {
		parent := filepath.Dir(path)
		if parent == path {
			return path, unlistedDisk
		}
		path = parent
	}
	return path, m.byPoint[path]
}

// A mountWatch keeps the table up to date.
type mountWatch struct {
	table atomic.Pointer[mountTable]
	// source is the open list, which the kernel marks with POLLPRI after each change.
	source atomic.Pointer[os.File]
	// current is false from when a change is noticed until the list has been read again.
	current atomic.Bool
	reading sync.Mutex
}

var (
	mounts   mountWatch
	noMounts mountTable
)

// known returns the table that was read last. It does not block.
func (w *mountWatch) known() *mountTable {
	if table := w.table.Load(); table != nil {
		return table
	}
	return &noMounts
}

// noticeChanges does not block.
func (w *mountWatch) noticeChanges() {
	if source := w.source.Load(); source != nil && hasUrgentEvent(int(source.Fd())) {
		w.current.Store(false)
	}
}

// refreshed returns the table as it is now. It is not for loops.
func (w *mountWatch) refreshed() *mountTable {
	w.reading.Lock()
	defer w.reading.Unlock()
	w.noticeChanges()
	if w.current.Load() {
		return w.known()
	}
	if w.source.Load() == nil {
		source, err := OpenBlocking("/proc/self/mountinfo", unix.O_RDONLY, 0)
		if err != nil {
			return w.known()
		}
		w.source.Store(source)
	}
	w.current.Store(true) // first, so that a change during the read is not forgotten
	text, err := io.ReadAll(io.NewSectionReader(w.source.Load(), 0, 1<<30))
	if err != nil {
		w.current.Store(false)
		return w.known()
	}
	w.table.Store(parseMounts(string(text), w.known()))
	return w.known()
}
