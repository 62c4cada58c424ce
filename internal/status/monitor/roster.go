package monitor

import (
	"cmp"
	"crypto/x509"
	"fmt"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/metric"
	"warmline/internal/shared/block"
	"warmline/internal/status"
)

// The most server blocks and locations that are counted apart. The rest count as [status.Others].
const (
	maxSites  = 20_000
	maxRoutes = 20_000
)

// A roster names the sites and routes of one configuration, and leads to their books, which are older.
type roster struct {
	sites        []*site
	certificates []status.Certificate
}

type site struct {
	name string
	key  siteKey
	at   place
	// server is nil for [status.Others].
	server *block.Server
	// removed has the counts of the routes that reloads have removed.
	removed *removedRoutes
	routes  []route
}

// A siteKey is a server block's first name and first address.
type siteKey struct{ name, address string }

type route struct {
	name  string
	at    place
	books *books
}

// A place is where a block stands in the configuration. Its text is made when a report first needs it.
type place struct {
	pos  conf.Pos
	text string
}

func (p *place) where() string {
	if p.text == "" {
		p.text = status.Printable(p.pos.String())
	}
	return p.text
}

// An enrolment makes the roster of a configuration that may yet be refused, so it changes nothing of the last one.
type enrolment struct {
	sites  []*site
	ledger metric.Ledger
	// earlier has the last roster's sites that no block has claimed yet.
	earlier map[siteKey][]*site
	// accounts has those of the last roster too, where a site has claimed them.
	accounts  map[routeKey]*books
	enrolled  map[routeKey]bool
	locations int
}

type routeKey struct {
	site *removedRoutes
	name string
}

// enrol gives each location its account.
func enrol(b *httpd.Builder, ledger metric.Ledger, last *roster) *roster {
	e := &enrolment{ledger: ledger, earlier: map[siteKey][]*site{}, accounts: map[routeKey]*books{}, enrolled: map[routeKey]bool{}}
	for _, s := range last.sites {
		e.earlier[s.key] = append(e.earlier[s.key], s)
	}
	byServer := e.addSites(b)
	e.claimBooks()
	e.nameSites()
	for _, loc := range b.Locations() {
		e.addLocation(byServer[loc.Server.Virtual], loc)
	}
	return &roster{sites: e.sites}
}

func (e *enrolment) addSites(b *httpd.Builder) map[*block.Server]*site {
	addresses := map[*block.Server]string{}
	for _, a := range b.Addresses() {
		text := a.Addr.String()
		for _, server := range a.Servers {
			addresses[server] = cmp.Or(addresses[server], text)
		}
	}
	byServer := map[*block.Server]*site{}
	for _, loc := range b.Locations() {
		if loc.Kind != httpd.ServerLevel {
			continue
		}
		server := loc.Server.Virtual
		if len(e.sites) < maxSites {
			e.sites = append(e.sites, &site{key: siteKey{server.Name, addresses[server]}, at: place{pos: loc.Scope.Pos()}, server: server})
		} else if len(e.sites) == maxSites {
			e.sites = append(e.sites, &site{key: siteKey{name: status.Others}})
		}
		byServer[server] = e.sites[len(e.sites)-1]
	}
	return byServer
}

// claimBooks matches each site with an earlier one of its name and address, or else with one that has only moved.
func (e *enrolment) claimBooks() {
	for _, s := range e.sites {
		if same := e.earlier[s.key]; len(same) > 0 {
			e.inherit(s, same[0])
			e.earlier[s.key] = same[1:]
		}
	}
	unclaimed := map[string][]*site{}
	for key, sites := range e.earlier {
		unclaimed[key.name] = append(unclaimed[key.name], sites...)
	}
	for _, s := range e.sites {
		switch moved := unclaimed[s.key.name]; {
		case s.removed != nil:
		case len(moved) == 1 && !s.key.nameless():
			e.inherit(s, moved[0])
			delete(unclaimed, s.key.name)
		default:
			s.removed = new(removedRoutes)
		}
	}
}

func (e *enrolment) inherit(s, earlier *site) {
	s.removed = earlier.removed
	for i := range earlier.routes {
		r := &earlier.routes[i] // a copy would read its place, which a report may be writing
		e.accounts[routeKey{s.removed, r.name}] = r.books
	}
}

func (k siteKey) nameless() bool { return k.name == "" || k.name == "_" }

// nameSites gives each the shortest name that no other has.
func (e *enrolment) nameSites() {
	namesakes := map[string]int{}
	for _, s := range e.sites {
		namesakes[s.key.name]++
	}
	taken := map[string]int{}
	for _, s := range e.sites {
		name := s.key.name
		if s.key.nameless() {
			name = s.key.address
		} else if namesakes[name] > 1 {
			name += " (" + s.key.address + ")"
		}
		taken[name]++
		if n := taken[name]; n > 1 {
			name = fmt.Sprint(name, " #", n)
		}
		s.name = status.Printable(name)
	}
}

func (e *enrolment) addLocation(s *site, loc *httpd.Location) {
	switch {
	case loc.Kind == httpd.Conditional:
		loc.Account = loc.Parent.Account
	case loc.Kind == httpd.ServerLevel:
		loc.Account = e.account(s, status.ServerLevel, s.at.pos)
		loc.Server.Virtual.Account = loc.Account
	case e.locations < maxRoutes && s.key.name != status.Others:
		e.locations++
		loc.Account = e.account(s, status.Printable(routeName(loc)), loc.Scope.Pos())
	default:
		loc.Account = e.account(s, status.Others, s.at.pos)
	}
}

func (e *enrolment) account(s *site, name string, at conf.Pos) *metric.Account {
	key := routeKey{s.removed, name}
	b := e.accounts[key]
	if b == nil {
		b = newBooks(e.ledger)
		e.accounts[key] = b
	}
	if !e.enrolled[key] {
		e.enrolled[key] = true
		s.routes = append(s.routes, route{name, place{pos: at}, b})
	}
	return b.account
}

// routeName puts the outer location before a pattern, which is often the same in several.
func routeName(loc *httpd.Location) string {
	name := loc.Name
	switch loc.Kind {
	case httpd.Exact:
		return "= " + name
	case httpd.Pattern:
		name = "~ " + name
	case httpd.Predicate:
	default:
		return name
	}
	if loc.Parent.Kind != httpd.ServerLevel {
		return routeName(loc.Parent) + " " + name
	}
	return name
}

// listCertificates is called once they have been read.
func (r *roster) listCertificates() {
	r.certificates = []status.Certificate{}
	indexes := map[[2]string]int{}
	for _, s := range r.sites {
		if s.server == nil {
			continue
		}
		for _, c := range s.server.Certificates {
			key := [2]string{c.File, subjectOf(c.Leaf)}
			i, known := indexes[key]
			if !known {
				i = len(r.certificates)
				indexes[key] = i
				r.certificates = append(r.certificates, status.Certificate{
					File: status.Printable(c.File), Subject: status.Printable(key[1]), Where: status.Printable(c.At.String()),
					Issued: c.Leaf.NotBefore, Expires: c.Leaf.NotAfter,
				})
			}
			r.certificates[i].Sites = append(r.certificates[i].Sites, s.name)
		}
	}
}

func subjectOf(c *x509.Certificate) string {
	if len(c.DNSNames) > 0 {
		return c.DNSNames[0]
	}
	return cmp.Or(c.Subject.CommonName, c.SerialNumber.Text(16))
}

// allBooks yields those of every route.
func (r *roster) allBooks(yield func(*site, *books) bool) {
	for _, s := range r.sites {
		for _, route := range s.routes {
			if !yield(s, route.books) {
				return
			}
		}
	}
}

// giveWayTo closes the books of the routes that the next roster lacks.
func (r *roster) giveWayTo(next *roster) {
	kept := map[*books]bool{}
	for _, b := range next.allBooks {
		kept[b] = true
	}
	for s, b := range r.allBooks {
		if !kept[b] {
			b.close(s.removed)
		}
	}
}
