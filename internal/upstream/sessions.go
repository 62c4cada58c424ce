package upstream

import (
	"hash/maphash"
	"sync"
	"time"

	"warmline/internal/loop"
	"warmline/internal/lru"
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
	sessions lru.Map[sessionKey, session]
	capacity int
	_        [64]byte
}

type session struct {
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
	if entry := shard.sessions.Peek(key); entry != nil && now < entry.expires {
		return entry.route
	}
	return ""
}

// Create binds a session to a route, which it keeps.
func (s *Sessions) Create(id, route string, now loop.Instant, timeout time.Duration) {
	shard, key := s.lock(id)
	defer shard.Unlock()
	if shard.sessions.Peek(key) == nil {
		if shard.capacity == 0 {
			return
		}
		shard.makeRoom(now)
	}
	shard.sessions.Add(key, session{route, now + timeout})
}

// Prolong is Create for a session only if it is known.
func (s *Sessions) Prolong(id, route string, now loop.Instant, timeout time.Duration) {
	shard, key := s.lock(id)
	defer shard.Unlock()
	if entry := shard.sessions.Peek(key); entry != nil && now < entry.expires {
		shard.sessions.Add(key, session{route, now + timeout})
	}
}

// makeRoom frees at most two entries, so that the table shrinks without a pause.
func (shard *sessionShard) makeRoom(now loop.Instant) {
	for range 2 {
		if _, oldest := shard.sessions.Oldest(); oldest != nil && (oldest.expires <= now || shard.sessions.Len() >= shard.capacity) {
			shard.sessions.RemoveOldest()
		}
	}
}
