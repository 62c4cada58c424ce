// Package hostname matches host names against exact names and wildcards, as server_name does.
package hostname

import (
	"errors"
	"strings"
)

// Errors of [Table.Add].
var (
	ErrConflict = errors.New("conflicting name")
	ErrWildcard = errors.New("invalid wildcard")
)

// A Table maps names to values. The zero Table is empty.
type Table[T any] struct {
	exact    map[string]T
	suffixes map[string]T // ".example.com" for "*.example.com"
	prefixes map[string]T // "www." for "www.*"
}

// Add takes "example.com", "*.example.com", "www.*", or ".example.com" for the
// first two at once. Names must be in lower case.
func (t *Table[T]) Add(name string, value T) error {
	switch stars := strings.Count(name, "*"); {
	case stars > 1 || strings.Contains(name, ".."):
		return ErrWildcard
	case len(name) > 2 && strings.HasPrefix(name, "*."):
		return put(&t.suffixes, name[1:], value)
	case len(name) > 2 && strings.HasSuffix(name, ".*"):
		return put(&t.prefixes, name[:len(name)-1], value)
	case stars == 1:
		return ErrWildcard
	case len(name) > 1 && name[0] == '.':
		return errors.Join(put(&t.exact, name[1:], value), put(&t.suffixes, name, value))
	}
	return t.AddExact(name, value)
}

// AddExact takes a name literally.
func (t *Table[T]) AddExact(name string, value T) error { return put(&t.exact, name, value) }

func put[T any](names *map[string]T, name string, value T) error {
	if _, taken := (*names)[name]; taken {
		return ErrConflict
	}
	if *names == nil {
		*names = map[string]T{}
	}
	(*names)[name] = value
	return nil
}

// Find prefers an exact name, then the longest leading wildcard, then the longest trailing one.
func (t *Table[T]) Find(host string) (value T, ok bool) {
	value, ok = t.exact[host]
	for i := 0; !ok && t.suffixes != nil && i < len(host); i++ {
		if host[i] == '.' {
			value, ok = t.suffixes[host[i:]]
		}
	}
	for i := len(host) - 2; !ok && t.prefixes != nil && i > 0; i-- {
		if host[i] == '.' {
			value, ok = t.prefixes[host[:i+1]]
		}
	}
	return value, ok
}
