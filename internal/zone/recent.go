package zone

import (
	"math"
	"sync"
)

// recentSize is how much of a zone one key of [Recent] takes, with a state of up to 16 bytes.
const recentSize = 128

// Recent keeps a state for each key, and forgets the least recently used when it is full.
// It does not use package lru, as a zone promises a size in bytes, which needs a table without pointers or slack.
type Recent[S any] struct{ shards []Shard[S] }

// NewRecent returns a table of at most size bytes. It takes memory as keys come.
func NewRecent[S any](size int64) *Recent[S] {
	// Each shard forgets by itself, so it must be large enough to get its fair share of the keys.
	const smallestShard = 2048
	keys := int(min(max(size/recentSize, 1), math.MaxInt32))
	t := &Recent[S]{make([]Shard[S], min(max(keys/smallestShard, 1), maxShards))}
	for i := range t.shards {
		t.shards[i].capacity = keys / len(t.shards)
	}
	return t
}

// Shard returns the part of the table that a key belongs to.
func (t *Recent[S]) Shard(k *Key) *Shard[S] { return &t.shards[k.shard(len(t.shards))] }

// A Shard is part of a [Recent]. Its methods, and the states that they return, need its lock.
type Shard[S any] struct {
	sync.Mutex
	capacity int
	// chains has the first entry for each hash. A Go map would outgrow the zone as keys come and go.
	chains []int32
	// entries form a ring by age through the first, which holds no key and so also ends each chain.
	entries []entry[S]
	_       cacheLine
}

type entry[S any] struct {
	key                   Key
	older, newer, chained int32
	state                 S
}

// place returns the link that leads to a key's entry, or else the end of its chain.
func (s *Shard[S]) place(k *Key) *int32 {
	if s.chains == nil {
		s.chains = make([]int32, s.capacity)
		s.entries = make([]entry[S], 1)
	}
	link := &s.chains[k.hash()>>32%uint64(len(s.chains))] // the low bits chose the shard
	for *link != 0 && s.entries[*link].key != *k {
		link = &s.entries[*link].chained
	}
	return link
}

// Find returns a key's state, or nil. It counts as a use.
func (s *Shard[S]) Find(k Key) *S {
	i := *s.place(&k)
	if i == 0 {
		return nil
	}
	s.unlink(i)
	s.linkNewest(i)
	return &s.entries[i].state
}

// Add takes a key that Find did not find.
func (s *Shard[S]) Add(k Key, state S) {
	i := int32(len(s.entries))
	if len(s.entries) <= s.capacity {
		s.entries = append(s.entries, entry[S]{})
	} else {
		i = s.entries[0].newer
		s.unlink(i)
		*s.place(&s.entries[i].key) = s.entries[i].chained
	}
	s.entries[i], *s.place(&k) = entry[S]{key: k, state: state}, i
	s.linkNewest(i)
}

func (s *Shard[S]) unlink(i int32) {
	e := &s.entries[i]
	s.entries[e.older].newer, s.entries[e.newer].older = e.newer, e.older
}

func (s *Shard[S]) linkNewest(i int32) {
	newest := s.entries[0].older
	s.entries[i].older = newest
	s.entries[i].newer = 0
	s.entries[newest].newer = i
	s.entries[0].older = i
}
