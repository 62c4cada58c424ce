package zone

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestKeysDiffer(t *testing.T) {
	seen := map[Key]bool{}
	for n := range 300 {
		seen[KeyOf(strings.Repeat("\x00", n))], seen[KeyOf(strings.Repeat("\x00", n)+"a")] = true, true
	}
	if len(seen) != 600 {
		t.Fatalf("600 texts have %d keys", len(seen))
	}
}

func TestRecentForgetsLikeAList(t *testing.T) {
	const capacity = 8
	random, table := rand.New(rand.NewPCG(1, 2)), NewRecent[int](capacity*recentSize)
	var byUse []int
	for range 5000 {
		n := random.IntN(2 * capacity)
		key := KeyOf(strconv.Itoa(n))
		state := table.Shard(&key).Find(key)
		if (state != nil) != slices.Contains(byUse, n) || state != nil && *state != n {
			t.Fatalf("%d has the state %v; the table should hold %v", n, state, byUse)
		} else if state == nil {
			table.Shard(&key).Add(key, n)
		}
		byUse = append(slices.DeleteFunc(byUse, func(m int) bool { return m == n }), n)
		byUse = byUse[max(len(byUse)-capacity, 0):]
	}
}

func TestCountsRefuseAtTheLimitAndWhenFull(t *testing.T) {
	c, a, b, other := NewCounts(2*countSize), KeyOf("a"), KeyOf("b"), KeyOf("c")
	got := []error{c.Acquire(a, 2), c.Acquire(b, 1), c.Acquire(other, 1), c.Acquire(a, 2), c.Acquire(a, 2)}
	c.Release(a)
	got = append(got, c.Acquire(other, 1))
	c.Release(a)
	got = append(got, c.Acquire(other, 1))
	if !slices.Equal(got, []error{nil, nil, ErrFull, nil, ErrLimit, ErrFull, nil}) {
		t.Fatal(got)
	}
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestFloodOfKeysStaysWithinTheSize(t *testing.T) {
	const size = 1 << 20
	before := heap()
	table := NewRecent[[2]int64](size)
	for i := range 300_000 {
		key := KeyOf(strconv.Itoa(i))
		if shard := table.Shard(&key); shard.Find(key) == nil {
			shard.Add(key, [2]int64{})
		}
	}
	if used := heap() - before; used > size {
		t.Fatalf("a zone of %d bytes takes %d", size, used)
	}
	runtime.KeepAlive(table)
}
