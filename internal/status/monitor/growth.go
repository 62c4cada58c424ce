package monitor

import (
	"reflect"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// smallGrowth is not worth changing the collector's goal, which stops the loops for a moment.
const smallGrowth = 1 << 20

// allowance is the growth that the collector overlooks until its next cycle.
var allowance struct {
	sync.Mutex
	bytes int
	// usualPercent is GOGC without it.
	usualPercent int
}

// allowGrowth keeps memory that is about to be allocated, and then kept, from starting a collection.
// That would free none of it, and delay the loops. The heap's goal rises by twice
// these bytes, as it would after that collection, since one begins well short of the goal.
func allowGrowth(bytes int) {
	if bytes < smallGrowth {
		return
	}
	allowance.Lock()
	defer allowance.Unlock()
	pacing := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(pacing)
	percent := int(pacing[0].Value.Uint64())
	live := int(pacing[1].Value.Uint64())
	if percent < 0 { // the collector is off
		return
	}
	if allowance.bytes == 0 {
		allowance.usualPercent = percent
		runtime.AddCleanup(new(*byte), endAllowance, struct{}{})
	}
	allowance.bytes += 2 * bytes
	debug.SetGCPercent(allowance.usualPercent + 100*allowance.bytes/max(live, smallestGoal))
}

// smallestGoal is the heap at which Go first collects. It too scales with GOGC.
const smallestGoal = 4 << 20

func endAllowance(struct{}) {
	allowance.Lock()
	defer allowance.Unlock()
	allowance.bytes = 0
	debug.SetGCPercent(allowance.usualPercent)
}

func sizeOf[T any]() int { return int(reflect.TypeFor[T]().Size()) }

// shortfall returns the bytes that making room for n items would allocate.
func shortfall[T any](items []T, n int) int {
	if n <= cap(items) {
		return 0
	}
	return n * sizeOf[T]()
}
