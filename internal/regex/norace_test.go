//go:build !race

package regex

const poolsDropItems = false
