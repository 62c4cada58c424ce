//go:build !race

package loop

// overwriteReleased does its work only in builds with the race detector.
func overwriteReleased([]byte) {}
