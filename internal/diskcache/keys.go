package diskcache

import (
	"encoding/hex"
	"slices"
	"strings"
	"sync"

	"warmline/internal/loop"
)

const (
	// listedKeyLength is how much of each key is kept in memory.
	listedKeyLength = 256
	// rememberedPurges is how many purges a response may outlast on its way from the backend, and still be stored.
	rememberedPurges = 1024
)

// A keyList finds the files that a purge may mean. A file's name is only a hash, so
// the list is made by reading them all, and no sooner than the first purge needs it.
// It may name files that are gone.
type keyList struct {
	mu sync.Mutex
	// starts has the start of each file's key. It is nil while there is no list.
	starts map[ID]string
	// variants has the files that are not named after their key, by the ID of that key.
	variants   map[ID][]ID
	overflowed bool

	// recentMu is apart from mu, as loops take it.
	recentMu sync.Mutex
	recent   []pastPurge
	// forgotten is when the last purge that has left recent began.
	forgotten loop.Instant
}

type pastPurge struct {
	Selection
	began loop.Instant
}

func parseID(name string) (id ID, ok bool) {
	if len(name) != hex.EncodedLen(len(id)) {
		return id, false
	}
	_, err := hex.Decode(id[:], []byte(name))
	return id, err == nil
}

func startOf(key string) string { return key[:min(len(key), listedKeyLength)] }

// open begins a list unless there is one, and tells whether it has.
func (k *keyList) open() (empty bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.starts != nil {
		return false
	}
	k.starts = map[ID]string{}
	k.variants = map[ID][]ID{}
	return true
}

func (k *keyList) add(id ID, key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, listed := k.starts[id]; listed || k.starts == nil {
		return
	}
	k.starts[id] = strings.Clone(startOf(key))
	if own := IDOf(key); own != id {
		k.variants[own] = append(k.variants[own], id)
	}
}

// overflows tells, once, that the list has grown too long, mostly with files that are gone.
func (k *keyList) overflows(most int) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.overflowed || len(k.starts) <= most {
		return false
	}
	k.overflowed = true
	return true
}

// drop forgets the list. The next purge makes another.
func (k *keyList) drop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.starts = nil
	k.variants = nil
	k.overflowed = false
}

func (k *keyList) candidates(s Selection) (ids []ID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !s.Prefix {
		return slices.Clone(k.variants[IDOf(s.Key)])
	}
	for id, start := range k.starts {
		if strings.HasPrefix(start, startOf(s.Key)) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (k *keyList) notePurge(s Selection, now loop.Instant) {
	k.recentMu.Lock()
	defer k.recentMu.Unlock()
	if len(k.recent) == rememberedPurges {
		k.forgotten = k.recent[0].began
		k.recent = k.recent[1:]
	}
	k.recent = append(k.recent, pastPurge{s, now})
}

// purgedSince tells whether a key may have been purged since an instant.
func (k *keyList) purgedSince(key string, since loop.Instant) bool {
	k.recentMu.Lock()
	defer k.recentMu.Unlock()
	for _, p := range slices.Backward(k.recent) {
		if p.began < since {
			return false
		}
		if p.covers(key) {
			return true
		}
	}
	return k.forgotten > since
}
