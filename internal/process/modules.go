package process

import (
	"warmline/internal/httpd"
	"warmline/internal/modules/access"
	"warmline/internal/modules/accesslog"
	"warmline/internal/modules/compat"
	"warmline/internal/modules/conditional"
	"warmline/internal/modules/fastcgi"
	"warmline/internal/modules/gzip"
	"warmline/internal/modules/headers"
	"warmline/internal/modules/mapping"
	"warmline/internal/modules/memcached"
	"warmline/internal/modules/proxy"
	"warmline/internal/modules/ranges"
	"warmline/internal/modules/realip"
	"warmline/internal/modules/relay"
	"warmline/internal/modules/rewrite"
	"warmline/internal/modules/scgi"
	"warmline/internal/modules/ssi"
	"warmline/internal/modules/static"
	"warmline/internal/modules/statuspage"
	"warmline/internal/modules/stubstatus"
	"warmline/internal/modules/upstreams"
	"warmline/internal/modules/uwsgi"
)

// declareModules is the list of modules. Within a phase, and among filters,
// they run in this order, which is nginx's.
func declareModules(b *httpd.Builder) {
	// Variables and logs.
	mapping.Declare(b)
	accesslog.Declare(b)

	// Before the content: the client's address, limits, access, try_files.
	realip.Declare(b)
	access.Declare(b)
	files := static.Declare(b)
	rewrite.Declare(b, files.Files)

	// Content from files: index, then what else may answer, then the file itself.
	compression := gzip.Declare(b)
	compression.ServeCompressed(files)
	files.ServeFiles()

	// Content from backends.
	backends := upstreams.Declare(b)
	hub := relay.Declare(b, backends)
	proxy.Declare(b, hub)
	fastcgi.Declare(b, hub)
	uwsgi.Declare(b, hub)
	scgi.Declare(b, hub)
	memcached.Declare(b, hub)

	// Content of our own.
	stubstatus.Declare(b)
	statuspage.Declare(b, backends, Version)

	// Filters, from the handler towards the client.
	conditional.Declare(b)
	headers.Declare(b)
	compression.Decompress() // before all that read the body
	ssi.Declare(b)
	compression.Compress() // after all that change the body
	ranges.Declare(b)      // the last: it counts the bytes that the client gets

	compat.Declare(b)
}
