package sticky

import (
	"hash/maphash"
	"sync"
	"time"

	"warmline/internal/loop"
	"warmline/internal/lru"
)

const tableShards = 16

// A table maps an application's session IDs to routes, for all loops. When it
// is full, those that were used longest ago are forgotten.
type table struct {
	seeds  [2]maphash.Seed
	shards [tableShards]tableShard
}

// A sessionKey stands for an ID, whose length is the client's choice.
type sessionKey [2]uint64

type tableShard struct {
	sync.Mutex
	sessions lru.Map[sessionKey, binding]
	capacity int
	_        [64]byte
}

type binding struct {
	route   string
	expires loop.Instant
}

// newTable returns a table that holds nothing until [table.Resize].
func newTable() *table {
	return &table{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

// Close does nothing: the table is only memory.
func (t *table) Close() {}

// Resize sets about how many sessions are kept.
func (t *table) Resize(capacity int) {
	for i := range t.shards {
		shard := &t.shards[i]
		shard.Lock()
		shard.capacity = capacity / tableShards
		shard.Unlock()
	}
}

func (t *table) lock(id string) (*tableShard, sessionKey) {
	key := sessionKey{maphash.String(t.seeds[0], id), maphash.String(t.seeds[1], id)}
	shard := &t.shards[key[0]%tableShards]
	shard.Lock()
	return shard, key
}

// Route returns a session's route, or "".
func (t *table) Route(id string, now loop.Instant) string {
	shard, key := t.lock(id)
	defer shard.Unlock()
	if entry := shard.sessions.Peek(key); entry != nil && now < entry.expires {
		return entry.route
	}
	return ""
}

// Create binds a session to a route, which it keeps.
func (t *table) Create(id, route string, now loop.Instant, timeout time.Duration) {
	shard, key := t.lock(id)
	defer shard.Unlock()
	if shard.sessions.Peek(key) == nil {
		if shard.capacity == 0 {
			return
		}
		shard.makeRoom(now)
	}
	shard.sessions.Add(key, binding{route, now + timeout})
}

// Prolong is Create for a session only if it is known.
func (t *table) Prolong(id, route string, now loop.Instant, timeout time.Duration) {
	shard, key := t.lock(id)
	defer shard.Unlock()
	if entry := shard.sessions.Peek(key); entry != nil && now < entry.expires {
		shard.sessions.Add(key, binding{route, now + timeout})
	}
}

// makeRoom frees at most two entries, so that the table shrinks without a pause.
func (shard *tableShard) makeRoom(now loop.Instant) {
	for range 2 {
		if _, oldest := shard.sessions.Oldest(); oldest != nil && (oldest.expires <= now || shard.sessions.Len() >= shard.capacity) {
			shard.sessions.RemoveOldest()
		}
	}
}
