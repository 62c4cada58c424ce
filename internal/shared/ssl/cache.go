package ssl

import (
	"sync"
	"time"

	"warmline/internal/lru"
)

// A cache is for any goroutine. It is limited by the weight of its entries, which also expire.
type cache[K comparable, V any] struct {
	mu       sync.Mutex
	capacity int
	weight   int
	entries  lru.Map[K, cacheEntry[V]]
}

type cacheEntry[V any] struct {
	value   V
	weight  int
	expires time.Time
}

func newCache[K comparable, V any](capacity int) *cache[K, V] {
	return &cache[K, V]{capacity: capacity}
}

func (c *cache[K, V]) get(key K) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries.Use(key)
	if e == nil || time.Now().After(e.expires) {
		c.drop(key)
		return value, false
	}
	return e.value, true
}

func (c *cache[K, V]) put(key K, value V, weight int, expires time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(key)
	c.entries.Add(key, cacheEntry[V]{value, weight, expires})
	c.weight += weight
	now := time.Now()
	for {
		oldest, e := c.entries.Oldest()
		if e == nil || c.weight <= c.capacity && !now.After(e.expires) {
			return
		}
		c.drop(oldest)
	}
}

func (c *cache[K, V]) remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(key)
}

func (c *cache[K, V]) drop(key K) {
	if e := c.entries.Peek(key); e != nil {
		c.weight -= e.weight
		c.entries.Remove(key)
	}
}

// Close does nothing. It lets a cache be kept across reloads.
func (c *cache[K, V]) Close() {}
