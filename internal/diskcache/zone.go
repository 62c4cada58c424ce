package diskcache

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
)

// Limits are what a reload may change about a zone.
type Limits struct {
	// Entries is the most files, and Inactive how long one stays without being asked for.
	Entries  int
	Inactive time.Duration
	// Disk is the most bytes of files, or 0; MinFree, what to leave of the file system.
	Disk, MinFree int64
	// Memory is the most bytes of entries that are held in memory.
	Memory          int64
	Manager, Loader Pace
}

// A Pace has background work rest for Sleep after so many Files, or after Threshold.
type Pace struct {
	Files            int
	Sleep, Threshold time.Duration
}

// A Zone is one folder of entries.
type Zone struct {
	dir    string
	levels []int
	report func(error)
	// tempMark is in the names of this zone's unfinished files, and not in those that a crash left.
	tempMark string
	limits   atomic.Pointer[Limits]

	// hot maps an ID to the *Entry of its record. It changes only under mu.
	hot sync.Map

	mu        sync.Mutex
	records   map[ID]*record
	byUse     list.List[record]
	inMemory  list.List[record]
	disk, ram int64
	// indexed tells that every file has a record.
	indexed bool
	notes   map[ID]*note
	noted   list.List[note]
	locks   map[ID]*lock
	// failuresUntil is the last second for which any note has a failure.
	failuresUntil atomic.Int64

	// changing keeps a file and its record in step; verifying lets one reader check a file for all. Loops take neither.
	changing, verifying stripes

	start      sync.Once
	kick, stop chan struct{}
}

type stripes [64]sync.Mutex

func (s *stripes) of(id ID) *sync.Mutex { return &s[int(id[0])%len(s)] }

// A record stands for one file. A file that replaces it gets another.
type record struct {
	id   ID
	size int64
	used loop.Instant
	// verified is the state in which the file is known to be whole.
	verified   stamp
	entry      *Entry
	use, cache list.Link[record]
}

// New returns a zone that does nothing until it is started. levels has the lengths of its subfolders' names.
// report is given the errors of background work.
func New(dir string, levels []int, report func(error)) *Zone {
	return &Zone{
		dir: dir, levels: levels, report: report, tempMark: fmt.Sprintf(".%08x.", rand.Uint32()),
		records: map[ID]*record{}, notes: map[ID]*note{}, locks: map[ID]*lock{},
		kick: make(chan struct{}, 1), stop: make(chan struct{}),
	}
}

// Start puts limits in force. The first call also starts indexing the folder, and keeping it within them.
func (z *Zone) Start(limits Limits) {
	z.limits.Store(&limits)
	z.start.Do(func() {
		go z.index()
		go z.manage()
	})
}

// Close ends the background work.
func (z *Zone) Close() { close(z.stop) }

// Path returns where an entry's file is.
func (z *Zone) Path(id ID) string {
	name, path := hex.EncodeToString(id[:]), z.dir
	end := len(name)
	for _, n := range z.levels {
		path, end = path+"/"+name[end-n:end], end-n
	}
	return path + "/" + name
}

// The methods below need mu.

func (z *Zone) add(id ID, size int64) *record {
	const block = 4096
	z.drop(z.records[id])
	rec := &record{id: id, size: (size + block - 1) / block * block, used: loop.Clock()}
	rec.use.Item, rec.cache.Item, z.records[id] = rec, rec, rec
	z.byUse.Push(&rec.use)
	z.disk += rec.size
	return rec
}

func (z *Zone) drop(rec *record) {
	if rec != nil && rec.use.Linked() {
		z.unload(rec)
		z.byUse.Remove(&rec.use)
		delete(z.records, rec.id)
		z.disk -= rec.size
	}
}

func (z *Zone) touch(rec *record, now loop.Instant) {
	rec.used = now
	z.byUse.Remove(&rec.use)
	z.byUse.Push(&rec.use)
	if rec.entry != nil {
		z.inMemory.Remove(&rec.cache)
		z.inMemory.Push(&rec.cache)
	}
}

func (z *Zone) load(rec *record, e *Entry) {
	z.unload(rec)
	rec.entry = e
	z.hot.Store(rec.id, e)
	z.inMemory.Push(&rec.cache)
	for z.ram += e.footprint(); z.ram > z.limits.Load().Memory; {
		z.unload(z.inMemory.Oldest())
	}
}

func (z *Zone) unload(rec *record) {
	if rec.entry != nil {
		z.hot.Delete(rec.id)
		z.inMemory.Remove(&rec.cache)
		z.ram -= rec.entry.footprint()
		rec.entry = nil
	}
}
