package side

import (
	"bytes"
	"crypto/tls"
	"encoding/gob"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"warmline/internal/tools/compare/probe"
	"warmline/internal/tools/compare/sandbox"
	"warmline/internal/tools/compare/standin"
)

// IsSide tells whether this process was started by [Start]. It must then do nothing but call [Main].
func IsSide() bool { return len(os.Args) == 2 && os.Args[1] == argument }

// Main serves the parent's requests until that goes away, and returns the exit status.
func Main() int {
	if err := sandbox.Check(); err != nil {
		fmt.Fprintln(os.Stderr, "warmline:", err)
		return 2
	}
	out := gob.NewEncoder(os.Stdout)
	if err := serve(gob.NewDecoder(os.Stdin), out); err != nil {
		_ = out.Encode(message{Failure: err.Error()})
		return 2
	}
	return 0
}

// A stage is all that runs in a side's process.
type stage struct {
	Plan
	network  *sandbox.Network
	backends standin.Backends
	names    standin.Names
	server   server
	facts    Facts
	last     *probe.Conn
	sessions map[probe.Endpoint]tls.ClientSessionCache
}

func serve(in *gob.Decoder, out *gob.Encoder) error {
	s := &stage{sessions: map[probe.Endpoint]tls.ClientSessionCache{}}
	if err := in.Decode(&s.Plan); err != nil {
		return err
	}
	if err := s.isolate(); err != nil {
		return notIsolated(err)
	}
	for _, step := range []func() error{s.prepareFiles, s.startNames, s.startBackends, s.startServer} {
		if err := step(); err != nil {
			return err
		}
	}
	next := message{Facts: s.facts}
	for out.Encode(next) == nil {
		var r probe.Request
		if in.Decode(&r) != nil {
			break
		}
		next = message{Result: s.exchange(&r)}
		if r.Twice {
			looped := next.Result.Looped
			next.Result = s.exchange(&r)
			next.Result.Looped = looped
		}
		if err := s.server.failure(); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) isolate() (err error) {
	err = sandbox.HideDescriptors()
	if err != nil {
		return err
	}
	s.network, err = sandbox.NewNetwork(s.OwnAddresses)
	if err != nil {
		return err
	}
	s.facts.Missing, err = sandbox.EnterFiles()
	return err
}

// send uses the last connection if it can, since handshakes would take most of the time.
func (s *stage) send(r *probe.Request) probe.Result {
	if s.last != nil {
		if s.Reuse && s.last.Suits(r) {
			if result := s.last.Send(r, s.Patience); result.Status != probe.NoResponse {
				return result
			}
			s.backends.Take() // the server may just have closed it
		}
		_ = s.last.Close()
	}
	conn, err := s.dial(r.Endpoint, r.Client)
	if err != nil {
		return probe.Result{Status: probe.Failure(err)}
	}
	if s.Reuse && s.sessions[r.Endpoint] == nil {
		s.sessions[r.Endpoint] = tls.NewLRUClientSessionCache(0)
	}
	s.last, err = probe.Open(conn, r, s.sessions[r.Endpoint], s.Patience)
	if err != nil {
		return probe.Result{Status: probe.Failure(err)}
	}
	return s.last.Send(r, s.Patience)
}

func (s *stage) exchange(r *probe.Request) probe.Result {
	s.backends.Take()
	before := connectionsAccepted()
	result := s.send(r)
	result.Looped = strings.HasPrefix(result.Status, "5") && connectionsAccepted()-before > loopLength
	time.Sleep(s.Settle)
	result.Visits = slices.DeleteFunc(s.backends.Take(), s.asksForDirectory)
	for i := range result.Visits {
		visit := &result.Visits[i]
		visit.Name = visit.Addr
		if addr, err := netip.ParseAddrPort(visit.Addr); err == nil && s.names.NameOf(addr.Addr()) != "" {
			visit.Name = fmt.Sprintf("%s:%d", s.names.NameOf(addr.Addr()), addr.Port())
		}
	}
	return result
}

// asksForDirectory tells an ACME client's visit, which no request has caused. It gets no directory, so it asks nothing else.
func (s *stage) asksForDirectory(visit probe.Visit) bool {
	return slices.ContainsFunc(s.Directories, func(text string) bool {
		directory, err := url.Parse(text)
		return err == nil && visit.Line == "GET "+directory.RequestURI() && visit.Get("Host") == directory.Host
	})
}

// loopLength is more connections than a server makes to itself for one request, unless that goes round in a circle.
const loopLength = 50

// connectionsAccepted counts those to the server's own addresses.
func connectionsAccepted() (count int) {
	const passiveOpens = 5
	table, _ := os.ReadFile("/proc/thread-self/net/snmp")
	_, values, _ := bytes.Cut(table, []byte("\nTcp: 1 "))
	if columns := bytes.SplitN(values, []byte(" "), passiveOpens+1); len(columns) > passiveOpens {
		count, _ = strconv.Atoi(string(columns[passiveOpens-1]))
	}
	return count
}

// dial connects from outside, unless one of the addresses is on loopback.
func (s *stage) dial(to probe.Endpoint, from netip.Addr) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: s.Patience}
	if to.Socket != "" {
		return dialer.Dial("unix", to.Socket)
	}
	addr := to.Addr.Addr()
	switch {
	case !addr.IsUnspecified():
	case from.IsLoopback():
		addr = from
	case addr.Is4():
		addr = sandbox.ServerV4
	default:
		addr = sandbox.ServerV6
	}
	connect := func() (err error) {
		conn, err = dialer.Dial("tcp", netip.AddrPortFrom(addr, to.Addr.Port()).String())
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // so that ports do not run out
		}
		return err
	}
	if addr.IsLoopback() || !from.IsValid() || from.IsLoopback() {
		err = connect()
		return conn, err
	}
	dialer.LocalAddr = &net.TCPAddr{IP: from.AsSlice()}
	err = s.network.Outside(connect)
	return conn, err
}
