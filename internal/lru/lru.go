// Package lru is a map that knows which of its keys was used longest ago.
//
// It has no lock and no limit of its own. Its owners differ in what they count (entries,
// bytes, age) and in what they do with an evicted value, so they call [Map.Oldest] and [Map.Remove].
package lru

import "warmline/internal/list"

// A Map keeps values in the order of their last use. The zero Map is empty.
//
// Only growth allocates: an Add that follows a Remove reuses its memory. So a
// pointer to a value is good only until its key is removed.
type Map[K comparable, V any] struct {
	byKey map[K]*entry[K, V]
	byUse list.List[entry[K, V]]
	spare *entry[K, V]
}

type entry[K comparable, V any] struct {
	link  list.Link[entry[K, V]]
	key   K
	value V
}

// Len returns the number of keys.
func (m *Map[K, V]) Len() int { return m.byUse.Len() }

// Peek returns a key's value, or nil. It does not count as a use.
func (m *Map[K, V]) Peek(key K) *V {
	if e := m.byKey[key]; e != nil {
		return &e.value
	}
	return nil
}

// Use returns a key's value, or nil, and makes the key the newest.
func (m *Map[K, V]) Use(key K) *V {
	e := m.byKey[key]
	if e == nil {
		return nil
	}
	m.byUse.Remove(&e.link)
	m.byUse.Push(&e.link)
	return &e.value
}

// Add sets a key's value, and makes the key the newest. The map keeps the key: clone one that views a buffer.
func (m *Map[K, V]) Add(key K, value V) *V {
	m.Remove(key)
	e := m.spare
	m.spare = nil
	if e == nil {
		e = new(entry[K, V])
	}
	if m.byKey == nil {
		m.byKey = map[K]*entry[K, V]{}
	}
	*e = entry[K, V]{link: list.Link[entry[K, V]]{Item: e}, key: key, value: value}
	m.byKey[key] = e
	m.byUse.Push(&e.link)
	return &e.value
}

// Remove forgets a key, if it is there.
func (m *Map[K, V]) Remove(key K) {
	if e := m.byKey[key]; e != nil {
		delete(m.byKey, key)
		m.byUse.Remove(&e.link)
		*e = entry[K, V]{}
		m.spare = e
	}
}

// Oldest returns the key used longest ago. The value is nil if the map is empty.
func (m *Map[K, V]) Oldest() (key K, value *V) {
	if e := m.byUse.Oldest(); e != nil {
		return e.key, &e.value
	}
	return key, nil
}

// RemoveOldest forgets the key used longest ago, if there is any.
func (m *Map[K, V]) RemoveOldest() {
	if e := m.byUse.Oldest(); e != nil {
		m.Remove(e.key)
	}
}

// All yields the keys and values, oldest first. The key yielded may be removed.
func (m *Map[K, V]) All(yield func(K, *V) bool) {
	for e := range m.byUse.All {
		if !yield(e.key, &e.value) {
			return
		}
	}
}
