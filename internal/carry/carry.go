// Package carry keeps what a worker has learned, or been told, for the worker that follows it.
//
// The values are in a file in memory. The supervisor holds it open and passes
// it on, but never interprets it, because the worker is not trusted. So it
// outlives a crash and a binary upgrade, and ends when the server stops.
package carry

import (
	"encoding/json"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	version = 1
	// maxSize limits what is read or copied.
	maxSize = 64 << 20
	// saveDelay gathers a series of changes into one write.
	saveDelay = 50 * time.Millisecond
)

type content struct {
	Version int                        `json:"version"`
	Values  map[string]json.RawMessage `json:"values"`
}

// NewFile returns a file for a [Store], with the content of earlier unless that is nil.
func NewFile(earlier *os.File) (*os.File, error) {
	fd, err := unix.MemfdCreate("warmline", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "carried")
	if earlier != nil {
		_, _ = io.Copy(file, io.NewSectionReader(earlier, 0, maxSize)) // a part counts as nothing
	}
	return file, nil
}

// A Store is a worker's view of the file. Any goroutine but a loop may call it. A nil Store keeps nothing.
type Store struct {
	mu        sync.Mutex
	file      *os.File // nil once the store is frozen
	inherited map[string]json.RawMessage
	values    map[string]json.RawMessage
	changed   bool
}

// Open reads what the last worker left. What is damaged, or of another version, counts as nothing.
func Open(file *os.File) *Store {
	s := &Store{file: file, values: map[string]json.RawMessage{}}
	var left content
	if err := json.NewDecoder(io.NewSectionReader(file, 0, maxSize)).Decode(&left); err == nil && left.Version == version {
		s.inherited = left.Values
	}
	return s
}

// Take returns the last worker's value for a key, once. Only values that are taken or put go on to the next worker.
func Take[T any](s *Store, key string) (value T, found bool) {
	if s == nil {
		return value, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	text, found := s.inherited[key]
	if !found || json.Unmarshal(text, &value) != nil {
		return value, false
	}
	delete(s.inherited, key)
	s.values[key] = text
	return value, true
}

// Put sets a key's value. It is saved within a moment, or by [Store.Save].
func Put[T any](s *Store, key string, value T) {
	if text, err := json.Marshal(value); err == nil {
		s.set(key, text)
	}
}

// Delete removes a key.
func (s *Store) Delete(key string) { s.set(key, nil) }

func (s *Store) set(key string, text json.RawMessage) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if string(s.values[key]) == string(text) {
		return
	}
	if text == nil {
		delete(s.values, key)
	} else {
		s.values[key] = text
	}
	if !s.changed {
		s.changed = true
		time.AfterFunc(saveDelay, s.Save)
	}
}

// Save writes any changes now.
func (s *Store) Save() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.changed || s.file == nil {
		return
	}
	s.changed = false
	text, _ := json.Marshal(content{version, s.values}) // the values are JSON already
	// A crash between the two calls does no harm: Open stops at the end of the first value.
	if _, err := s.file.WriteAt(text, 0); err == nil {
		_ = s.file.Truncate(int64(len(text)))
	}
}

// Freeze ends the writing, when the file belongs to the next worker.
func (s *Store) Freeze() {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.file = nil
	}
}
