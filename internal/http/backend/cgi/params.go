package cgi

import (
	"cmp"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/cgi"
	"warmline/internal/wire/header"
)

type param struct {
	name       string
	value      *session.Template
	ifNotEmpty bool
}

type params []param

func (g *Gateway) parseParam(c *conf.Call) (p param, err error) {
	p.name = c.Args[0]
	p.value, err = g.b.Template(c, c.Args[1])
	if err != nil {
		return p, err
	}
	return p, c.Params(c.Args[2:], conf.Params{"if_not_empty": conf.Present(&p.ifNotEmpty)})
}

// A Plan is how a location makes a request's parameters.
type Plan struct {
	set []param
	// withheld has the parameters that no field of the client's may become.
	withheld []string
}

func (g *Gateway) newPlan(written *params) *Plan {
	// Programs take HTTP_PROXY for the proxy of their own requests.
	plan := &Plan{set: slices.Clone(*written), withheld: []string{"HTTP_PROXY"}}
	if !slices.ContainsFunc(plan.set, func(p param) bool { return header.EqualFold(p.name, "HTTP_HOST") }) {
		plan.set = append(plan.set, param{"HTTP_HOST", g.b.MustTemplate("$host$is_request_port$request_port"), true})
	}
	for _, p := range plan.set {
		if header.HasPrefixFold(p.name, "HTTP_") {
			plan.withheld = append(plan.withheld, strings.ToUpper(p.name))
		}
	}
	return plan
}

// An Encoder appends one parameter in a protocol's form.
type Encoder func(dst []byte, name, value string) []byte

// AppendParams appends the parameters that are set, and then the client's fields.
func (plan *Plan) AppendParams(dst []byte, x *relay.Exchange, encode Encoder) []byte {
	r := x.R
	for i := range plan.set {
		p := &plan.set[i]
		if value := r.Expand(p.value); value != "" || !p.ifNotEmpty {
			dst = encode(dst, p.name, value)
		}
	}
	s := scratches.Get(r)
	s.linkRepeats(x.Fields)
	for i := range x.Fields {
		if s.links[i].repeat {
			continue
		}
		s.name = cgi.AppendParamName(s.name[:0], x.Fields[i].Name)
		if name := loop.View(s.name); !slices.Contains(plan.withheld, name) {
			dst = encode(dst, name, s.joined(r, x.Fields, i))
		}
	}
	return dst
}

// A link ties a field to the next of the same name, if next is not 0.
type link struct {
	next   int32
	repeat bool
}

// scratch is the memory for turning fields into parameters.
type scratch struct {
	name  []byte
	order []int32
	links []link
}

var scratches = httpd.NewSlot[scratch]()

// Reset implements [session.State].
func (*scratch) Reset() {}

// linkRepeats finds the repeated fields by sorting, since a client chooses how many there are.
func (s *scratch) linkRepeats(fields header.List) {
	s.order = s.order[:0]
	s.links = s.links[:0]
	for i := range fields {
		s.order = append(s.order, int32(i))
		s.links = append(s.links, link{})
	}
	slices.SortFunc(s.order, func(i, j int32) int {
		return cmp.Or(compareNames(fields[i].Name, fields[j].Name), int(i-j))
	})
	for k := 1; k < len(s.order); k++ {
		if i, j := s.order[k-1], s.order[k]; fields[i].Is(&fields[j]) {
			s.links[i].next = j
			s.links[j].repeat = true
		}
	}
}

// compareNames is some order in which names that differ only in case are equal.
func compareNames(a, b string) int {
	if len(a) != len(b) {
		return len(a) - len(b)
	}
	for i := range len(a) {
		if x, y := lower(a[i]), lower(b[i]); x != y {
			return int(x) - int(y)
		}
	}
	return 0
}

func lower(c byte) byte {
	if c-'A' < 26 {
		return c | 0x20
	}
	return c
}

// joined returns the values of a field and its repeats as one.
func (s *scratch) joined(r *httpd.Request, fields header.List, first int) string {
	f, separator := &fields[first], ", "
	if s.links[first].next == 0 {
		return f.Value
	} else if f.ID == header.Cookie {
		separator = "; "
	}
	size := len(f.Value)
	for i := s.links[first].next; i != 0; i = s.links[i].next {
		size += len(separator) + len(fields[i].Value)
	}
	text := append(r.Arena.Begin(size), f.Value...)
	for i := s.links[first].next; i != 0; i = s.links[i].next {
		text = append(append(text, separator...), fields[i].Value...)
	}
	return r.Arena.End(text)
}
