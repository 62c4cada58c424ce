// Package zone holds state by key for all loops together, in bounded memory,
// as nginx's shared memory zones do. Keys are spread over shards with a lock
// each, so loops wait for each other only when they want the same shard.
package zone

import (
	"crypto/sha256"
	"hash/maphash"

	"warmline/internal/loop"
)

// A Key stands for a text of any length. It holds no pointer, so tables of keys cost the collector nothing.
type Key [24]byte

// KeyOf returns a short text itself, and a longer one's digest. The first byte tells which.
func KeyOf(text string) (k Key) {
	k[0] = byte(min(len(text), len(k)))
	if len(text) < len(k) {
		copy(k[1:], text)
	} else {
		digest := sha256.Sum256(loop.Bytes(text))
		copy(k[1:], digest[:])
	}
	return k
}

const maxShards = 32

var seed = maphash.MakeSeed()

func (k *Key) hash() uint64 { return maphash.Bytes(seed, k[:]) }

func (k *Key) shard(shards int) int { return int(uint32(k.hash()) % uint32(shards)) }

// cacheLine keeps one shard's lock away from the next one's.
type cacheLine [64]byte
