package kernel

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// Descriptors returns how many this process holds, and how many it may.
func Descriptors() (open, limit int) {
	var rlimit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &rlimit) // it fails only for bad arguments
	limit = int(min(rlimit.Cur, math.MaxInt32))
	dir, err := os.Open("/proc/self/fd")
	if errors.Is(err, unix.EMFILE) {
		return limit, limit
	} else if err != nil {
		return 0, limit
	}
	defer func() { _ = dir.Close() }()
	names, _ := dir.Readdirnames(0)
	return max(len(names)-1, 0), limit
}
