package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
)

// A memoryGroup is the folder of a cgroup.
type memoryGroup string

// newMemoryGroup makes a cgroup of version 1 within this process's own, or else one of version 2 at the root.
func newMemoryGroup(bytes int) (memoryGroup, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	parent, limit := "/sys/fs/cgroup", "/memory.max"
	if found := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(own); found != nil {
		parent = "/sys/fs/cgroup/memory" + string(found[1])
		limit = "/memory.limit_in_bytes"
	}
	dir, err := os.MkdirTemp(parent, "warmline-bench")
	if err != nil {
		return "", err
	}
	err = os.WriteFile(dir+limit, fmt.Append(nil, bytes), 0)
	if err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	return memoryGroup(dir), nil
}

// enter returns what a command begins with to run in the group.
func (g memoryGroup) enter() []string {
	return []string{"sh", "-ec", `echo $$ >"$0/cgroup.procs"; exec "$@"`, string(g)}
}

func (g memoryGroup) remove() {
	if err := os.Remove(string(g)); err != nil {
		progress("%v", err)
	}
}
