// Package requests chooses the requests of a comparison, from configurations and from access logs.
package requests

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"warmline/internal/conf"
	"warmline/internal/tools/compare/probe"
	"warmline/internal/tools/compare/site"
)

// A List has requests without repeats.
type List struct {
	All  []*probe.Request
	seen map[[sha256.Size]byte]bool
	// limited tells that some configuration limits the rate of requests.
	limited bool
}

// perStranger is how many requests in a row come from one address, and so may share a connection. Under a limit on
// the rate each has its own, or the results would depend on timing.
const perStranger = 16

// stranger makes up an address.
func stranger(n int, is4 bool) netip.Addr {
	if is4 {
		return netip.AddrFrom4([4]byte{198, 18 | byte(n>>16&1), byte(n), byte(n>>8) + 1})
	}
	return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 13: byte(n >> 16), 14: byte(n >> 8), 15: byte(n)})
}

// IsStranger tells whether a client's address was made up, and not chosen for a reason.
func IsStranger(addr netip.Addr) bool {
	return netip.MustParsePrefix("198.18.0.0/15").Contains(addr) || netip.MustParsePrefix("2001:db8::/104").Contains(addr)
}

func (l *List) add(r probe.Request) {
	key := sha256.Sum256(fmt.Append(nil, r))
	if l.seen[key] {
		return
	}
	if l.seen == nil {
		l.seen = map[[sha256.Size]byte]bool{}
	}
	l.seen[key] = true
	if is4 := r.Addr.Addr().Is4(); !r.Client.IsValid() || r.Client.Is4() != is4 {
		n := len(l.All)
		if !l.limited {
			n /= perStranger
		}
		r.Client = stranger(n+1, is4)
	}
	l.All = append(l.All, &r)
}

// unknownHost is a name that no server is expected to have.
const unknownHost = "unknown.invalid"

// AddConfig adds requests for every address, name and location of a configuration.
func (l *List) AddConfig(c *site.Config) {
	l.limited = l.limited || c.Uses("limit_req", "limit_conn")
	for _, e := range c.Endpoints() {
		l.add(probe.Request{Endpoint: e, Host: unknownHost, Method: "GET", Target: "/"})
	}
	for _, s := range c.Servers {
		ways := waysTo(c, s)
		schemes := map[bool]bool{}
		for _, way := range ways {
			l.add(way)
			if !schemes[way.TLS] {
				schemes[way.TLS] = true
				(&tour{list: l, config: c, server: s, base: way}).all()
			}
		}
	}
}

// waysTo returns a request for "/" for each address and name that leads to a server.
func waysTo(c *site.Config, s *site.Server) (ways []probe.Request) {
	var hosts []string
	for _, name := range s.Names {
		if host := hostFor(c, name); host != "" && host != "_" {
			hosts = append(hosts, host)
		}
	}
	for _, e := range s.Endpoints {
		for _, host := range append(hosts, unknownHost) {
			if found, _ := c.ServerFor(e, host); found == s {
				ways = append(ways, probe.Request{Endpoint: c.Spoken(e), Host: host, Method: "GET", Target: "/"})
			}
		}
	}
	return ways
}

// A tour makes the requests for one server.
type tour struct {
	list   *List
	config *site.Config
	server *site.Server
	base   probe.Request
	// paths has those that were made for each location.
	paths map[*site.Location][]string
}

func (t *tour) request(method, target string, fields ...string) probe.Request {
	r := t.base
	r.Method = method
	r.Target = target
	for i := 0; i < len(fields); i += 2 {
		r.Header = append(r.Header, probe.Field{Name: fields[i], Value: fields[i+1]})
	}
	if method == "POST" || method == "PUT" {
		r.Body = "a=1&b=2"
		r.Header = append(r.Header, probe.Field{Name: "Content-Type", Value: "application/x-www-form-urlencoded"})
	}
	return r
}

func (t *tour) get(target string, fields ...string) { t.list.add(t.request("GET", target, fields...)) }

// awkward are targets on which servers are apt to disagree.
var awkward = []string{
	"//x//y", "/x/../y", "/x/%2e%2e/y", "/../x", "/%00", "/%zz", "/x%0d%0ay", "/x%3Fy%23z", "/x;y=1", "/x+y?q=a+b%20c&&d", "/x?", "/%C3%A9%ff",
	"/.hidden", "/x.php/y", "/X.HTML", "/x/.", `/x\y`, "/favicon.ico",
}

func (t *tour) all() {
	t.paths = map[*site.Location][]string{}
	for _, l := range t.server.All {
		t.paths[l] = pathsFor(l, t.paths[l.Parent])
	}
	t.paths[&t.server.Location] = []string{"/x", "/"}
	for _, l := range append([]*site.Location{&t.server.Location}, t.server.All...) {
		for _, uri := range t.paths[l] {
			t.get(escapePath(uri))
		}
		if len(t.paths[l]) > 0 {
			// Of a location's paths, one that really leads there gets all the kinds of request.
			i := slices.IndexFunc(t.paths[l], func(uri string) bool { return t.server.Find(uri) == l })
			t.exercise(l, escapePath(t.paths[l][max(i, 0)]))
		}
		t.files(l)
	}
	for _, target := range awkward {
		t.get(target)
	}
	t.overlaps()
}

func pathsFor(l *site.Location, outer []string) []string {
	switch {
	case l.Match == site.Pattern && l.Parent.Match == site.Pattern:
		own := paths(l.Regexp, "/")
		return slices.DeleteFunc(append([]string{overlap(l.Parent.Regexp, l.Regexp, outer, own)}, own...), func(uri string) bool { return uri == "" })
	case l.Match == site.Pattern:
		return paths(l.Regexp, cmp.Or(l.Parent.Path, "/"))
	case !strings.HasPrefix(l.Path, "/"):
		return nil
	case l.Match == site.Exact:
		return []string{l.Path, l.Path + "x"}
	}
	folder := strings.TrimSuffix(l.Path, "/")
	return []string{folder + "/x", folder + "/", cmp.Or(folder, "/"), cmp.Or(folder, "/") + "x", folder + "/a b/é%.html"}
}

// browser are the fields that servers commonly look at, or must take care with.
var browser = []string{
	"Accept-Encoding", "gzip", "Cookie", "a=1; b=2", "Origin", "https://other.invalid", "Referer", "https://other.invalid/",
	"X-Forwarded-For", "203.0.113.9", "X-Forwarded-Proto", "https", "X_Underscore", "1",
	"X-Twice", "1", "X-Twice", "2", "Authorization", "Basic dXNlcjpwYXNz",
}

// exercise sends each kind of request to one target.
func (t *tour) exercise(l *site.Location, target string) {
	for _, method := range []string{"HEAD", "POST", "DELETE"} {
		t.list.add(t.request(method, target))
	}
	t.list.add(t.request("OPTIONS", target, "Origin", "https://other.invalid", "Access-Control-Request-Method", "PUT"))
	t.get(target+"?a=1&b=%2F+", browser...)
	t.get(target + "/..//" + path.Base(target) + "%2Fy")
	if t.config.OffersHTTP2(t.server, t.base.Endpoint) {
		r := t.request("GET", target)
		if len(l.Inherited("grpc_pass")) > 0 {
			r = t.request("POST", target, "Te", "trailers")
			r.Header[1].Value = "application/grpc"
		}
		r.HTTP2 = true
		t.list.add(r)
	}
	probing := t.request("GET", target)
	if slices.ContainsFunc(t.config.Route(&probing, ""), passes) {
		t.exerciseBackend(l, target)
	}
	t.conditions(l, target)
}

func passes(l *site.Location) bool {
	for n := range site.Walk(l.Node) {
		if strings.HasSuffix(n.Name, "_pass") && l.Name == "location" {
			return true
		}
	}
	return false
}

func (t *tour) exerciseBackend(l *site.Location, target string) {
	t.get(target, "Connection", "Upgrade", "Upgrade", "websocket")
	replies := []string{"302", "404"}
	if len(l.Inherited("auth_request")) > 0 {
		replies = append(replies, "401")
	}
	// A status that counts against a server would decide the requests after it.
	retries := l.Inherited("proxy_next_upstream", "fastcgi_next_upstream", "uwsgi_next_upstream", "scgi_next_upstream", "grpc_next_upstream")
	if !slices.ContainsFunc(retries, func(n *conf.Node) bool { return slices.Contains(n.Args, "http_500") }) {
		replies = append(replies, "500")
	}
	for _, reply := range replies {
		t.get(target+"?reply="+reply, probe.ReplyField, reply)
	}
	if len(l.Inherited("proxy_cache", "fastcgi_cache", "uwsgi_cache", "scgi_cache")) > 0 {
		r := t.request("GET", target+"?twice")
		r.Twice = true
		t.list.add(r)
	}
}

// Bounds on the paths that match two locations.
const (
	maxPatterns = 40
	maxOverlaps = 300
)

// overlaps asks for paths that two locations match, which is where their order or a "^~" shows.
func (t *tour) overlaps() {
	patterns := slices.DeleteFunc(slices.Clone(t.server.All), func(l *site.Location) bool { return l.Match != site.Pattern })
	patterns = patterns[:min(len(patterns), maxPatterns)]
	var found []string
	for i, a := range patterns {
		for _, b := range patterns[:i] {
			found = append(found, cmp.Or(overlap(a.Regexp, b.Regexp, t.paths[a], t.paths[b]), overlap(b.Regexp, a.Regexp, t.paths[b], t.paths[a])))
		}
	}
	for _, l := range t.server.All {
		for _, a := range patterns {
			if (l.Match == site.Prefix || l.Match == site.FinalPrefix) && len(t.paths[a]) > 0 && len(t.paths[l]) > 0 {
				if uri := strings.TrimSuffix(l.Path, "/") + t.paths[a][0]; site.Matches(a.Regexp, uri) {
					found = append(found, uri)
				}
			}
		}
	}
	found = slices.DeleteFunc(found, func(uri string) bool { return uri == "" })
	for _, uri := range found[:min(len(found), maxOverlaps)] {
		t.get(escapePath(uri))
	}
}

// Bounds on the search for a location's real files.
const (
	maxFolders = 12
	maxEntries = 200
	maxFiles   = 8
)

// files asks for some of the files that a location really has: one for each extension.
func (t *tour) files(l *site.Location) {
	if l.Match != site.Prefix && l.Match != site.FinalPrefix {
		return
	}
	folders := []string{strings.TrimSuffix(l.Path, "/") + "/"}
	extensions := map[string]bool{}
	for i := 0; i < min(len(folders), maxFolders); i++ {
		for _, entry := range someEntries(t.config.File(l, folders[i])) {
			uri := folders[i] + entry.Name()
			if entry.IsDir() {
				folders = append(folders, uri+"/")
			} else if entry.Type().IsRegular() && !extensions[path.Ext(uri)] && len(extensions) < maxFiles {
				extensions[path.Ext(uri)] = true
				t.get(escapePath(uri), "Accept-Encoding", "gzip")
				t.get(escapePath(uri), "Range", "bytes=1-4")
				t.list.add(t.request("POST", escapePath(uri)))
			}
		}
	}
	if len(folders) > 1 {
		t.get(escapePath(folders[1]))
		t.get(escapePath(strings.TrimSuffix(folders[1], "/")))
	}
}

func someEntries(folder string) []fs.DirEntry {
	file, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(maxEntries)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}
