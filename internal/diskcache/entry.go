// Package diskcache keeps responses in files, and those in demand also in memory.
//
// A [Zone] is shared by all loops. Finding a response that is in memory takes
// no lock. A file is renamed into place once it is whole, and is checked
// against its checksums before any of it is served, so nothing is ever synced.
// What to store, and for how long it is good, is the caller's decision.
package diskcache

import (
	"crypto/md5"
	"sync/atomic"

	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// An ID names an entry's file. It is the hash that nginx uses, which tools
// that purge by deleting files compute. Keys may collide: compare [Head.Key].
type ID [md5.Size]byte

// IDOf returns the ID for a key.
func IDOf(key string) ID { return md5.Sum(loop.Bytes(key)) }

// A Lifetime says until when a response may be served, in seconds.
type Lifetime struct {
	// Expires is the last second, since 1970, in which the response is fresh.
	Expires int64
	// WhileUpdating and OnError are for how much longer the backend allows it in those cases.
	WhileUpdating, OnError int64
}

// A Head is what is stored with a body.
type Head struct {
	Key string
	// Vary lists request fields, and Variant has the values that they had.
	Vary, Variant string
	Status        int
	StatusText    string
	Fields        header.List
	// Bodiless tells the answer to a HEAD, which cannot serve a GET.
	Bodiless bool
}

// An Entry is a stored response. It does not change.
type Entry struct {
	Head
	Lifetime
	// Offset and Size place the body in the file.
	Offset, Size int64
	// Body is nil if it is too large for memory.
	Body []byte

	id ID
	// record is the one that the file had when it was read, or nil.
	record  *record
	path    string
	stamp   stamp
	prelude prelude
	// checked is when the file was last seen to be unchanged.
	checked atomic.Int64
}

// A stamp tells one state of a file from every other.
type stamp struct {
	inode         uint64
	changed, size int64
}

func stampOf(info loop.FileInfo) stamp { return stamp{info.Inode, info.Changed, info.Size} }

// memorySize estimates the memory that the entry holds.
func (e *Entry) memorySize() int64 {
	const fixed, perField = 512, 40
	return fixed + e.Offset + int64(len(e.Body)+perField*cap(e.Fields))
}

// A Found is an entry that a request has in hand. The zero Found is a miss.
type Found struct {
	*Entry
	// File is open if Body is nil.
	File loop.File
}

// Close lets go of the entry, and makes f a miss.
func (f *Found) Close() {
	if f.Entry != nil && f.Body == nil {
		f.File.Close()
	}
	*f = Found{}
}
