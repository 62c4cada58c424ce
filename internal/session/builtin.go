package session

import (
	"os"
	"strconv"
	"strings"
	"time"

	"warmline/internal/netaddr"
)

// Always makes a Getter of a function that always has a value.
func Always(get func(*Session) string) Getter {
	return func(s *Session) (string, bool) { return get(s), true }
}

// Optional makes a Getter of a function whose empty result means "not found".
func Optional(get func(*Session) string) Getter {
	return func(s *Session) (string, bool) {
		text := get(s)
		return text, text != ""
	}
}

// Counter makes a Getter of a function that returns a number.
func Counter(get func(*Session) int64) Getter {
	return func(s *Session) (string, bool) { return s.Arena.Int(get(s)), true }
}

func (b *Builder) declareProcessVariables() {
	pid, version := strconv.Itoa(os.Getpid()), b.Identity.NginxVersion
	hostname, _ := os.Hostname()
	b.Variable("pid", Always(func(*Session) string { return pid }))
	b.Variable("hostname", Always(func(*Session) string { return strings.ToLower(hostname) }))
	b.Variable("nginx_version", Always(func(*Session) string { return version }))
	b.Variable("time_local", Always(func(s *Session) string { return s.Client.Shard.LocalTime() }))
	b.Variable("time_iso8601", Always(func(s *Session) string { return s.Client.Shard.ISOTime() }))
	b.Variable("msec", Always(func(s *Session) string { return s.Seconds(time.Duration(s.Loop.Wall().UnixNano())) }))
}

func (b *Builder) declareConnectionVariables() {
	b.Variable("remote_addr", Always(func(s *Session) string { return s.RemoteText() }))
	b.Variable("remote_port", Always(func(s *Session) string { return s.PortText(s.Remote) }))
	b.Variable("server_addr", Always(func(s *Session) string { return s.HostText(s.Client.Local()) }))
	b.Variable("server_port", Always(func(s *Session) string { return s.PortText(s.Client.Local()) }))
	b.Variable("binary_remote_addr", Always(func(s *Session) string {
		if s.Remote.IsUnix() {
			return "unix:"
		}
		binary, _ := s.Remote.IP.Addr().AppendBinary(s.Arena.Begin(16)) // it never fails
		return s.Arena.End(binary)
	}))
	b.Variable("server_name", Always(func(s *Session) string { return s.Owner.ServerName() }))
	b.Variable("connection", Counter(func(s *Session) int64 { return int64(s.Client.ID) }))
}

// Seconds formats a duration for a variable.
func (s *Session) Seconds(d time.Duration) string {
	return s.Arena.End(AppendSeconds(s.Arena.Begin(24), d))
}

// HostText returns an address without its port.
func (s *Session) HostText(a netaddr.Addr) string {
	return s.Arena.End(a.AppendHost(s.Arena.Begin(48)))
}

// RemoteText is HostText for the client, which most configurations ask for several times.
func (s *Session) RemoteText() string {
	if s.remoteText == "" {
		s.remoteText = s.HostText(s.Remote)
	}
	return s.remoteText
}

// SetRemote replaces the client's address.
func (c *Common) SetRemote(a netaddr.Addr) {
	c.Remote = a
	c.remoteText = ""
}

// PortText returns an address's port, or "" if it has none.
func (s *Session) PortText(a netaddr.Addr) string {
	if a.IP.Port() == 0 {
		return ""
	}
	return s.Arena.Int(int64(a.IP.Port()))
}

// AppendSeconds appends a duration as nginx logs it: seconds, to the millisecond.
func AppendSeconds(dst []byte, d time.Duration) []byte {
	ms := max(d.Milliseconds(), 0)
	dst = append(strconv.AppendInt(dst, ms/1000, 10), '.')
	return AppendThreeDigits(dst, int(ms%1000))
}

// AppendThreeDigits appends a number below 1,000 with leading zeros.
func AppendThreeDigits(dst []byte, n int) []byte {
	return append(dst, byte('0'+n/100%10), byte('0'+n/10%10), byte('0'+n%10))
}
