package zone

import (
	"errors"
	"sync"
	"sync/atomic"
)

// countSize is how much of a zone one key of [Counts] takes.
const countSize = 64

// Errors of [Counts.Acquire].
var (
	ErrLimit = errors.New("the key is at its limit")
	ErrFull  = errors.New("the zone is full")
)

// Counts counts the holders of each key.
type Counts struct {
	room   atomic.Int64 // for further keys
	shards [maxShards]struct {
		sync.Mutex
		holders map[Key]int32
		_       cacheLine
	}
}

// NewCounts returns a table of at most size bytes. It takes memory as keys come.
func NewCounts(size int64) *Counts {
	c := new(Counts)
	c.room.Store(size / countSize)
	return c
}

// Acquire adds a holder, unless the key has limit of them already.
func (c *Counts) Acquire(k Key, limit int) error {
	s := &c.shards[k.shard(maxShards)]
	s.Lock()
	defer s.Unlock()
	n := s.holders[k]
	if int(n) >= limit {
		return ErrLimit
	}
	if n == 0 && c.room.Add(-1) < 0 {
		c.room.Add(1)
		return ErrFull
	}
	if s.holders == nil {
		s.holders = map[Key]int32{}
	}
	s.holders[k] = n + 1
	return nil
}

// Release undoes an Acquire that succeeded.
func (c *Counts) Release(k Key) {
	s := &c.shards[k.shard(maxShards)]
	s.Lock()
	defer s.Unlock()
	s.holders[k]--
	if s.holders[k] == 0 {
		delete(s.holders, k)
		c.room.Add(1)
	}
}
