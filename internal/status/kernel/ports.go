// Package kernel asks Linux about local ports and descriptors. Its calls block.
package kernel

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A PortSurvey is the machine's use of local ports, by destination.
type PortSurvey struct {
	low, high int
	// reuse is net.ipv4.tcp_tw_reuse.
	reuse int
	// used is by source address too: each has a range of its own.
	used map[netip.AddrPort]map[netip.Addr]portUse
}

type portUse struct{ open, timeWait int }

// SurveyPorts counts the TCP sockets towards each of the destinations.
func SurveyPorts(destinations []netip.AddrPort) (*PortSurvey, error) {
	s := &PortSurvey{used: make(map[netip.AddrPort]map[netip.Addr]portUse, len(destinations))}
	text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if err != nil {
		return nil, err
	}
	_, err = fmt.Sscan(string(text), &s.low, &s.high)
	if err != nil {
		return nil, err
	}
	text, _ = os.ReadFile("/proc/sys/net/ipv4/tcp_tw_reuse") // off is the cautious guess
	_, _ = fmt.Sscan(string(text), &s.reuse)
	families := map[uint8]bool{}
	for _, d := range destinations {
		s.used[d] = nil
		if d.Addr().Is4() {
			families[unix.AF_INET] = true
		} else {
			families[unix.AF_INET6] = true
		}
	}
	for family := range families {
		err = eachSocket(family, s.count)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *PortSurvey) count(local, remote netip.AddrPort, timeWait bool) {
	bySource, surveyed := s.used[remote]
	if port := int(local.Port()); !surveyed || port < s.low || port > s.high {
		return
	}
	if bySource == nil {
		bySource = map[netip.Addr]portUse{}
		s.used[remote] = bySource
	}
	use := bySource[local.Addr()]
	if timeWait {
		use.timeWait++
	} else {
		use.open++
	}
	bySource[local.Addr()] = use
}

// Range returns how many local ports there are.
func (s *PortSurvey) Range() int { return s.high - s.low + 1 }

// Towards returns the sockets in TIME_WAIT, and the ports left on the busiest source
// address. Those in TIME_WAIT count as free where the kernel may reuse them.
func (s *PortSurvey) Towards(destination netip.AddrPort) (timeWait, free int, surveyed bool) {
	bySource, surveyed := s.used[destination]
	const always, onLoopback = 1, 2
	reusable := s.reuse == always || s.reuse == onLoopback && destination.Addr().IsLoopback()
	free = s.Range()
	for _, use := range bySource {
		taken := use.open
		timeWait += use.timeWait
		if !reusable {
			taken += use.timeWait
		}
		free = min(free, s.Range()-taken)
	}
	return timeWait, max(free, 0), surveyed
}

// The sizes of inet_diag_req_v2 and inet_diag_msg; see sock_diag(7).
const diagRequestSize, diagMessageSize = 56, 72

// eachSocket uses sock_diag, since /proc/net/tcp is slow just when there are many sockets.
func eachSocket(family uint8, visit func(local, remote netip.AddrPort, timeWait bool)) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	link := os.NewFile(uintptr(fd), "sock_diag")
	defer func() { _ = link.Close() }()
	request, _ := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{
		Len: unix.SizeofNlMsghdr + diagRequestSize, Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP})
	request = binary.NativeEndian.AppendUint32(append(request, family, unix.IPPROTO_TCP, 0, 0), ^uint32(1<<unix.BPF_TCP_LISTEN))
	_, err = link.Write(append(request, make([]byte, diagRequestSize-8)...))
	if err != nil {
		return err
	}
	for buffer := make([]byte, 64<<10); ; {
		n, err := link.Read(buffer)
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return err
		}
		for _, m := range messages {
			switch d := m.Data; {
			case m.Header.Type == unix.NLMSG_DONE && (len(d) < 4 || binary.NativeEndian.Uint32(d) == 0):
				return nil
			case m.Header.Type != unix.SOCK_DIAG_BY_FAMILY || len(d) < diagMessageSize:
				return unix.EOPNOTSUPP
			default:
				visit(endpoint(family, d[8:], d[4:]), endpoint(family, d[24:], d[6:]), d[1] == unix.BPF_TCP_TIME_WAIT)
			}
		}
	}
}

func endpoint(family uint8, address, port []byte) netip.AddrPort {
	ip := netip.AddrFrom16([16]byte(address))
	if family == unix.AF_INET {
		ip = netip.AddrFrom4([4]byte(address))
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port))
}
