//go:build race

package regex

// poolsDropItems tells that sync.Pool forgets items at random, so that allocations cannot be counted.
const poolsDropItems = true
