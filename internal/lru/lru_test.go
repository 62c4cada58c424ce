package lru

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestKeysStayInTheOrderOfUse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m Map[int, int]
		var order []int
		values := map[int]int{}
		drop := func(key int) { order = slices.DeleteFunc(order, func(k int) bool { return k == key }) }
		keys := rapid.IntRange(0, 7)
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				values[key] = rapid.Int().Draw(t, "value")
				m.Add(key, values[key])
				drop(key)
				order = append(order, key)
			},
			"use": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				known := slices.Contains(order, key)
				if (m.Use(key) != nil) != known {
					t.Fatalf("key %d, want known: %v", key, known)
				}
				if known {
					drop(key)
					order = append(order, key)
				}
			},
			"remove": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				m.Remove(key)
				drop(key)
			},
			"evict": func(*rapid.T) {
				m.RemoveOldest()
				order = order[min(1, len(order)):]
			},
			"": func(t *rapid.T) {
				var got []int
				for key, value := range m.All {
					if *value != values[key] || m.Peek(key) != value {
						t.Fatalf("key %d has %d, want %d", key, *value, values[key])
					}
					got = append(got, key)
				}
				if !slices.Equal(got, order) || m.Len() != len(order) {
					t.Fatalf("order %v, want %v", got, order)
				}
			},
		})
	})
}

func TestAFullMapAllocatesNothing(t *testing.T) {
	var m Map[int, [4]int]
	next := 0
	churn := func() {
		if m.Len() == 100 {
			m.RemoveOldest()
		}
		next++
		m.Add(next, [4]int{})
		m.Use(next - 50)
	}
	for range 10000 {
		churn()
	}
	if n := testing.AllocsPerRun(10000, churn); n != 0 {
		t.Errorf("%v allocations for each new key", n)
	}
}
