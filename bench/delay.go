package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// farNetwork is for documentation (RFC 5737), and exists only in the far namespace.
	farNetwork = "192.0.2."
	oneWay     = 500 * time.Microsecond
	mtu        = 9000
)

// A farSide is a second network namespace, a millisecond's round trip away.
// This program carries the packets between two TUN devices, since many kernels lack netem.
type farSide struct{ pid string }

func newFarSide() (*farSide, error) {
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := holder.Start(); err != nil {
		return nil, err
	}
	f := &farSide{fmt.Sprint(holder.Process.Pid)}
	near, nearErr := openTUN("near")
	far, farErr := openTUN("far")
	if err := errors.Join(nearErr, farErr); err != nil {
		return nil, err
	}
	go carry([2]int{near, far})
	return f, command("sh", "-ec", `ip link set far netns $0
		ip address add 198.51.100.1 peer ${1}0/24 dev near; ip link set near up mtu $2 txqueuelen 10000
		nsenter -n -t $0 sh -ec "ip link set lo up; ip link set far up mtu $2 txqueuelen 10000; ip route add local ${1}0/24 dev lo
			ip route add 198.51.100.1 dev far; echo 2000000 >/proc/sys/net/ipv4/tcp_max_tw_buckets"`, f.pid, farNetwork, fmt.Sprint(mtu))
}

// enter is the start of a command that runs over there.
func (f *farSide) enter() []string { return []string{"nsenter", "-n", "-t", f.pid} }

func openTUN(name string) (int, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, os.NewSyscallError("open /dev/net/tun", err)
	}
	request, _ := unix.NewIfreq(name) // the name is short
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	return fd, unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
}

// carry writes what it reads from either device to the other, oneWay later.
func carry(ends [2]int) {
	type packet struct {
		due  time.Time
		to   int
		data []byte
	}
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -20) // or a busy backend would lengthen the delay
	var queue []packet
	polled, room := []unix.PollFd{{Fd: int32(ends[0]), Events: unix.POLLIN}, {Fd: int32(ends[1]), Events: unix.POLLIN}}, make([]byte, mtu)
	for {
		var wait *unix.Timespec
		if len(queue) > 0 {
			wait = new(unix.NsecToTimespec(max(0, int64(time.Until(queue[0].due)))))
		}
		_, _ = unix.Ppoll(polled, wait, nil)
		for i, end := range ends {
			for n, err := unix.Read(end, room); err == nil; n, err = unix.Read(end, room) {
				queue = append(queue, packet{time.Now().Add(oneWay), ends[1-i], append([]byte(nil), room[:n]...)})
			}
		}
		for now := time.Now(); len(queue) > 0 && !queue[0].due.After(now); queue = queue[1:] {
			_, _ = unix.Write(queue[0].to, queue[0].data) // a lost packet is sent again
		}
	}
}
