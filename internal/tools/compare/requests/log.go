package requests

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"io"
	"net/netip"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/tools/accesslog"
	"warmline/internal/tools/compare/probe"
	"warmline/internal/tools/compare/site"
)

// Bounds on what is kept of a log.
const (
	// MaxKinds is how many kinds are told apart in full. Past it, only a new location or method makes a kind, up to
	// twice as many.
	MaxKinds  = 10_000
	maxShapes = 20_000
	maxValue  = 4 << 10
)

// A Sampler keeps one request for each kind of line in access logs.
type Sampler struct {
	Lines, Skipped, Kinds int

	list   *List
	config *site.Config
	// ways has a request for each server, and ports one endpoint for each address, with TLS first.
	ways   map[*site.Server]probe.Request
	ports  []probe.Endpoint
	kinds  map[kind]bool
	shapes map[shape]bool
	// kept has the requests of the log that is being read.
	kept []probe.Request
	// byAddress tells that the configuration treats clients by their address.
	byAddress bool
}

// A shape is what a line shows of a request's kind.
type shape struct {
	method, status, extension string
	// folder is set only while the server is not known.
	folder            string
	query, odd, slash bool
}

type kind struct {
	location *site.Location
	tls      bool
	shape
}

// NewSampler returns a sampler that adds to a list.
func NewSampler(list *List, c *site.Config) *Sampler {
	s := &Sampler{list: list, config: c, ways: map[*site.Server]probe.Request{}, kinds: map[kind]bool{}, shapes: map[shape]bool{}}
	for _, server := range c.Servers {
		if ways := waysTo(c, server); ways != nil {
			s.ways[server] = ways[max(0, slices.IndexFunc(ways, func(r probe.Request) bool { return r.TLS }))]
		}
	}
	s.byAddress = c.Uses("geo", "set_real_ip_from")
	for n := range site.Walk(c.Main) {
		s.byAddress = s.byAddress || (n.Name == "allow" || n.Name == "deny") && !slices.Contains(n.Args, "all") ||
			(n.Name == "if" || n.Name == "map") && strings.Contains(strings.Join(n.Args, ""), "remote_addr")
	}
	all := c.Endpoints()
	for _, secure := range []bool{true, false} {
		s.ports = append(s.ports, slices.DeleteFunc(slices.Clone(all), func(e probe.Endpoint) bool { return e.TLS != secure })...)
	}
	return s
}

// Read takes the lines of one log. format is as for [accesslog.Formats.For].
func (s *Sampler) Read(name string, input io.Reader, format string) error {
	format, err := accesslog.FormatsOf(s.config.Main.Block).For(format, name)
	if err != nil {
		return err
	}
	written := accesslog.NewTextFormat(cmp.Or(format, accesslog.Combined))
	writers := s.writersOf(name)
	lines, skipped := s.Lines, s.Skipped
	var fields accesslog.Fields
	err = accesslog.Read(input, func(line accesslog.Line) error {
		s.Lines++
		fields = accesslog.Fields{}
		whole := written.Split(line.Text, &fields) || accesslog.JSONFormat{}.Split(line.Text, &fields)
		if !whole || !s.take(&fields, writers) {
			s.Skipped++
		}
		return nil
	})
	if err != nil && !errors.Is(err, accesslog.ErrCutShort) {
		return err
	}
	// Requests for one host in a row can share a connection.
	slices.SortStableFunc(s.kept, func(a, b probe.Request) int { return strings.Compare(a.Host, b.Host) })
	for _, r := range s.kept {
		s.list.add(r)
	}
	s.kept = nil
	if s.Lines > lines && s.Lines-lines == s.Skipped-skipped {
		return errors.New("no line has a request in the log's format; name that with --format")
	}
	return nil
}

// writersOf returns the servers that write to a log, or all if none seems to.
func (s *Sampler) writersOf(name string) []*site.Server {
	writers := slices.DeleteFunc(slices.Clone(s.config.Servers), func(server *site.Server) bool {
		return !slices.ContainsFunc(server.Inherited("access_log"), func(n *conf.Node) bool {
			return strings.HasPrefix(filepath.Base(name), filepath.Base(n.Args[0]))
		})
	})
	if len(writers) == 0 {
		return s.config.Servers
	}
	return writers
}

// logEscapes are those of nginx's three ways to write a log.
var logEscapes = regexp.MustCompile(`\\(x[0-9A-F]{2}|["\\/])`)

func text(value []byte) string {
	if string(value) == "-" || len(value) > maxValue {
		return ""
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value)
	}
	return logEscapes.ReplaceAllStringFunc(string(value), func(escape string) string {
		if raw, err := hex.DecodeString(escape[2:]); err == nil && len(raw) == 1 {
			return string(raw)
		}
		return escape[1:]
	})
}

func requestLine(f *accesslog.Fields) (verb, target string) {
	verb, rest, _ := strings.Cut(text(f[accesslog.RequestLine]), " ")
	target, _, _ = strings.Cut(rest, " HTTP/")
	target = cmp.Or(target, text(f[accesslog.Target]))
	if target == "" {
		target = strings.TrimSuffix(text(f[accesslog.Path])+"?"+text(f[accesslog.Query]), "?")
	}
	if f[accesslog.RequestLine] == nil {
		verb = cmp.Or(text(f[accesslog.Method]), "GET")
	}
	return verb, target
}

func (s *Sampler) take(f *accesslog.Fields, writers []*site.Server) bool {
	verb, target := requestLine(f)
	if !strings.HasPrefix(target, "/") || !method.MatchString(verb) {
		return false
	}
	raw, _, hasQuery := strings.Cut(target, "?")
	uri := site.URI(raw)
	form := shape{method: verb, status: string(f[accesslog.Status]), query: hasQuery, odd: uri != raw, slash: strings.HasSuffix(uri, "/")}
	if extension := path.Ext(uri); len(extension) <= len(".woff2") && !strings.ContainsAny(extension[:min(2, len(extension))], "0123456789") {
		form.extension = extension
	}
	if len(form.status) != 3 {
		form.status = ""
	}
	keep := func(server *site.Server, r probe.Request) {
		if s.isNew(kind{server.Find(uri), r.TLS, form}) {
			r.Method = verb
			r.Target = escapeTarget(target)
			s.add(r, f)
		}
	}
	if host := cmp.Or(text(f[accesslog.Host]), text(f[accesslog.ServerName])); host != "" {
		keep(s.wayFor(host, string(f[accesslog.Scheme])))
		return true
	}
	// The line may be any writer's. A new shape is tried on all of them, and other lines on each in turn.
	seen := form
	seen.folder, _, _ = strings.Cut(uri[1:min(len(uri), 64)], "/")
	if s.shapes[seen] || len(s.shapes) == maxShapes {
		writers = writers[s.Lines%len(writers):][:1]
	} else {
		seen.folder = strings.Clone(seen.folder)
		s.shapes[seen] = true
	}
	for _, server := range writers {
		if way, reachable := s.ways[server]; reachable {
			keep(server, way)
		}
	}
	return true
}

// wayFor finds the server of a logged host. It prefers one that has the name, and then TLS.
func (s *Sampler) wayFor(host, scheme string) (*site.Server, probe.Request) {
	if name, _, hasPort := strings.Cut(host, ":"); hasPort && host[0] != '[' {
		host = name
	}
	if !validHost.MatchString(host) {
		host = unknownHost
	}
	chosen := s.ports[0]
	for _, e := range s.ports {
		if scheme != "" && e.TLS != (scheme == "https") {
			continue
		}
		chosen = e
		if _, named := s.config.ServerFor(e, host); named {
			break
		}
	}
	server, _ := s.config.ServerFor(chosen, host)
	return server, probe.Request{Endpoint: chosen, Host: host}
}

func (s *Sampler) isNew(k kind) bool {
	coarse := kind{location: k.location, shape: shape{method: k.method}}
	if s.kinds[k] || s.Kinds >= MaxKinds && s.kinds[coarse] || s.Kinds == 2*MaxKinds {
		return false
	}
	s.kinds[k] = true
	s.kinds[coarse] = true
	s.Kinds++
	return true
}

func (s *Sampler) add(r probe.Request, f *accesslog.Fields) {
	if agent := text(f[accesslog.UserAgent]); printable.MatchString(agent) {
		r.Header = append(r.Header, probe.Field{Name: "User-Agent", Value: agent})
	}
	if referer := text(f[accesslog.Referer]); printable.MatchString(referer) {
		r.Header = append(r.Header, probe.Field{Name: "Referer", Value: referer})
	}
	if r.Method == "POST" || r.Method == "PUT" || r.Method == "PATCH" {
		r.Body = "a=1&b=2"
		r.Header = append(r.Header, probe.Field{Name: "Content-Type", Value: "application/x-www-form-urlencoded"})
	}
	if addr, err := netip.ParseAddr(string(f[accesslog.ClientAddr])); err == nil && s.byAddress && usable(addr) {
		r.Client = addr
	}
	s.kept = append(s.kept, r)
}
