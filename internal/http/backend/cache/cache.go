// Package cache is *_cache and *_store for every protocol that has them. It
// decides what is stored and what is served; package diskcache keeps it.
package cache

import (
	"warmline/internal/conf"
	"warmline/internal/diskcache"
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/metric"
)

// A module is what the protocols' caches share in one load.
type module struct {
	b *httpd.Builder
	// names and folders have the directive that declared each zone.
	names, folders map[string]*conf.Call
	allZones       map[string]*diskcache.Zone
	replies        *conf.Section[purgeReply]
}

// A family is one protocol's cache.
type family struct {
	*module
	*relay.Family
	settings *conf.Section[settings]
	zones    map[string]*diskcache.Zone
	// named are the *_cache directives without variables.
	named []*conf.Call
	// purgedZones are the *_cache_purge directives that name a zone without variables.
	purgedZones    []*conf.Call
	purgeLocations map[*conf.Scope]purgeLocation
}

// Declare adds a cache to each protocol.
func Declare(b *httpd.Builder, protocols ...*relay.Family) {
	m := &module{
		b: b, names: map[string]*conf.Call{}, folders: map[string]*conf.Call{},
		allZones: map[string]*diskcache.Zone{}, replies: declarePurgeReplies(b.Schema),
	}
	for _, protocol := range protocols {
		f := &family{module: m, Family: protocol, zones: map[string]*diskcache.Zone{}, purgeLocations: map[*conf.Scope]purgeLocation{}}
		f.settings = conf.Declare(b.Schema, "ngx_http_"+f.Prefix+"_module", f.directives())
		b.Finish(f.attach)
	}
	declareVariables(b)
}

// speaksHTTP tells the one protocol whose requests have a method and a URL of their own.
func (f *family) speaksHTTP() bool { return f.Prefix == "proxy" }

func (f *family) attach() error {
	for _, c := range f.named {
		if f.zones[c.Args[0]] == nil {
			f.b.Schema.Errors.Add(c.Pos, c.Errorf(`"%s" zone "%s" is unknown`, c.Name, c.Args[0]).
				Hint("declare it in the http block: %s_path /some/folder keys_zone=%s:10m;", c.Name, c.Args[0]))
		}
	}
	f.attachPurgeLocations()
	for _, rl := range f.Relays {
		if s := f.settings.At(rl.Loc.Scope); s.zone != nil {
			rl.Interceptor = f.newFront(s, rl)
		} else if s.stores {
			rl.Interceptor = &storer{s, f.b.UseTempDir(rl.TempDir, f.Prefix+"_temp")}
		}
	}
	return nil
}

func (f *family) newFront(s *settings, rl *relay.Relay) *front {
	c := &front{settings: s, key: s.key, zones: f.zones, bare: rl.Loc.WithoutFilters(), reply: f.replies.At(rl.Loc.Scope)}
	if s.zone.IsConstant() {
		c.fixed = f.zones[s.zone.Source]
	}
	if s.key == nil && !f.speaksHTTP() {
		const key = "$scheme$host$request_uri"
		c.key = f.b.MustTemplate(key)
		f.b.Schema.Warnings.Add(s.zoneAt, s.zoneAt.Errorf(`no "%[1]s_cache_key" for "%[1]s_cache"`, f.Prefix).Hint("%s is used", key))
	}
	c.outcomes = f.b.Metric(metric.Spec{
		Name: "cache_requests_total", Help: "Requests that a cache was asked about, by $upstream_cache_status.",
		Label: "status", Values: outcomeNames[miss:],
	})
	return c
}
