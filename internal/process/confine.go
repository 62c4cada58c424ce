package process

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/loop"
)

// apply gives the worker its limits and its place, and then gives up root.
func (spec workerSpec) apply() error {
	spec.applyLimits()
	if spec.Dir != "" {
		if err := os.Chdir(spec.Dir); err != nil {
			return systemError("chdir", spec.Dir, err)
		}
	}
	spec.schedule()
	if spec.User.Name == "" || spec.User.UID == os.Geteuid() && spec.User.GID == os.Getegid() {
		return nil
	}
	drop := spec.User.become
	if spec.RawSockets {
		drop = func() error { return loop.KeepingRawSockets(spec.User.become) }
	}
	if err := drop(); err != nil {
		return fmt.Errorf(`cannot become user "%s" (%s)`, spec.User.Name, conf.Cause(err))
	}
	return nil
}

// applyLimits goes as far as it is allowed to. Go has already raised the soft limit to the hard one.
func (spec workerSpec) applyLimits() {
	var limit syscall.Rlimit
	if spec.MaxFiles > 0 && syscall.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		wanted := uint64(spec.MaxFiles) * uint64(spec.Loops)
		if syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: wanted, Max: wanted}) != nil {
			_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit.Max, Max: limit.Max})
		}
	}
	if spec.LimitsCore {
		_ = syscall.Setrlimit(unix.RLIMIT_CORE, &syscall.Rlimit{Cur: uint64(spec.MaxCore), Max: uint64(spec.MaxCore)})
	}
}

// schedule sets the priority and cores, which Linux keeps for each thread.
func (spec workerSpec) schedule() {
	var cpus unix.CPUSet
	for mask := range strings.FieldsSeq(spec.CPUs) {
		for i, bit := range mask {
			if bit == '1' {
				cpus.Set(len(mask) - 1 - i)
			}
		}
	}
	if spec.Priority == 0 && cpus.Count() == 0 {
		return
	}
	threads, err := os.ReadDir("/proc/self/task")
	for i := 0; err == nil && i < len(threads); i++ {
		tid, _ := strconv.Atoi(threads[i].Name())
		if spec.Priority != 0 {
			err = unix.Setpriority(unix.PRIO_PROCESS, tid, spec.Priority)
		}
		if err == nil && cpus.Count() > 0 {
			err = unix.SchedSetaffinity(tid, &cpus)
		}
	}
	if err != nil {
		// As in nginx, this is worth a line but not an outage.
		fmt.Fprintf(os.Stderr, "cannot apply worker_priority or worker_cpu_affinity (%s)\n", conf.Cause(err))
	}
}

func (a account) become() error {
	groups := []int{a.GID}
	if u, err := user.Lookup(a.Name); err == nil {
		ids, _ := u.GroupIds() // without them it has fewer rights, not more
		for _, id := range ids {
			if gid, err := strconv.Atoi(id); err == nil {
				groups = append(groups, gid)
			}
		}
	}
	if err := syscall.Setgroups(groups); err != nil {
		return err
	}
	if err := syscall.Setgid(a.GID); err != nil {
		return err
	}
	return syscall.Setuid(a.UID)
}
