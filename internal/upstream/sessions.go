package upstream

import (
	"hash/maphash"
	"sync"
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
)

const sessionShards = 16

// Sessions maps an application's session IDs to routes, for all loops. When it
// is full, those that were used longest ago are forgotten.
type Sessions struct {
	seeds  [2]maphash.Seed
	shards [sessionShards]sessionShard
}

// A sessionKey stands for an ID, whose length is the client's choice.
type sessionKey [2]uint64

type sessionShard struct {
	sync.Mutex
	byKey    map[sessionKey]*session
	byUse    list.List[session]
	capacity int
	_        [64]byte
}

type session struct {
	link    list.Link[session]
	key     sessionKey
	route   string
	expires loop.Instant
}

// NewSessions returns a table that holds nothing until [Sessions.Resize].
func NewSessions() *Sessions {
	return &Sessions{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

// Close does nothing: the table is only memory.
func (s *Sessions) Close() {}

// Resize sets about how many sessions are kept.
func (s *Sessions) Resize(capacity int) {
	for i := range s.shards {
		shard := &s.shards[i]
		shard.Lock()
		shard.capacity = capacity / sessionShards
		if shard.byKey == nil {
			shard.byKey = map[sessionKey]*session{}
		}
		shard.Unlock()
	}
}

func (s *Sessions) lock(id string) (*sessionShard, sessionKey) {
	key := sessionKey{maphash.String(s.seeds[0], id), maphash.String(s.seeds[1], id)}
	shard := &s.shards[key[0]%sessionShards]
	shard.Lock()
	return shard, key
}

// Route returns a session's route, or "".
func (s *Sessions) Route(id string, now loop.Instant) string {
	shard, key := s.lock(id)
	defer shard.Unlock()
	if entry := shard.byKey[key]; entry != nil && now < entry.expires {
		return entry.route
	}
	return ""
}

// Create binds a session to a route, which it keeps.
func (s *Sessions) Create(id, route string, now loop.Instant, timeout time.Duration) {
	shard, key := s.lock(id)
	defer shard.Unlock()
	entry := shard.byKey[key]
	if entry == nil && shard.capacity > 0 {
		entry = shard.makeRoom(now)
		entry.key, shard.byKey[key] = key, entry
	}
	if entry != nil {
		shard.use(entry, route, now+timeout)
	}
}

// Prolong is Create for a session only if it is known.
func (s *Sessions) Prolong(id, route string, now loop.Instant, timeout time.Duration) {
	shard, key := s.lock(id)
	defer shard.Unlock()
	if entry := shard.byKey[key]; entry != nil && now < entry.expires {
		shard.use(entry, route, now+timeout)
	}
}

func (shard *sessionShard) use(entry *session, route string, expires loop.Instant) {
	entry.route = route
	entry.expires = expires
	shard.byUse.Remove(&entry.link)
	shard.byUse.Push(&entry.link)
}

// makeRoom returns a free entry. It frees at most two, so that the table shrinks without a pause.
func (shard *sessionShard) makeRoom(now loop.Instant) (free *session) {
	for range 2 {
		if oldest := shard.byUse.Oldest(); oldest != nil && (oldest.expires <= now || len(shard.byKey) >= shard.capacity) {
			shard.byUse.Remove(&oldest.link)
			delete(shard.byKey, oldest.key)
			free = oldest
		}
	}
	if free == nil {
		free = new(session)
		free.link.Item = free
	}
	return free
}
