package resolve

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"warmline/internal/wire/header"
)

// A Code is a name server's refusal.
type Code dnsmessage.RCode

// ErrNotFound means that a name does not exist, or has no records of the kind asked for.
const ErrNotFound = Code(dnsmessage.RCodeNameError)

func (c Code) Error() string {
	text, known := map[Code]string{1: "Format error", 2: "Server failure", 3: "Host not found", 4: "Unimplemented", 5: "Operation refused"}[c]
	if !known {
		text = "Unknown error"
	}
	return fmt.Sprintf("%d: %s", c, text)
}

var (
	errUnrelated = errors.New("the reply is to another question")
	errTruncated = errors.New("the reply is truncated")
)

// A query is one question as it is sent.
type query struct {
	id     uint16
	name   string // in lower case, with the final dot
	kind   dnsmessage.Type
	packet []byte
}

func newQuery(name string, kind dnsmessage.Type) (q query, err error) {
	var id [2]byte
	rand.Read(id[:])
	q = query{id: binary.BigEndian.Uint16(id[:]), name: strings.TrimSuffix(header.Lower(name), ".") + ".", kind: kind}
	question := dnsmessage.Question{Type: kind, Class: dnsmessage.ClassINET}
	question.Name, err = dnsmessage.NewName(q.name)
	if err != nil {
		return q, err
	}
	message := dnsmessage.Message{Header: dnsmessage.Header{ID: q.id, RecursionDesired: true}, Questions: []dnsmessage.Question{question}}
	q.packet, err = message.Pack()
	return q, err
}

// A reply is what a server said of a query's name, or of the names that it is an alias for.
type reply struct {
	code     Code
	addrs    []netip.Addr
	services []dnsmessage.SRVResource
	// alias is the last name that CNAME records led to, or "".
	alias string
	// ttl is the shortest of the records used.
	ttl time.Duration
}

const (
	longestTTL = 7 * 24 * time.Hour
	// mostAliases is the longest chain of CNAME records followed, in one reply and among replies.
	mostAliases = 16
)

// parse reads a packet that should answer the query.
func (q *query) parse(packet []byte) (reply, error) {
	var p dnsmessage.Parser
	head, err := p.Start(packet)
	if err != nil || !head.Response || head.ID != q.id || head.OpCode != 0 {
		return reply{}, errUnrelated
	}
	questions, err := p.AllQuestions()
	if err != nil || len(questions) != 1 || questions[0].Type != q.kind || questions[0].Class != dnsmessage.ClassINET ||
		!header.EqualFold(questions[0].Name.String(), q.name) {
		return reply{}, errUnrelated
	}
	if head.Truncated {
		return reply{}, errTruncated
	}
	if head.RCode != dnsmessage.RCodeSuccess {
		return reply{code: Code(head.RCode)}, nil
	}
	records, err := q.readAnswers(&p)
	if err != nil {
		return reply{}, fmt.Errorf("malformed reply: %w", err)
	}
	return q.follow(records), nil
}

// A record is an answer of the query's kind, or a CNAME.
type record struct {
	ttl  time.Duration
	body dnsmessage.ResourceBody
}

// readAnswers returns the records that may matter, by their owner's name.
func (q *query) readAnswers(p *dnsmessage.Parser) (map[string][]record, error) {
	records := map[string][]record{}
	for {
		head, err := p.AnswerHeader()
		switch {
		case err == dnsmessage.ErrSectionDone:
			return records, nil
		case err != nil:
		case head.Class != dnsmessage.ClassINET || head.Type != q.kind && head.Type != dnsmessage.TypeCNAME:
			err = p.SkipAnswer()
		case head.Type == dnsmessage.TypeA && head.Length != 4, head.Type == dnsmessage.TypeAAAA && head.Length != 16:
			err = errors.New("address of the wrong size")
		default:
			var answer dnsmessage.Resource
			answer, err = p.Answer()
			owner := header.Lower(head.Name.String())
			// A TTL with its top bit set stands for 0.
			records[owner] = append(records[owner], record{time.Duration(max(int32(head.TTL), 0)) * time.Second, answer.Body})
		}
		if err != nil {
			return nil, err
		}
	}
}

// follow takes the records of the name and of its aliases. Those of any other name were not asked for.
func (q *query) follow(records map[string][]record) reply {
	r := reply{ttl: longestTTL}
	for name, hops := q.name, 0; name != "" && hops <= mostAliases; hops++ {
		owned := records[name]
		delete(records, name)
		name = ""
		for _, record := range owned {
			r.ttl = min(r.ttl, record.ttl)
			switch body := record.body.(type) {
			case *dnsmessage.AResource:
				r.addrs = append(r.addrs, netip.AddrFrom4(body.A))
			case *dnsmessage.AAAAResource:
				r.addrs = append(r.addrs, netip.AddrFrom16(body.AAAA))
			case *dnsmessage.SRVResource:
				r.services = append(r.services, *body)
			case *dnsmessage.CNAMEResource:
				name = header.Lower(body.CNAME.String())
				r.alias = name
			}
		}
	}
	return r
}
