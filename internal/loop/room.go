package loop

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"warmline/internal/list"
)

// Occupancy says what a loop's sockets are for. Those who own them keep it up to date.
type Occupancy struct {
	// Clients counts the accepted connections, and SpareBackends the backend connections that are idle.
	Clients, SpareBackends int
	// socketWaits are the tasks that found no room for a backend connection, oldest first.
	socketWaits list.List[SocketWait]
}

// A SocketWait is a task's place in the queue for room to dial.
type SocketWait struct {
	// Offered tells that a socket has closed, and that it is this task's turn to try again.
	Offered bool

	link list.Link[SocketWait]
	task *Task
}

// Begin joins the queue. An offer wakes t.
func (w *SocketWait) Begin(t *Task) {
	w.task = t
	w.link.Item = w
	t.Loop.socketWaits.Push(&w.link)
}

// End leaves the queue.
func (w *SocketWait) End() {
	if w.link.Linked() {
		w.task.Loop.socketWaits.Remove(&w.link)
	}
}

// AwaitingSockets counts the tasks in that queue.
func (o *Occupancy) AwaitingSockets() int { return o.socketWaits.Len() }

func (o *Occupancy) offerSocket() {
	if w := o.socketWaits.Oldest(); w != nil {
		w.End()
		w.Offered = true
		w.task.Wake()
	}
}

// gridlockAfter is how long a request waits for a socket that only another request's end can free.
const gridlockAfter = 2 * time.Second

// MustStopWaiting tells that a task which has waited for a socket since then should give up. Clients
// hold so many that all may be waiting for each other, and its failure lets another go on.
func (l *Loop) MustStopWaiting(since Instant) bool {
	return l.now-since >= gridlockAfter && 3*l.Clients > l.Sockets()
}

// SendRoom returns about how much of n bytes a write would take now. It asks
// the kernel only when what it last said has been used up.
func (c *Conn) SendRoom(n int) int {
	if !c.writable {
		return 0
	}
	if int(c.sendRoom) < n {
		c.sendRoom = freeSendBuffer(c.fd)
	}
	return min(n, int(c.sendRoom))
}

func (c *Conn) noteSent(n int) { c.sendRoom = max(c.sendRoom-int32(n), 0) }

// freeSendBuffer returns 0 if the socket has failed.
func freeSendBuffer(fd int32) int32 {
	var info [unix.SK_MEMINFO_VARS]int32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	used := max(info[unix.SK_MEMINFO_WMEM_QUEUED], info[unix.SK_MEMINFO_WMEM_ALLOC]) // TCP counts the first, Unix sockets the second
	return max(info[unix.SK_MEMINFO_SNDBUF]-used, 0)
}

// Silence returns how long ago a TCP peer last sent data, and anything at all. A connection's
// opening counts as both. They are 0 for a Unix socket.
func Silence(fd int) (data, anything time.Duration) {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, 0
	}
	return time.Duration(info.Last_data_recv) * time.Millisecond,
		time.Duration(min(info.Last_data_recv, info.Last_ack_recv)) * time.Millisecond
}

// lockReceive is the bit of SO_BUF_LOCK that fixes the size of the receive buffer.
const lockReceive = 2

// BoundReceiveBuffer stops the kernel from growing the buffer of a connection whose bytes go to someone
// slower. After a few large reads it would hold megabytes. A distant peer needs that, and is left alone.
func (c *Conn) BoundReceiveBuffer() {
	const near, enough = time.Millisecond, 512 << 10
	if c.receiveBounded {
		return
	}
	c.receiveBounded = true
	locks, _ := unix.GetsockoptInt(int(c.fd), unix.SOL_SOCKET, unix.SO_BUF_LOCK) // as by listen's rcvbuf=
	info, err := unix.GetsockoptTCPInfo(int(c.fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil || locks&lockReceive != 0 || time.Duration(info.Min_rtt)*time.Microsecond > near {
		return
	}
	c.receiveLocked = true
	if size, _ := unix.GetsockoptInt(int(c.fd), unix.SOL_SOCKET, unix.SO_RCVBUF); size < enough {
		_ = setOption(c.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, enough/2) // the kernel doubles it
	} else {
		_ = setOption(c.fd, unix.SOL_SOCKET, unix.SO_BUF_LOCK, locks|lockReceive) // shrinking it would drop what is on its way
	}
}

// UnboundReceiveBuffer undoes BoundReceiveBuffer, from Linux 5.14 on.
func (c *Conn) UnboundReceiveBuffer() {
	c.receiveBounded = false
	if c.receiveLocked {
		c.unlockReceiveBuffer()
	}
}

func (c *Conn) unlockReceiveBuffer() {
	c.receiveLocked = false
	locks, _ := unix.GetsockoptInt(int(c.fd), unix.SOL_SOCKET, unix.SO_BUF_LOCK)
	_ = setOption(c.fd, unix.SOL_SOCKET, unix.SO_BUF_LOCK, locks&^lockReceive)
}
