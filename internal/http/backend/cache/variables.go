package cache

import (
	"warmline/internal/http/httpd"
	"warmline/internal/http/relay"
	"warmline/internal/metric"
)

// An outcome is $upstream_cache_status.
type outcome uint8

const (
	none outcome = iota
	miss
	bypassed
	expired
	stale
	updating
	revalidated
	hit
)

var outcomeNames = append([]string{""}, metric.CacheResults[:]...)

func declareVariables(b *httpd.Builder) {
	declare := func(name string, get func(*lookup) string) {
		b.Variable(name, httpd.Optional(func(r *httpd.Request) string {
			// After an internal redirect, the latest exchange may be one without a cache.
			if l := lookups.Peek(r); l != nil && l.front != nil && relay.Of(r).Relay.Interceptor == relay.Interceptor(l.front) {
				return get(l)
			}
			return ""
		}))
	}
	declare("upstream_cache_status", func(l *lookup) string { return outcomeNames[l.outcome] })
	declare("upstream_cache_last_modified", func(l *lookup) string { return l.modified })
	declare("upstream_cache_etag", func(l *lookup) string { return l.tag })
}
