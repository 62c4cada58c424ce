package ssl

import (
	"sync"
	"time"

	"warmline/internal/list"
)

// An lru is a cache for any goroutine, limited by the weight of its entries.
type lru[K comparable, V any] struct {
	mu       sync.Mutex
	capacity int
	weight   int
	entries  map[K]*lruEntry[K, V]
	byUse    list.List[lruEntry[K, V]]
}

type lruEntry[K comparable, V any] struct {
	link    list.Link[lruEntry[K, V]]
	key     K
	value   V
	weight  int
	expires time.Time
}

func newLRU[K comparable, V any](capacity int) *lru[K, V] {
	return &lru[K, V]{capacity: capacity, entries: map[K]*lruEntry[K, V]{}}
}

func (c *lru[K, V]) get(key K) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil || time.Now().After(e.expires) {
		c.drop(e)
		return value, false
	}
	c.byUse.Remove(&e.link)
	c.byUse.Push(&e.link)
	return e.value, true
}

func (c *lru[K, V]) put(key K, value V, weight int, expires time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.entries[key])
	e := &lruEntry[K, V]{key: key, value: value, weight: weight, expires: expires}
	e.link.Item, c.entries[key], c.weight = e, e, c.weight+weight
	c.byUse.Push(&e.link)
	now := time.Now()
	for e = c.byUse.Oldest(); e != nil && (c.weight > c.capacity || now.After(e.expires)); e = c.byUse.Oldest() {
		c.drop(e)
	}
}

func (c *lru[K, V]) remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.entries[key])
}

func (c *lru[K, V]) drop(e *lruEntry[K, V]) {
	if e != nil {
		delete(c.entries, e.key)
		c.byUse.Remove(&e.link)
		c.weight -= e.weight
	}
}

// Close does nothing. It lets a cache be kept across reloads.
func (c *lru[K, V]) Close() {}
