package process

import (
	"warmline/internal/carry"
	"warmline/internal/compat"
	"warmline/internal/http/backend/cache"
	"warmline/internal/http/backend/fastcgi"
	"warmline/internal/http/backend/grpc"
	"warmline/internal/http/backend/health"
	"warmline/internal/http/backend/memcached"
	"warmline/internal/http/backend/proxy"
	"warmline/internal/http/backend/scgi"
	"warmline/internal/http/backend/sticky"
	"warmline/internal/http/backend/tunnel"
	"warmline/internal/http/backend/uwsgi"
	"warmline/internal/http/content/dav"
	"warmline/internal/http/content/emptygif"
	"warmline/internal/http/content/listing"
	"warmline/internal/http/content/static"
	"warmline/internal/http/content/stubstatus"
	"warmline/internal/http/filter/addition"
	"warmline/internal/http/filter/brotli"
	"warmline/internal/http/filter/charset"
	"warmline/internal/http/filter/conditional"
	"warmline/internal/http/filter/gzip"
	"warmline/internal/http/filter/headers"
	"warmline/internal/http/filter/headersmore"
	"warmline/internal/http/filter/ranges"
	"warmline/internal/http/filter/servertokens"
	"warmline/internal/http/filter/slice"
	"warmline/internal/http/filter/ssi"
	"warmline/internal/http/filter/subfilter"
	"warmline/internal/http/filter/userid"
	"warmline/internal/http/front"
	"warmline/internal/http/front/h3"
	"warmline/internal/http/guard/acme"
	"warmline/internal/http/guard/authbasic"
	"warmline/internal/http/guard/authrequest"
	"warmline/internal/http/guard/https"
	"warmline/internal/http/guard/limitreq"
	"warmline/internal/http/guard/referer"
	"warmline/internal/http/guard/securelink"
	"warmline/internal/http/httpd"
	"warmline/internal/http/logs/otel"
	"warmline/internal/http/logs/requestid"
	"warmline/internal/http/logs/trace"
	"warmline/internal/http/relay"
	"warmline/internal/http/routing/browser"
	"warmline/internal/http/routing/earlyread"
	"warmline/internal/http/routing/mirror"
	"warmline/internal/http/routing/postaction"
	"warmline/internal/http/routing/rewrite"
	"warmline/internal/shared/access"
	"warmline/internal/shared/accesslog"
	"warmline/internal/shared/geo"
	"warmline/internal/shared/geoip2"
	"warmline/internal/shared/limit"
	"warmline/internal/shared/mapping"
	"warmline/internal/shared/proxyprotocol"
	"warmline/internal/shared/realip"
	"warmline/internal/shared/splitclients"
	"warmline/internal/shared/ssl"
	"warmline/internal/shared/upstreams"
	"warmline/internal/status/statuspage"
	"warmline/internal/stream"
)

// declareHTTPModules is the list of the http block's modules. Within a phase, and among filters,
// they run in this order, which is nginx's.
func declareHTTPModules(b *httpd.Builder, streamBackends *upstreams.Set, carried *carry.Store) {
	front.Declare(b, h3.Declare(b, carried))

	// Variables and logs.
	mapping.Declare(b.Builder)
	geo.Declare(b.Builder)
	geoip2.Declare(b.Builder)
	splitclients.Declare(b.Builder)
	referer.Declare(b)
	securelink.Declare(b)
	browser.Declare(b)
	requestid.Declare(b)
	accesslog.Declare(b.Builder)
	trace.Declare(b)
	tracing := otel.Declare(b)

	// Before HTTP.
	proxyprotocol.Declare(b.Builder)
	ssl.DeclareMain(b.Schema)
	secured := https.Declare(b)

	// Before the content: the client's address, limits, access, try_files.
	earlyread.Declare(b)
	realip.Declare(b.Builder)
	limitreq.Declare(b)
	limit.DeclareConnections(b.Builder, httpd.MainSession)
	access.Declare(b.Builder)
	authbasic.Declare(b)
	authrequest.Declare(b)
	listing.DeclareRandomIndex(b)
	files := static.Declare(b)
	rewrite.Declare(b, files.Files)
	moreHeaders := headersmore.Declare(b)
	moreHeaders.EditRequests()
	mirror.Declare(b)
	postaction.Declare(b)

	// Content from files: index, then what else may answer, then the file itself.
	listing.DeclareAutoindex(b)
	dav.Declare(b)
	brotliCompression := brotli.Declare(b)
	brotliCompression.ServeCompressed(files)
	compression := gzip.Declare(b)
	compression.ServeCompressed(files)
	files.ServeFiles()

	// Content from backends.
	backends := upstreams.Declare(b.Builder)
	backends.Carried = carried
	sticky.Declare(b, backends)
	tracing.TraceAttempts(b, backends)
	hub := relay.Declare(b, backends)
	cache.Declare(b, proxy.Declare(b, hub).Family, fastcgi.Declare(b, hub), uwsgi.Declare(b, hub), scgi.Declare(b, hub))
	memcached.Declare(b, hub)
	health.Declare(b, hub)
	grpc.Declare(b, hub)
	tunnel.Declare(b, hub)

	// Content of our own.
	acme.Declare(b, secured, backends)
	emptygif.Declare(b)
	stubstatus.Declare(b)
	statuspage.Declare(b, []*upstreams.Set{backends, streamBackends}, Version)

	// Filters, from the handler towards the client.
	slice.Declare(b) // the first: the others see the whole response
	conditional.Declare(b)
	moreHeaders.EditResponses()
	servertokens.Declare(b)
	headers.Declare(b)
	userid.Declare(b)
	compression.Decompress() // before all that read the body
	subfilter.Declare(b)
	charset.Declare(b)
	ssi.Declare(b)
	addition.Declare(b)
	brotliCompression.Compress() // after all that change the body
	compression.Compress()
	ranges.Declare(b) // the last: it counts the bytes that the client gets

	compat.Declare(b)
}

// declareStreamModules is the list of the stream block's modules, in nginx's order. It returns the block's upstreams.
func declareStreamModules(b *stream.Builder, carried *carry.Store) *upstreams.Set {
	// Variables and logs.
	mapping.Declare(b.Builder)
	geo.Declare(b.Builder)
	geoip2.Declare(b.Builder)
	splitclients.Declare(b.Builder)
	accesslog.Declare(b.Builder)

	// Before the handler.
	proxyprotocol.Declare(b.Builder)
	realip.Declare(b.Builder)
	limit.DeclareConnections(b.Builder, nil)
	access.Declare(b.Builder)
	stream.DeclareTLS(b)
	stream.DeclarePreread(b)

	// Backends.
	backends := upstreams.Declare(b.Builder)
	backends.Carried = carried
	stream.DeclareProxy(b, backends)
	stream.DeclareHealthChecks(b, backends)
	return backends
}
