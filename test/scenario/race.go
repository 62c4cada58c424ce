//go:build race

package scenario

// Race tells that the tests, and so the program, are built with the race detector.
const Race = true
