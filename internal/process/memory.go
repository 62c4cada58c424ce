package process

import (
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// returnPause spaces the collections that give memory back, and lets a series of reloads end first.
const returnPause = time.Second

// startReturningMemory returns a function to call when much memory has become garbage. Go
// collects only as it allocates, which serving requests does not, and then keeps the pages.
func startReturningMemory() func() {
	wanted := make(chan struct{}, 1)
	go func() {
		for range wanted {
			time.Sleep(returnPause)
			debug.FreeOSMemory()
		}
	}()
	return func() {
		select {
		case wanted <- struct{}{}:
		default:
		}
	}
}

// heapShare is how much of a cgroup's memory the worker's own may take. The
// supervisor and the sockets' buffers are charged to the same limit.
const heapShare = 0.75

// followMemoryLimit makes the collector work harder near the limit of a container or a unit. GOMEMLIMIT overrides it.
func followMemoryLimit() {
	_, _ = memlimit.Set(memlimit.WithRatio(heapShare)) // without a cgroup there is no limit
}
