package logging

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/netaddr"
)

const (
	// longestDatagram fits UDP, with room for the header.
	longestDatagram = 64000
	// syslogPause lets a busy log's lines gather, so that the sender is not woken for each.
	syslogPause = 5 * time.Millisecond
	// A record in a lane is a level and a length, then the line.
	recordHead = 3
)

// SyslogOptions say where messages go, and what RFC 3164 header they get.
type SyslogOptions struct {
	Server   netaddr.Addr
	Facility int
	// Severity, if set, replaces each line's level.
	Severity *Level
	// Origin is the host name, if any, and the tag.
	Origin string
}

// A Syslog is a Sink that sends each line as a datagram.
type Syslog struct {
	// Trouble, if set, hears when lines begin to be lost.
	Trouble func(error)

	options SyslogOptions
	lanes   []lane
	running atomic.Bool

	sending        sync.Mutex
	fd             int
	spare, message []byte
	failing        bool
}

// NewSyslog returns a sink for the given number of loops. It opens its socket when it first needs it.
func NewSyslog(options SyslogOptions, lanes int) *Syslog {
	return &Syslog{options: options, lanes: make([]lane, max(lanes, 1)), fd: -1}
}

// Append implements [Sink].
func (s *Syslog) Append(laneID int, level Level, line []byte) bool {
	line = bytes.TrimSuffix(line[:min(len(line), longestDatagram)], []byte("\n"))
	l := &s.lanes[laneID%len(s.lanes)]
	l.mu.Lock()
	if len(l.lines)+len(line) > MaxBacklog {
		l.dropped++
	} else {
		l.lines = append(binary.BigEndian.AppendUint16(append(l.lines, byte(level)), uint16(len(line))), line...)
	}
	l.mu.Unlock()
	if s.running.Load() || s.running.Swap(true) {
		return false
	}
	go s.run()
	return true
}

func (s *Syslog) run() {
	for s.flush() {
		time.Sleep(syslogPause)
	}
	s.running.Store(false)
	s.flush() // a line may have come just before
}

// Flush implements [Sink].
func (s *Syslog) Flush() { s.flush() }

// flush tells whether there was anything to send.
func (s *Syslog) flush() (busy bool) {
	s.sending.Lock()
	defer s.sending.Unlock()
	var failure error
	for i := range s.lanes {
		l := &s.lanes[i]
		l.mu.Lock()
		records, dropped := l.lines, l.dropped
		l.lines, l.dropped = s.spare[:0], 0
		l.mu.Unlock()
		if busy = busy || len(records) > 0; dropped > 0 {
			failure = unix.ENOBUFS
		}
		if err := s.send(records); err != nil {
			failure = err
		}
		if s.spare = records; cap(records) > 4*batchSize {
			s.spare = nil
		}
	}
	// Once for each outage: the report may itself come here.
	if failure != nil && !s.failing && s.Trouble != nil {
		s.Trouble(failure)
	}
	if busy {
		s.failing = failure != nil
	}
	return busy
}

// send gives up on the rest of the records at the first failure. The socket is
// not connected, so a server that restarts is simply found again.
func (s *Syslog) send(records []byte) (err error) {
	if len(records) == 0 {
		return nil
	}
	if s.fd < 0 {
		if s.fd, err = unix.Socket(s.options.Server.Family(), unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		err = unix.SetsockoptTimeval(s.fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 1})
	}
	stamp, to := time.Now().Format(time.Stamp), s.options.Server.Sockaddr()
	for len(records) > 0 && err == nil {
		level, end := Level(records[0]), recordHead+int(binary.BigEndian.Uint16(records[1:]))
		if s.options.Severity != nil {
			level = *s.options.Severity
		}
		s.message = fmt.Appendf(s.message[:0], "<%d>%s %s: ", s.options.Facility*8+int(level), stamp, s.options.Origin)
		s.message = append(s.message, records[recordHead:end]...)
		if err = unix.Sendto(s.fd, s.message, 0, to); err == unix.EINTR {
			err = nil
		} else {
			records = records[end:]
		}
	}
	return err
}

// Close sends what is waiting and closes the socket. A later line opens another.
func (s *Syslog) Close() {
	s.flush()
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.fd >= 0 {
		_ = unix.Close(s.fd) // nothing is buffered in it
		s.fd = -1
	}
}
