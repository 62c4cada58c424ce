package stream

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/regex"
	"warmline/internal/session"
	"warmline/internal/shared/probe"
	"warmline/internal/shared/upstreams"
)

// A healthCheck is one health_check directive, in NGINX Plus's syntax. It says what
// is sent and which answers pass. Package probe decides when, and keeps the verdicts.
type healthCheck struct {
	*probe.Check
	server    *Server
	variables *session.Variables
	network   engine.Network
	matchName string
	match     match
	timeout   time.Duration
}

// A match is a match block.
type match struct {
	send []byte
	// Either text or pattern is set, if an answer is expected.
	text    []byte
	pattern *regex.Regexp
}

func (m *match) expects() bool { return m.text != nil || m.pattern != nil }

type healthSettings struct{ timeout time.Duration }

type healthModule struct {
	b       *Builder
	checks  []*healthCheck
	matches map[string]*match
}

// DeclareHealthChecks adds health_check and match to a load.
func DeclareHealthChecks(b *Builder, backends *upstreams.Set) {
	m := &healthModule{b: b, matches: map[string]*match{}}
	section := conf.Declare(b.Schema, b.Kind.Module("upstream_hc"), []conf.Directive[healthSettings]{{
		Name: "health_check", In: conf.StreamServer,
		Set: conf.Each("[parameter ...]", 0, conf.Many, m.addCheck),
		Doc: "Connects to each server of the upstream now and then, and takes those that fail out; see [TCP and UDP](stream.md).",
	}, {
		Name: "health_check_timeout", In: b.Kind.AnyLevel, Default: "5s",
		Set: conf.Duration(func(s *healthSettings) *time.Duration { return &s.timeout }),
		Doc: "Longest time for one check.",
	}, {
		Name: "match", In: conf.Stream,
		Set: conf.Each("name", 1, 1, m.addMatch).Block(),
		Doc: "What a health check must `send`, and what it must `expect`.",
	}})
	b.Finish(func() error {
		if len(m.checks) == 0 {
			return nil
		}
		checks := probe.NewChecks(b.Builder, backends)
		for _, k := range m.checks {
			k.timeout = section.At(k.server.Scope).timeout
			b.Schema.Errors.Add(k.At, m.start(k, checks))
		}
		return nil
	})
}

func (m *healthModule) addCheck(_ *healthSettings, c *conf.Call) (err error) {
	k := &healthCheck{server: m.b.byScope[c.Scope], variables: m.b.Variables()}
	udp := false
	k.Check, err = probe.Parse(c, conf.Params{"match=": conf.Into(&k.matchName, conf.ParseText), "udp": conf.Present(&udp)})
	switch {
	case err != nil:
		return err
	case k.KeepAlive > 0:
		return c.InvalidParameter("keepalive_time").Hint("each check in the stream block has a connection of its own")
	case udp:
		k.network = engine.UDP
	}
	m.checks = append(m.checks, k)
	return nil
}

func (m *healthModule) start(k *healthCheck, checks *probe.Checks) error {
	p, named := k.server.proxy, m.matches[k.matchName]
	switch {
	case p == nil || p.block == nil:
		return k.At.Errorf("health check requires an upstream").Hint("the same server needs proxy_pass, without variables")
	case named != nil:
		k.match = *named
	case k.matchName != "":
		return k.At.Errorf(`match "%s" not found`, k.matchName).Hint(`define it in stream: match %s { send "..."; expect "..."; }`, k.matchName)
	}
	if k.network == engine.UDP && k.match.send == nil {
		k.match.send = []byte("nginx health check")
	}
	k.Name = fmt.Sprintf("%q %d %d %q", p.block.Name, k.network, k.Port, k.matchName)
	k.Log = k.server.ErrorLog
	k.Examine = k.examine
	checks.Add(k.Check, p.block)
	return nil
}

func (m *healthModule) addMatch(_ *healthSettings, c *conf.Call) error {
	if m.matches[c.Args[0]] != nil {
		return c.Errorf(`duplicate match "%s"`, c.Args[0])
	}
	block := &match{}
	m.matches[c.Args[0]] = block
	for _, line := range c.Block {
		if err := m.parseMatchLine(block, line); err != nil {
			return err
		}
	}
	return nil
}

func (m *healthModule) parseMatchLine(block *match, line *conf.Node) error {
	sends, expects := line.Name == "send" && block.send == nil, line.Name == "expect" && !block.expects()
	switch args := line.Args; {
	case line.IsBlock:
	case sends && len(args) == 1:
		block.send = unescapeHex(args[0])
		return nil
	case expects && len(args) == 1:
		block.text = unescapeHex(args[0])
		return nil
	case expects && len(args) == 2 && (args[0] == "~" || args[0] == "~*"):
		re, err := m.b.Regex(line.Pos, args[1], args[0] == "~*")
		if err == nil {
			block.pattern = re.Regexp
		}
		return err
	}
	return line.Errorf(`invalid "%s" in match`, line.Name).Hint(`write at most one of each: send "text"; and expect "text"; or expect ~ "pattern";`)
}

// unescapeHex turns each \xNN into its byte.
func unescapeHex(text string) []byte {
	const escapeSize = len(`\x00`)
	out := []byte{}
	for text != "" {
		if len(text) >= escapeSize && strings.HasPrefix(text, `\x`) {
			if n, err := strconv.ParseUint(text[2:escapeSize], 16, 8); err == nil {
				out = append(out, byte(n))
				text = text[escapeSize:]
				continue
			}
		}
		out = append(out, text[0])
		text = text[1:]
	}
	return out
}
