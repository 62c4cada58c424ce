package standin

import (
	"crypto/sha256"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// Names is a name server that knows every name.
type Names struct{ given sync.Map }

// addressOf makes an address of a name, the same in every process. The range is a reserved one.
func addressOf(name string) netip.Addr {
	sum := sha256.Sum256([]byte(name))
	return netip.AddrFrom4([4]byte{240 | sum[0]&7, sum[1], sum[2], sum[3]})
}

// NameOf returns the name that an address was given out for, or "".
func (n *Names) NameOf(addr netip.Addr) string {
	value, _ := n.given.Load(addr)
	name, _ := value.(string)
	return name
}

// Serve answers on a socket from now on.
func (n *Names) Serve(conn net.PacketConn) {
	go func() {
		query := make([]byte, 1500)
		for {
			length, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			if response, err := n.answer(query[:length]); err == nil {
				_, _ = conn.WriteTo(response, from)
			}
		}
	}()
}

func (n *Names) answer(query []byte) ([]byte, error) {
	var m dnsmessage.Message
	if err := m.Unpack(query); err != nil {
		return nil, err
	}
	m.Response = true
	m.RecursionAvailable = true
	m.Additionals = nil
	for _, q := range m.Questions {
		name := strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))
		record := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 3600}}
		switch q.Type {
		case dnsmessage.TypeA:
			addr := addressOf(name)
			n.given.Store(addr, name)
			record.Body = &dnsmessage.AResource{A: addr.As4()}
		case dnsmessage.TypeSRV:
			record.Body = &dnsmessage.SRVResource{Weight: 1, Port: 80, Target: q.Name}
		default:
			continue
		}
		m.Answers = append(m.Answers, record)
	}
	return m.Pack()
}
