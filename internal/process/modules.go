package process

import (
	"warmline/internal/httpd"
	"warmline/internal/modules/access"
	"warmline/internal/modules/accesslog"
	"warmline/internal/modules/addition"
	"warmline/internal/modules/authbasic"
	"warmline/internal/modules/authrequest"
	"warmline/internal/modules/browser"
	"warmline/internal/modules/cache"
	"warmline/internal/modules/charset"
	"warmline/internal/modules/compat"
	"warmline/internal/modules/conditional"
	"warmline/internal/modules/emptygif"
	"warmline/internal/modules/fastcgi"
	"warmline/internal/modules/geo"
	"warmline/internal/modules/grpc"
	"warmline/internal/modules/gzip"
	"warmline/internal/modules/headers"
	"warmline/internal/modules/health"
	"warmline/internal/modules/limit"
	"warmline/internal/modules/listing"
	"warmline/internal/modules/mapping"
	"warmline/internal/modules/memcached"
	"warmline/internal/modules/mirror"
	"warmline/internal/modules/postaction"
	"warmline/internal/modules/proxy"
	"warmline/internal/modules/proxyprotocol"
	"warmline/internal/modules/ranges"
	"warmline/internal/modules/realip"
	"warmline/internal/modules/referer"
	"warmline/internal/modules/relay"
	"warmline/internal/modules/requestid"
	"warmline/internal/modules/rewrite"
	"warmline/internal/modules/scgi"
	"warmline/internal/modules/securelink"
	"warmline/internal/modules/slice"
	"warmline/internal/modules/splitclients"
	"warmline/internal/modules/ssi"
	"warmline/internal/modules/ssl"
	"warmline/internal/modules/static"
	"warmline/internal/modules/statuspage"
	"warmline/internal/modules/stubstatus"
	"warmline/internal/modules/subfilter"
	"warmline/internal/modules/syslog"
	"warmline/internal/modules/trace"
	"warmline/internal/modules/tunnel"
	"warmline/internal/modules/upstreams"
	"warmline/internal/modules/userid"
	"warmline/internal/modules/uwsgi"
)

// declareModules is the list of modules. Within a phase, and among filters,
// they run in this order, which is nginx's.
func declareModules(b *httpd.Builder) {
	// Variables and logs.
	mapping.Declare(b)
	geo.Declare(b)
	splitclients.Declare(b)
	referer.Declare(b)
	securelink.Declare(b)
	browser.Declare(b)
	requestid.Declare(b)
	accesslog.Declare(b)
	syslog.Declare(b)
	trace.Declare(b)

	// Before HTTP.
	proxyprotocol.Declare(b)
	ssl.Declare(b)

	// Before the content: the client's address, limits, access, try_files.
	realip.Declare(b)
	limit.Declare(b)
	access.Declare(b)
	authbasic.Declare(b)
	authrequest.Declare(b)
	listing.DeclareRandomIndex(b)
	files := static.Declare(b)
	rewrite.Declare(b, files.Files)
	mirror.Declare(b)
	postaction.Declare(b)

	// Content from files: index, then what else may answer, then the file itself.
	listing.DeclareAutoindex(b)
	compression := gzip.Declare(b)
	compression.ServeCompressed(files)
	files.ServeFiles()

	// Content from backends.
	backends := upstreams.Declare(b)
	hub := relay.Declare(b, backends)
	cache.Declare(b, proxy.Declare(b, hub).Family, fastcgi.Declare(b, hub), uwsgi.Declare(b, hub), scgi.Declare(b, hub))
	memcached.Declare(b, hub)
	health.Declare(b, hub)
	grpc.Declare(b, hub)
	tunnel.Declare(b, hub)

	// Content of our own.
	emptygif.Declare(b)
	stubstatus.Declare(b)
	statuspage.Declare(b, backends, Version)

	// Filters, from the handler towards the client.
	slice.Declare(b) // the first: the others see the whole response
	conditional.Declare(b)
	headers.Declare(b)
	userid.Declare(b)
	compression.Decompress() // before all that read the body
	subfilter.Declare(b)
	charset.Declare(b)
	ssi.Declare(b)
	addition.Declare(b)
	compression.Compress() // after all that change the body
	ranges.Declare(b)      // the last: it counts the bytes that the client gets

	compat.Declare(b)
}
