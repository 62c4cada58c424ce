package kernel

import (
	"fmt"
	"os"
)

// Resident returns the bytes of memory that this process occupies, or 0 if the kernel does not tell.
func Resident() int64 {
	text, _ := os.ReadFile("/proc/self/statm")
	var size, pages int64
	_, _ = fmt.Sscan(string(text), &size, &pages)
	return pages * int64(os.Getpagesize())
}
