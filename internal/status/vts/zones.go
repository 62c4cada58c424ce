// Package vts writes a report as the third-party module nginx-module-vts does, so that its dashboards and exporters work.
package vts

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"warmline/internal/metric"
	"warmline/internal/status"
)

// moduleVersion is the release whose formats these are.
const moduleVersion = "v0.2.4"

// Options are the module's settings.
type Options struct {
	ZoneName string
	ZoneSize int64
	// SumKey names the sum of all servers.
	SumKey string
	// Omitted has the locations that are not to be counted.
	Omitted map[*metric.Account]bool
}

// A display is a report, in the module's terms.
type display struct {
	*Options
	report   *status.Report
	hostName string
	servers  []serverZone
	groups   []upstreamZone
	// backends are those of all groups.
	backends []backend
	// byName indexes servers, and then backends, while they are added.
	byName map[string]int
}

const classes = 5

var (
	classNames = [classes]string{"1xx", "2xx", "3xx", "4xx", "5xx"}
	// The module's last result, "scarce", counts as a miss here, as it does in $upstream_cache_status.
	cacheNames = [...]string{"miss", "bypass", "expired", "stale", "updating", "revalidated", "hit", "scarce"}
)

// counts are what servers and backends have in common.
type counts struct {
	requests, in, out int64
	byClass           [classes]int64
	spent             status.Seconds
	// mean is that of the report's window.
	mean status.Seconds
}

// A serverZone is all server blocks with one first name.
type serverZone struct {
	name string
	counts
	cache          [len(cacheNames)]int64
	recentRequests int64
	recentlySpent  status.Seconds
}

type upstreamZone struct {
	name    string
	servers []backend
}

type backend struct {
	*status.Server
	counts
}

// displays keeps the memory for thousands of servers from one scrape to the next.
var displays = sync.Pool{New: func() any { return &display{byName: map[string]int{}} }}

// arrange returns a display, to be released.
func arrange(r *status.Report, o *Options) *display {
	d := displays.Get().(*display)
	d.Options = o
	d.report = r
	name, _ := os.Hostname()
	d.hostName = status.Printable(name)
	d.addServers()
	d.addUpstreams()
	return d
}

func (d *display) release() {
	clear(d.byName)
	clear(d.groups)
	clear(d.backends)
	*d = display{servers: d.servers[:0], groups: d.groups[:0], backends: d.backends[:0], byName: d.byName}
	displays.Put(d)
}

func (d *display) addServers() {
	sum := serverZone{name: d.SumKey}
	d.servers = slices.Grow(d.servers, len(d.report.Sites)+1)
	for i := range d.report.Sites {
		site := &d.report.Sites[i]
		if site.Usage == nil {
			continue
		}
		name := cmp.Or(site.ServerName, "_")
		zone, known := d.byName[name]
		if !known {
			zone = len(d.servers)
			d.byName[name] = zone
			d.servers = append(d.servers, serverZone{name: name})
		}
		d.servers[zone].addSite(site, d.Omitted)
		sum.addSite(site, d.Omitted)
	}
	d.servers = slices.DeleteFunc(d.servers, func(z serverZone) bool { return z.requests == 0 || z.name == sum.name })
	d.servers = append(d.servers, sum)
}

func (z *serverZone) addSite(site *status.Site, omitted map[*metric.Account]bool) {
	z.add(site.Usage, 1)
	for _, route := range site.Routes {
		if omitted[route.Account] {
			z.add(route.Usage, -1)
		}
	}
	z.mean = max(z.recentlySpent, 0) / status.Seconds(max(z.recentRequests, 1))
}

func (z *serverZone) add(u *status.Usage, factor int64) {
	z.requests += factor * u.Requests
	z.in += factor * u.ReceivedBytes
	z.out += factor * u.SentBytes
	z.spent = max(z.spent+status.Seconds(factor)*u.Duration.Sum, 0)
	z.addResponses(&u.Responses, factor)
	cache := u.Cache.InOrder()
	metric.AddEach(z.cache[:], cache[:], factor)
	z.recentRequests += factor * u.Recent.Requests
	z.recentlySpent += status.Seconds(factor) * u.Recent.Spent
}

func (c *counts) addResponses(codes *metric.Codes, factor int64) {
	for code, n := range codes.All {
		c.byClass[min(max(code/100, 1), classes)-1] += factor * n
	}
}

// noGroups is the module's upstream for the addresses that have no block.
const noGroups = "::nogroups"

func (d *display) addUpstreams() {
	for u := range d.upstreams {
		if u.BlockAt == "" {
			continue
		}
		first := len(d.backends)
		for i := range u.Servers {
			d.backends = append(d.backends, newBackend(&u.Servers[i]))
		}
		d.groups = append(d.groups, upstreamZone{u.Name, d.backends[first:]})
	}
	first := len(d.backends)
	clear(d.byName)
	for u := range d.upstreams {
		if u.BlockAt != "" {
			continue
		}
		for i := range u.Servers {
			d.addUngrouped(newBackend(&u.Servers[i]))
		}
	}
	if len(d.backends) > first {
		d.groups = append(d.groups, upstreamZone{noGroups, d.backends[first:]})
	}
}

// upstreams yields those that the module would show.
func (d *display) upstreams(yield func(*status.Upstream) bool) {
	for i := range d.report.Upstreams {
		if u := &d.report.Upstreams[i]; !u.Policy.Sessions && len(u.Servers) > 0 && !yield(u) {
			return
		}
	}
}

// newBackend counts bytes as the module does: "in" is towards the backend.
func newBackend(s *status.Server) backend {
	c := counts{
		requests: s.Duration.Count, in: s.SentBytes, out: s.ReceivedBytes,
		spent: s.Duration.Sum, mean: status.InSeconds(s.InWindow.Duration.Mean()),
	}
	c.addResponses(&s.Responses, 1)
	return backend{s, c}
}

// addUngrouped joins the servers at one address, to which several names may lead.
func (d *display) addUngrouped(b backend) {
	i, known := d.byName[b.Address]
	if !known {
		d.byName[b.Address] = len(d.backends)
		d.backends = append(d.backends, b)
		return
	}
	sum := &d.backends[i].counts
	sum.requests += b.requests
	sum.in += b.in
	sum.out += b.out
	sum.spent += b.spent
	sum.mean = max(sum.mean, b.mean)
	metric.AddEach(sum.byClass[:], b.byClass[:], 1)
}

func (d *display) connections() map[string]int64 {
	c := &d.report.Clients
	return map[string]int64{
		"active": c.Reading + c.Writing + c.Waiting, "reading": c.Reading, "writing": c.Writing, "waiting": c.Waiting,
		"accepted": c.Accepted, "handled": c.Handled, "requests": c.Requests,
	}
}
