// Package check says, from a configuration's text alone, which locations reuse their backend connections.
//
// It reads the parsed tree and not a loaded configuration, since it must also
// answer for nginx, for directives that warmline lacks, and for parts of files.
package check

import (
	"fmt"
	"slices"

	"warmline/internal/conf"
)

// A Target is the program that runs the configuration.
type Target string

// The targets. nginx's defaults changed in 1.29.7, so these two stand for the releases before and since.
const (
	OldNginx Target = "nginx-1.22"
	NewNginx Target = "nginx-1.31"
	Warmline Target = "warmline"
)

// Targets lists them all.
var Targets = []Target{OldNginx, NewNginx, Warmline}

// A Report is the answer for one configuration. Its JSON names are published.
type Report struct {
	File      string     `json:"file"`
	Target    Target     `json:"target"`
	Locations []Location `json:"locations"`
	// Warnings do not stop reuse, or are about the whole configuration.
	Warnings []Finding `json:"warnings"`
	// Obstacles are what warmline would refuse.
	Obstacles []Finding `json:"obstacles"`
	// Defeated tells that a pool which the configuration asks for is not used.
	Defeated bool `json:"defeated"`
}

// Reuse says which of a location's requests leave their connection for the next.
type Reuse string

// The answers.
const (
	Always    Reuse = "always"
	Sometimes Reuse = "sometimes"
	Never     Reuse = "never"
)

// A Location is one directive that passes requests on.
type Location struct {
	Server   string `json:"server"`
	Location string `json:"location"`
	Pass     string `json:"pass"`
	Where    string `json:"where"`
	Reuse    Reuse  `json:"reuse"`
	// Causes are all that must change for Reuse to be Always.
	Causes []Finding `json:"causes"`
}

// A Finding blames one line. Text between backticks is configuration.
type Finding struct {
	Kind    Kind   `json:"kind"`
	Summary string `json:"summary"`
	// When lists the kinds of request that it applies to, unless that is all.
	When  []string `json:"when,omitempty"`
	Where string   `json:"where,omitempty"`
	Line  string   `json:"line,omitempty"`
	Fix   string   `json:"fix,omitempty"`
	// Defeats tells that the configuration asks for the pool that this stops.
	Defeats bool `json:"defeats,omitempty"`
}

// A Kind names a finding, for programs.
type Kind string

// The causes of no reuse.
const (
	NoUpstream        Kind = "no_upstream"
	NoKeepalive       Kind = "no_keepalive"
	KeepaliveOff      Kind = "keepalive_off"
	KeepaliveTooEarly Kind = "keepalive_before_method"
	HTTP10            Kind = "http_1_0"
	ConnectionClose   Kind = "connection_close"
	HeadersDiscarded  Kind = "headers_discarded" // a warning where it does not stop reuse
	NoKeepConn        Kind = "no_fastcgi_keep_conn"
	NoRetry           Kind = "next_upstream_off"
	Unpoolable        Kind = "protocol"
	Rejected          Kind = "rejected"
)

// The warnings, and the kind of every obstacle.
const (
	FixedUpgrade   Kind = "fixed_upgrade"
	TooManyIdle    Kind = "worker_connections"
	SharedTLS      Kind = "shared_tls"
	MixedProtocols Kind = "mixed_protocols"
	RSAOnly        Kind = "rsa_only"
	Incomplete     Kind = "incomplete"
	Unsupported    Kind = "unsupported"
)

// maxCases limits the kinds of request that are told apart for one location.
const maxCases = 10_000

const giveItAll = "Give the whole configuration, as with `nginx -T | warmline check`."

// A checker is one run.
type checker struct {
	*Report
	http       *scope
	upstreams  map[string]*upstream
	inOrder    []*upstream
	byServer   map[string]*upstream // those with keepalive, by their servers' addresses
	selectors  map[string]*selector
	lines      lineIndex
	hasWarning map[findingKey]bool
}

type findingKey struct {
	kind           Kind
	where, summary string
}

func (f *Finding) key() findingKey { return findingKey{f.Kind, f.Where, f.Summary} }

// Run checks the configuration at path. It fails only if that cannot be read or parsed.
func Run(source conf.Source, path string, target Target) (*Report, conf.Errors) {
	files := &lenientSource{Source: source}
	tree, errs := conf.Parse(files, path, "")
	missing, errs := splitMissing(tree, errs)
	if len(errs) > 0 {
		return nil, errs
	}
	c := &checker{
		Report:    &Report{File: path, Target: target, Locations: []Location{}, Warnings: []Finding{}},
		upstreams: map[string]*upstream{}, byServer: map[string]*upstream{}, selectors: map[string]*selector{},
		lines: lineIndex{}, hasWarning: map[findingKey]bool{},
	}
	for _, e := range missing {
		c.warn(c.finding(Incomplete, e.Pos, e.Message+". The answers leave that file out.",
			giveItAll))
	}
	main, level := asMain(tree.Nodes)
	if level != conf.Main {
		c.warn(Finding{Kind: Incomplete,
			Summary: fmt.Sprintf("This is only the inside of the `%s` block. The answers assume defaults around it.", level),
			Fix:     giveItAll})
	}
	c.http = main.enter(main.first("http"))
	if c.http != nil {
		c.readHTTP()
		c.checkSharing()
		c.checkIdleTotal(main)
		c.checkCertificates(source)
	}
	for i := 0; i < len(files.emptyMasks) && len(c.Locations) == 0; i++ {
		c.warn(Finding{Kind: Incomplete, Summary: fmt.Sprintf("`include %s` matches no file here.", files.emptyMasks[i]), Fix: giveItAll})
	}
	c.Obstacles = c.obstacles(tree, level, files.unread)
	return c.Report, nil
}

func (c *checker) readHTTP() {
	for _, n := range c.http.nodes {
		switch {
		case !n.IsBlock || len(n.Args) == 0:
		case n.Name == "upstream":
			c.addUpstream(n)
		case n.Name == "map" || n.Name == "geo" || n.Name == "split_clients":
			s := newSelector(n)
			c.selectors[s.variable] = s
		}
	}
	for _, n := range c.http.all("server") {
		server := c.http.enter(n)
		c.walk(server, newScript(server))
	}
}

func (c *checker) walk(s *scope, sets *script) {
	for _, n := range s.nodes {
		switch protocol, passes := protocols[n.Name]; {
		case passes && len(n.Args) == 1:
			c.checkRoute(&route{checker: c, scope: s, pass: n, protocol: protocol, script: sets})
		case n.IsBlock && slices.Contains([]string{"location", "if", "limit_except"}, n.Name):
			c.walk(s.enter(n), sets)
		}
	}
}

func (c *checker) finding(kind Kind, at conf.Pos, summary, fix string) Finding {
	return Finding{Kind: kind, Summary: summary, Where: at.String(), Line: c.lines.text(at), Fix: fix}
}

func (c *checker) warn(f Finding) {
	if !c.hasWarning[f.key()] {
		c.hasWarning[f.key()], c.Warnings = true, append(c.Warnings, f)
	}
}
