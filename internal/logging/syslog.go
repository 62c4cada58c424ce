package logging

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

const (
	// longestDatagram fits UDP, with room for the header.
	longestDatagram = 64000
	// syslogPause lets a busy log's lines gather, so that the sender is not woken for each.
	syslogPause = 5 * time.Millisecond
	// syslogTimeout is how long a local server may take nothing before it counts as gone.
	syslogTimeout = 10 * time.Second
	// A record in a queue is a level and a length, then the line.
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
	backlog
	writer
	// due tells that a pass will come for the lines in the queues.
	due    atomic.Bool
	closed atomic.Bool

	// The rest is the writer's.
	fd             int
	spare, message []byte
	failing        bool
	// silent tells that the server has let syslogTimeout pass, and has taken nothing since.
	silent bool
}

// NewSyslog returns a sink for the given number of loops. It opens its socket when it first needs it.
func NewSyslog(options SyslogOptions, loops int) *Syslog {
	s := &Syslog{options: options, fd: -1}
	s.queues = make([]queue, max(loops, 1))
	s.pass = s.sendAll
	return s
}

// Append implements [Sink].
func (s *Syslog) Append(loopID int, level Level, line []byte) bool {
	line = bytes.TrimSuffix(line[:min(len(line), longestDatagram)], []byte("\n"))
	q := s.queue(loopID)
	q.mu.Lock()
	q.lines = append(binary.BigEndian.AppendUint16(append(q.lines, byte(level)), uint16(len(line))), line...)
	q.unwritten.Add(int64(recordHead + len(line)))
	q.mu.Unlock()
	if s.due.Load() {
		return false
	}
	s.due.Store(true)
	s.start()
	return true
}

// AppendOn implements [Sink].
func (s *Syslog) AppendOn(l *loop.Loop, line []byte) bool {
	l.ExpectSystemCalls()
	return s.Append(l.ID, Info, line)
}

// sendAll is the writer's pass.
func (s *Syslog) sendAll() {
	s.due.Store(false)
	var failure error
	busy := false
	for i := range s.queues {
		records := s.queues[i].take(s.spare)
		busy = busy || len(records) > 0
		failure = cmp.Or(s.sendRecords(&s.queues[i], records), failure)
		s.spare = reusable(records)
	}
	if s.dropped.Swap(0) > 0 {
		failure = unix.ENOBUFS
	}
	// Once for each outage: the report may itself come here.
	if failure != nil && !s.failing && s.Trouble != nil {
		s.Trouble(failure)
	}
	if s.closed.Load() && s.fd >= 0 {
		_ = unix.Close(s.fd) // nothing is buffered in it
		s.fd = -1
	}
	if busy {
		s.failing = failure != nil
	}
	if s.due.Load() {
		time.Sleep(syslogPause)
	}
}

func (s *Syslog) sendRecords(q *queue, records []byte) (failure error) {
	stamp, to := time.Now().Format(time.Stamp), s.options.Server.Sockaddr()
	for len(records) > 0 {
		level, end := Level(records[0]), recordHead+int(binary.BigEndian.Uint16(records[1:]))
		if s.options.Severity != nil {
			level = *s.options.Severity
		}
		s.message = fmt.Appendf(s.message[:0], "<%d>%s %s: ", s.options.Facility*8+int(level), stamp, s.options.Origin)
		s.message = append(s.message, records[recordHead:end]...)
		failure = cmp.Or(s.send(to), failure)
		records = records[end:]
		q.written(end)
	}
	return failure
}

// send sends the message. The socket is not connected, so a server that restarts is simply found again.
func (s *Syslog) send(to unix.Sockaddr) error {
	if s.fd < 0 {
		fd, err := unix.Socket(s.options.Server.Family(), unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		s.fd = fd
		timeout := unix.NsecToTimeval(int64(syslogTimeout))
		_ = unix.SetsockoptTimeval(s.fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout) // every socket has the option
	}
	flags := 0
	if s.silent {
		flags = unix.MSG_DONTWAIT
	}
	err := unix.Sendto(s.fd, s.message, flags, to)
	for err == unix.EINTR {
		err = unix.Sendto(s.fd, s.message, flags, to)
	}
	s.silent = err == unix.EAGAIN
	return err
}

// Close has the socket closed once what is waiting is sent. It does not block.
func (s *Syslog) Close() {
	s.closed.Store(true)
	s.start()
}
