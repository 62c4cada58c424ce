// Package sandbox gives a process a copy of the machine's files to write on, and a network that leads nowhere.
package sandbox

import (
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Attributes start a process in namespaces of its own. It is the first of its process IDs, so all that it starts
// ends with it. It must then call [EnterFiles] and [NewNetwork].
func Attributes() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWIPC,
		Setsid:     true,
	}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_DAC_OVERRIDE}
	}
	return attr
}

// Check fails unless this process was started with [Attributes]. Anywhere else, the rest of this package would
// change the machine's own mounts and routes.
func Check() error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	up := slices.ContainsFunc(links, func(link netlink.Link) bool { return link.Attrs().Flags&net.FlagUp != 0 })
	if up || os.Getpid() != 1 {
		return errors.New("this process has no namespaces of its own")
	}
	return nil
}

// HideDescriptors keeps what this process has inherited, such as a live listener, from those that it starts.
func HideDescriptors() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	return err
}
