package requests

import (
	"fmt"
	"net/netip"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"warmline/internal/tools/compare/site"
)

// maxValues bounds the entries that are tried of one list of addresses or one map.
const maxValues = 8

// conditions makes requests that meet what a block tests: addresses, rewrites, methods, "if" and maps.
func (t *tour) conditions(l *site.Location, target string) {
	rules := l.Inherited("allow", "deny")
	for _, n := range rules[:min(len(rules), maxValues)] {
		t.from(n.Args[0], target)
	}
	nodes := l.Block
	if l == &t.server.Location {
		nodes = slices.Concat(nodes, l.Parent.Block)
	}
	for _, n := range nodes {
		switch {
		case len(n.Args) == 0:
		case n.Name == "rewrite":
			for _, uri := range paths(t.config.Compile("~"+n.Args[0]), "/") {
				t.get(escapePath(uri) + "?a=1")
			}
		case n.Name == "set_real_ip_from":
			t.from(n.Args[0], target, "X-Forwarded-For", "203.0.113.9", "X-Real-Ip", "203.0.113.8")
		case n.Name == "limit_except" || n.Name == "dav_methods":
			t.list.add(t.request("PUT", target))
		case n.Name == "if":
			t.meet(strings.Fields(strings.TrimSuffix(strings.TrimPrefix(strings.Join(n.Args, " "), "("), ")")), target)
		}
		if !n.IsBlock {
			t.mapsOf(n.Args, target)
		}
	}
}

func (t *tour) from(network, target string, fields ...string) {
	addr, err := netip.ParseAddr(network)
	if prefix, notPrefix := netip.ParsePrefix(network); notPrefix == nil {
		addr = prefix.Masked().Addr()
		err = nil
		if !prefix.IsSingleIP() {
			addr = addr.Next()
		}
	}
	if err == nil && usable(addr) {
		r := t.request("GET", target, fields...)
		r.Client = addr
		t.list.add(r)
	}
}

// usable tells whether a client can be given an address.
func usable(addr netip.Addr) bool {
	return (addr.IsGlobalUnicast() || addr.IsLoopback()) && !addr.Is4In6() && addr.Zone() == ""
}

// meet makes the condition of an "if" true, or if that is negated, false.
func (t *tour) meet(words []string, target string) {
	switch {
	case len(words) == 1:
		t.with(words[0], "1", target)
	case len(words) >= 3:
		value := strings.Join(words[2:], " ")
		if operator := strings.TrimPrefix(words[1], "!"); strings.HasPrefix(operator, "~") {
			value = operator + value
		}
		t.with(words[0], value, target)
	}
	t.mapsOf(words, target)
}

// mapsOf tries the entries of the maps whose variables are among the words.
func (t *tour) mapsOf(words []string, target string) {
	for _, name := range site.VariablesIn(words) {
		block := t.config.Variables[name]
		if block == nil {
			continue
		}
		tried := 0
		for entry := range block.Entries() {
			tried++
			if tried > maxValues {
				break
			}
			if block.Name == "geo" {
				t.from(entry.Name, target)
			} else if entry.Name != "default" && len(entry.Args) == 1 {
				t.with(block.Args[0], entry.Name, target)
			}
		}
	}
}

var (
	token     = regexp.MustCompile(`^[\w-]{1,32}$`)
	method    = regexp.MustCompile(`^[A-Z_-]{1,20}$`)
	printable = regexp.MustCompile(`^[ -~]+$`)
	// framing are the fields that the client decides itself.
	framing = []string{"Host", "Content-Length", "Transfer-Encoding", "Expect"}
)

// with makes requests in which a variable has a value, or one that matches a pattern that begins with "~".
func (t *tour) with(variable, value, target string) {
	values := []string{value}
	if strings.HasPrefix(value, "~") {
		values = samples(t.config.Compile(value))
	}
	kind, name, _ := strings.Cut(variable, "_")
	field := textproto.CanonicalMIMEHeaderKey(strings.ReplaceAll(name, "_", "-"))
	for _, text := range values[:min(len(values), 2)] {
		switch {
		case !printable.MatchString(text):
		case variable == "$request_method" && method.MatchString(text):
			t.list.add(t.request(text, target))
		case variable == "$uri" || variable == "$request_uri":
			t.get(escapeTarget("/" + strings.TrimPrefix(text, "/")))
		case variable == "$args" || variable == "$query_string":
			t.get(escapeTarget(target + "?" + text))
		case variable == "$remote_addr":
			t.from(text, target)
		case !token.MatchString(name):
		case kind == "$arg":
			t.get(escapeTarget(target + "?" + name + "=" + text))
		case kind == "$cookie":
			t.get(target, "Cookie", name+"="+text)
		case kind == "$http" && !slices.Contains(framing, field):
			t.get(target, field, text)
		}
	}
}

// escapeTarget encodes only what cannot stand in a request line.
func escapeTarget(target string) string {
	var out []byte
	for _, b := range []byte(target) {
		if b <= ' ' || b >= 0x7f || b == '#' {
			out = fmt.Appendf(out, "%%%02X", b)
		} else {
			out = append(out, b)
		}
	}
	return string(out)
}
