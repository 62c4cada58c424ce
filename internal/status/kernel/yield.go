package kernel

import "golang.org/x/sys/unix"

// Yield lets a thread that waits for the caller's core have it. The kernel
// by itself may leave a loop waiting behind long work until its next tick.
func Yield() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
