// Package list is a doubly linked list whose links live in the items, so that
// moving an item never allocates.
package list

// A Link is an item's place in one list. Set Item once, before the first use.
type Link[T any] struct {
	Item       *T
	prev, next *Link[T]
	linked     bool
}

// Linked tells whether the item is in its list.
func (k *Link[T]) Linked() bool { return k.linked }

// Newer returns the item added after this one, or nil.
func (k *Link[T]) Newer() *T { return k.next.item() }

func (k *Link[T]) item() *T {
	if k == nil {
		return nil
	}
	return k.Item
}

// A List keeps items in the order they were added. The zero List is empty.
type List[T any] struct {
	oldest, newest *Link[T]
	length         int
}

// Len returns the number of items.
func (l *List[T]) Len() int { return l.length }

// Oldest returns the item added first, or nil.
func (l *List[T]) Oldest() *T { return l.oldest.item() }

// Newest returns the item added last, or nil.
func (l *List[T]) Newest() *T { return l.newest.item() }

// Push adds an item, which must not be in the list, as the newest.
func (l *List[T]) Push(k *Link[T]) {
	k.prev = l.newest
	k.next = nil
	k.linked = true
	if l.newest != nil {
		l.newest.next = k
	} else {
		l.oldest = k
	}
	l.newest = k
	l.length++
}

// Remove takes an item out, if it is in.
func (l *List[T]) Remove(k *Link[T]) {
	if !k.linked {
		return
	}
	if k.prev != nil {
		k.prev.next = k.next
	} else {
		l.oldest = k.next
	}
	if k.next != nil {
		k.next.prev = k.prev
	} else {
		l.newest = k.prev
	}
	k.prev = nil
	k.next = nil
	k.linked = false
	l.length--
}

// All yields the items, oldest first. The item yielded may be removed.
func (l *List[T]) All(yield func(*T) bool) {
	for k := l.oldest; k != nil; {
		next := k.next
		if !yield(k.Item) {
			return
		}
		k = next
	}
}
