package diskcache

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/loop"
	"warmline/internal/lru"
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

	// hot has the entries of inMemory, for readers that take no lock. It changes only under mu.
	hot sync.Map

	mu        sync.Mutex
	records   lru.Map[ID, *record]
	inMemory  lru.Map[ID, *Entry]
	disk, ram int64
	// indexed tells that every file has a record.
	indexed bool
	notes   lru.Map[ID, note]
	locks   map[ID]*lock
	// failuresUntil is the last second for which any note has a failure.
	failuresUntil atomic.Int64

	// changing keeps a file and its record in step; reading lets one request read a file for all. Loops take neither.
	changing, reading stripes

	keys keyList
	// purging runs one purge at a time, so that a long one holds up no other use of the disk.
	purging loop.Threads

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
	verified stamp
}

// New returns a zone that does nothing until it is started. levels has the lengths of its subfolders' names.
// report is given the errors of background work.
func New(dir string, levels []int, report func(error)) *Zone {
	return &Zone{
		dir: dir, levels: levels, report: report, tempMark: fmt.Sprintf(".%08x.", rand.Uint32()),
		locks: map[ID]*lock{}, purging: loop.Threads{Limit: 1},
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

// Folder returns where the entries are.
func (z *Zone) Folder() string { return z.dir }

// Close ends the background work.
func (z *Zone) Close() { close(z.stop) }

// Path returns where an entry's file is.
func (z *Zone) Path(id ID) string {
	name, path := hex.EncodeToString(id[:]), z.dir
	end := len(name)
	for _, n := range z.levels {
		path += "/" + name[end-n:end]
		end -= n
	}
	return path + "/" + name
}

// The methods below need mu.

// record returns an ID's record, or nil.
func (z *Zone) record(id ID) *record {
	if rec := z.records.Peek(id); rec != nil {
		return *rec
	}
	return nil
}

// isCurrent tells whether a record, which may be nil, still stands for its ID's file.
func (z *Zone) isCurrent(rec *record) bool { return rec != nil && z.record(rec.id) == rec }

func (z *Zone) add(id ID, size int64) *record {
	const block = 4096
	z.drop(z.record(id))
	rec := &record{id: id, size: (size + block - 1) / block * block, used: loop.Clock()}
	z.records.Add(id, rec)
	z.disk += rec.size
	return rec
}

func (z *Zone) drop(rec *record) {
	if z.isCurrent(rec) {
		z.unload(rec.id)
		z.records.Remove(rec.id)
		z.disk -= rec.size
	}
}

func (z *Zone) touch(id ID, now loop.Instant) {
	if rec := z.records.Use(id); rec != nil {
		(*rec).used = now
		z.inMemory.Use(id)
	}
}

func (z *Zone) load(e *Entry) {
	z.unload(e.id)
	z.hot.Store(e.id, e)
	z.inMemory.Add(e.id, e)
	z.ram += e.memorySize()
	for z.ram > z.limits.Load().Memory {
		oldest, _ := z.inMemory.Oldest()
		z.unload(oldest)
	}
}

func (z *Zone) unload(id ID) {
	if e := z.inMemory.Peek(id); e != nil {
		z.ram -= (*e).memorySize()
		z.hot.Delete(id)
		z.inMemory.Remove(id)
	}
}
