package diskcache

import (
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/loop"
)

// manage keeps the zone within its limits until it is closed.
func (z *Zone) manage() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-z.stop:
			return
		case <-tick.C:
		case <-z.kick:
		}
		limits := z.limits.Load()
		pacer := z.pacer(limits.Manager)
		wanted := z.shortfall(limits)
		for {
			rec := z.nextToEvict(wanted > 0)
			if rec == nil {
				break
			}
			wanted -= rec.size
			evicted := z.evict(rec)
			if evicted && !pacer.step() {
				return
			}
		}
	}
}

// shortfall returns how many bytes the file system lacks of MinFree.
func (z *Zone) shortfall(limits *Limits) int64 {
	var info unix.Statfs_t
	if limits.MinFree == 0 || unix.Statfs(z.dir, &info) != nil {
		return 0
	}
	return limits.MinFree - int64(info.Bavail)*info.Bsize
}

// nextToEvict returns the record used longest ago, if that has to go.
func (z *Zone) nextToEvict(needsSpace bool) *record {
	limits := z.limits.Load()
	z.mu.Lock()
	defer z.mu.Unlock()
	_, oldest := z.records.Oldest()
	if oldest == nil {
		return nil
	}
	overfull := z.records.Len() > limits.Entries || limits.Disk > 0 && z.disk > limits.Disk
	if needsSpace || overfull || loop.Clock()-(*oldest).used > limits.Inactive {
		return *oldest
	}
	return nil
}

// makeRoom follows each new entry, so that however fast those come, more go.
func (z *Zone) makeRoom() {
	const ownShare = 2
	for range ownShare {
		rec := z.nextToEvict(false)
		if rec == nil {
			return
		}
		z.evict(rec)
	}
	select {
	case z.kick <- struct{}{}:
	default:
	}
}

// Remove deletes an entry, unless its file has been replaced.
func (z *Zone) Remove(t *loop.Task, e *Entry) error {
	if e.record == nil {
		return nil
	}
	return t.OnDiskUnlessBehind(z.dir, func(*loop.Disk) { z.evict(e.record) })
}

// evict deletes a record's file, and tells whether the record still stood for it.
func (z *Zone) evict(rec *record) bool {
	z.changing.of(rec.id).Lock()
	defer z.changing.of(rec.id).Unlock()
	z.mu.Lock()
	current := z.isCurrent(rec)
	z.drop(rec)
	z.mu.Unlock()
	if current {
		z.unlink(z.Path(rec.id))
	}
	return current
}

func (z *Zone) unlink(path string) {
	if err := unix.Unlink(path); err != nil && err != unix.ENOENT {
		z.report(&fs.PathError{Op: "unlink", Path: path, Err: err})
	}
}

type pacer struct {
	Pace
	stop  <-chan struct{}
	done  int
	began time.Time
}

func (z *Zone) pacer(pace Pace) *pacer { return &pacer{Pace: pace, stop: z.stop, began: time.Now()} }

// step counts a file and rests if it is time to. It returns false once the zone is closed.
func (p *pacer) step() bool {
	p.done++
	if p.done < p.Files && time.Since(p.began) < p.Threshold {
		return true
	}
	select {
	case <-p.stop:
		return false
	case <-time.After(p.Sleep):
		p.done = 0
		p.began = time.Now()
		return true
	}
}
