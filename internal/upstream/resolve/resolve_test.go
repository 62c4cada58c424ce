package resolve

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"

	"warmline/internal/loop"
)

func owned(name string, ttl uint32, body dns.ResourceBody) dns.Resource {
	return dns.Resource{Header: dns.ResourceHeader{Name: dns.MustNewName(name), Class: dns.ClassINET, TTL: ttl}, Body: body}
}

func address(name string, last byte) dns.Resource {
	return owned(name, 60, &dns.AResource{A: [4]byte{127, 0, 0, last}})
}

func alias(name, of string, ttl uint32) dns.Resource {
	return owned(name, ttl, &dns.CNAMEResource{CNAME: dns.MustNewName(of)})
}

func answering(q dns.Message, answers ...dns.Resource) dns.Message {
	q.Response = true
	q.Answers = answers
	return q
}

// serve runs a name server, and returns a resolver that asks it for IPv4 addresses.
func serve(t *testing.T, respond func(q dns.Message, from netip.AddrPort) []dns.Message) *Resolver {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for packet := make([]byte, 512); ; {
			var q dns.Message
			n, from, err := conn.ReadFromUDPAddrPort(packet)
			if err != nil || q.Unpack(packet[:n]) != nil {
				return
			}
			for _, m := range respond(q, from) {
				reply, _ := m.Pack()
				_, _ = conn.WriteToUDPAddrPort(reply, from)
			}
		}
	}()
	return &Resolver{Servers: []netip.AddrPort{conn.LocalAddr().(*net.UDPAddr).AddrPort()}, NoIPv6: true}
}

func lookup(r *Resolver, name string, timeout time.Duration) *Answer {
	answers := make(chan *Answer, 1)
	r.Lookup(Name{Text: name}, timeout, func(a *Answer) { answers <- a })
	return <-answers
}

func wantAddrs(t *testing.T, a *Answer, want string) {
	t.Helper()
	if a.Err != nil || fmt.Sprint(a.Targets[0].Addrs) != want {
		t.Fatalf("got %+v, want %s", a, want)
	}
}

func TestOnlyTheAnswerToTheQuestionCounts(t *testing.T) {
	r := serve(t, func(q dns.Message, _ netip.AddrPort) []dns.Message {
		otherID, otherName, otherType, echo := answering(q, address("a.test.", 66)), answering(q, address("a.test.", 66)), answering(q), q
		otherID.ID++
		otherName.Questions = []dns.Question{{Name: dns.MustNewName("b.test."), Type: dns.TypeA, Class: dns.ClassINET}}
		otherType.Questions = []dns.Question{{Name: q.Questions[0].Name, Type: dns.TypeAAAA, Class: dns.ClassINET}}
		return []dns.Message{otherID, otherName, otherType, echo,
			answering(q, address("C.test.", 3), address("unasked.test.", 66), alias("a.test.", "c.test.", 5), address("c.test.", 2))}
	})
	answer := lookup(r, "a.test", time.Minute)
	wantAddrs(t, answer, "[127.0.0.2 127.0.0.3]")
	if answer.Expires > loop.Clock()+5*time.Second {
		t.Fatal("the answer outlives its CNAME")
	}
	name := Name{Text: "a.test"}
	if r.Cached(name, answer.Expires-1) != answer || r.Cached(name, answer.Expires) != nil {
		t.Fatal("the answer is not kept for exactly its TTL")
	}
	if n := testing.AllocsPerRun(10, func() { r.Cached(name, 0) }); n != 0 {
		t.Fatalf("reading the cache allocates %v times", n)
	}
}

func TestIDsAndPortsVary(t *testing.T) {
	var mu sync.Mutex
	idSteps, portSteps := map[uint16]bool{}, map[uint16]bool{}
	var id, port uint16
	r := serve(t, func(q dns.Message, from netip.AddrPort) []dns.Message {
		mu.Lock()
		defer mu.Unlock()
		idSteps[q.ID-id], portSteps[from.Port()-port], id, port = true, true, q.ID, from.Port()
		return []dns.Message{answering(q)}
	})
	for range 20 {
		if err := lookup(r, "a.test", time.Minute).Err; err != ErrNotFound {
			t.Fatal(err)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if len(idSteps) < 15 || len(portSteps) < 15 {
		t.Fatalf("steps between IDs: %v; between ports: %v", idSteps, portSteps)
	}
}

func TestAliasesAreFollowedButNotForEver(t *testing.T) {
	r := serve(t, func(q dns.Message, _ netip.AddrPort) []dns.Message {
		records := map[string]dns.Resource{
			"a.test.": alias("a.test.", "b.test.", 60), "b.test.": address("b.test.", 2), "loop.test.": alias("loop.test.", "loop.test.", 60),
		}
		return []dns.Message{answering(q, records[q.Questions[0].Name.String()])}
	})
	wantAddrs(t, lookup(r, "a.test", time.Minute), "[127.0.0.2]")
	if err := lookup(r, "loop.test", time.Minute).Err; err != errAliases {
		t.Fatal(err)
	}
}

func TestASilentServerIsPassedOver(t *testing.T) {
	t.Parallel()
	r := serve(t, func(dns.Message, netip.AddrPort) []dns.Message { return nil })
	if err := lookup(r, "a.test", 10*time.Millisecond).Err; !errors.Is(err, ErrTimeout) {
		t.Fatal(err)
	}
	r.turn.Store(0)
	r.Servers = append(r.Servers, serve(t, func(q dns.Message, _ netip.AddrPort) []dns.Message {
		return []dns.Message{answering(q, address("a.test.", 2))}
	}).Servers...)
	wantAddrs(t, lookup(r, "a.test", time.Minute), "[127.0.0.2]")
}

func TestLookupsAndAnswersAreLimited(t *testing.T) {
	r := &Resolver{waiting: map[Name][]func(*Answer){}}
	for i := range maxLookups {
		r.waiting[Name{Text: fmt.Sprint(i)}] = []func(*Answer){nil}
	}
	if err := lookup(r, "another", time.Minute).Err; err != errBusy {
		t.Fatal(err)
	}
	for i := range 2 * maxCached {
		r.finish(Name{Text: fmt.Sprint(i)}, &Answer{Expires: loop.Clock() + time.Hour})
	}
	kept := 0
	for range r.cache.Range {
		kept++
	}
	if kept != r.cached || kept > maxCached || kept < maxCached/2 {
		t.Fatalf("%d answers are kept, and %d counted", kept, r.cached)
	}
}

func FuzzReply(f *testing.F) {
	q := query{id: 7, name: "a.test.", kind: dns.TypeA}
	asked := dns.Message{Header: dns.Header{ID: q.id}, Questions: []dns.Question{{Name: dns.MustNewName(q.name), Type: q.kind, Class: dns.ClassINET}}}
	seed, _ := new(answering(asked, alias("a.test.", "b.test.", 5), address("b.test.", 2))).Pack()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, packet []byte) {
		r, err := q.parse(packet)
		if err == nil && (packet[0] != 0 || packet[1] != 7 || r.ttl < 0 || r.ttl > longestTTL || len(r.services) > 0) {
			t.Fatalf("accepted %+v", r)
		}
	})
}

func TestANameThatIsDeniedForOneKindOfAddress(t *testing.T) {
	r := serve(t, func(q dns.Message, _ netip.AddrPort) []dns.Message {
		switch question := q.Questions[0]; {
		case question.Type == dns.TypeA && question.Name.String() == "a.test.":
			return []dns.Message{answering(q, address("a.test.", 2))}
		case question.Type == dns.TypeA && question.Name.String() == "alias.test.":
			return []dns.Message{answering(q, alias("alias.test.", "a.test.", 60))}
		}
		q.RCode = dns.RCodeNameError
		return []dns.Message{answering(q)}
	})
	r.NoIPv6 = false
	for _, name := range []string{"a.test", "alias.test"} {
		began := loop.Clock()
		answer := lookup(r, name, time.Minute)
		wantAddrs(t, answer, "[127.0.0.2]")
		if answer.Expires < began+time.Minute {
			t.Errorf("%s is not kept for its TTL", name)
		}
	}
	if err := lookup(r, "other.test", time.Minute).Err; err != ErrNotFound {
		t.Fatal(err)
	}
}

func TestATTLOfZeroServesForASecond(t *testing.T) {
	r := serve(t, func(q dns.Message, _ netip.AddrPort) []dns.Message {
		return []dns.Message{answering(q, owned("a.test.", 0, &dns.AResource{A: [4]byte{127, 0, 0, 2}}))}
	})
	began := loop.Clock()
	if expires := lookup(r, "a.test", time.Minute).Expires; expires < began+time.Second || expires > loop.Clock()+time.Second {
		t.Fatalf("it expires after %v", expires-began)
	}
}
