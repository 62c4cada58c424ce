package process

import (
	"encoding/json"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
)

// confine gives this process the limits and the place that its supervisor has named, and then gives up root.
func confine() (spec workerSpec, err error) {
	err = json.Unmarshal([]byte(os.Getenv(specVariable)), &spec)
	if err != nil {
		return spec, err
	}
	spec.applyLimits()
	if ownRole() == roleConfinedWorker {
		return spec, nil
	}
	if spec.Dir != "" {
		err = os.Chdir(spec.Dir)
		if err != nil {
			return spec, systemError("chdir", spec.Dir, err)
		}
	}
	spec.schedule()
	switch u := spec.User; {
	case u.Name == "", u.UID == os.Geteuid() && u.GID == os.Getegid():
	case spec.RawSockets:
		err = u.becomeKeepingRawSockets()
	default:
		err = u.become()
	}
	if err != nil {
		return spec, fmt.Errorf(`cannot become user "%s" (%s)`, spec.User.Name, conf.Cause(err))
	}
	return spec, nil
}

// applyLimits goes as far as it is allowed to.
func (spec workerSpec) applyLimits() {
	limitDescriptors(uint64(spec.MaxFiles) * uint64(spec.Loops))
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

// becomeKeepingRawSockets leaves the process with CAP_NET_RAW alone, which transparent proxying
// needs. Capabilities belong to a thread, and a program built with cgo cannot set them on all of
// its threads. So one thread keeps the capability and runs the program anew. It returns only if it fails.
func (a account) becomeKeepingRawSockets() error {
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0); err != nil {
		return err
	}
	if err := a.become(); err != nil {
		return err
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	// The others let it run a file that only root may run, and end with the exec.
	sets[0].Effective = sets[0].Permitted
	sets[0].Inheritable = 1 << unix.CAP_NET_RAW
	if err := unix.Capset(&header, &sets[0]); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_NET_RAW, 0, 0); err != nil {
		return err
	}
	if err := os.Setenv(roleVariable, string(roleConfinedWorker)); err != nil {
		return err
	}
	return syscall.Exec(selfPath, os.Args, os.Environ())
}
