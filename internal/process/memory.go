package process

import (
	"runtime/debug"
	"time"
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
