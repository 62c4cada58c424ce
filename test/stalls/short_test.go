//go:build !system

package stalls_test

import "time"

// The stall is short, and on a busy machine no time is judged.
const (
	stallTime     = 1500 * time.Millisecond
	clientTimeout = 800 * time.Millisecond
	watchTime     = 0
	cacheClients  = 50
	measuresTime  = false
)
