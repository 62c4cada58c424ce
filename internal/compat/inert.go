// Package compat knows the nginx directives that warmline does not implement:
// those that mean nothing here, which it accepts, and those that it refuses.
package compat

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
)

// inert lists the directives that tune what warmline does not have.
var inert = []struct {
	module  string
	in      conf.Context
	maxArgs int
	names   string
	why     string
}{
	{"ngx_core_module", conf.Events, 1, "use multi_accept accept_mutex accept_mutex_delay epoll_events",
		"The loops use epoll, and share new clients out by load."},
	{"ngx_core_module", conf.Events, 1, "worker_aio_requests", "Disk reads that would block go to other threads."},
	{"ngx_core_module", conf.Main, 1, "lock_file", "There are no shared memory locks."},
	{"ngx_core_module", conf.Main, 1, "master_process", "There is always a supervisor and a worker."},
	{"ngx_core_module", conf.Main, 1, "pcre_jit", "Patterns run on warmline's own matcher."},
	{"ngx_core_module", conf.Main, 1, "timer_resolution", "The clock is read once for each batch of events."},
	{"ngx_core_module", conf.Main, 1, "debug_points", "There are no debugging stops."},
	{"ngx_core_module", conf.Main, 3, "thread_pool", "Each file system has up to 32 threads of its own."},
	{httpd.CoreModule, conf.HTTP, 1, "server_names_hash_bucket_size server_names_hash_max_size " +
		"variables_hash_bucket_size variables_hash_max_size", "Hash tables size themselves."},
	{httpd.CoreModule, conf.AnyLevel, 1, "types_hash_bucket_size types_hash_max_size", "Hash tables size themselves."},
	{"ngx_stream_core_module", conf.Stream, 1, "server_names_hash_bucket_size server_names_hash_max_size " +
		"variables_hash_bucket_size variables_hash_max_size", "Hash tables size themselves."},
	{"ngx_stream_map_module", conf.Stream, 1, "map_hash_bucket_size map_hash_max_size", "Hash tables size themselves."},
	{"ngx_http_referer_module", conf.AnyLevel, 1, "referer_hash_bucket_size referer_hash_max_size", "Hash tables size themselves."},
	{"ngx_http_map_module", conf.HTTP, 1, "map_hash_bucket_size map_hash_max_size", "Hash tables size themselves."},
	{"ngx_http_proxy_module", conf.AnyLevel, 1, "proxy_headers_hash_bucket_size proxy_headers_hash_max_size",
		"Hash tables size themselves."},
	{httpd.CoreModule, conf.HTTP | conf.Server, 1, "connection_pool_size request_pool_size", "Memory is borrowed as it is needed."},
	{httpd.CoreModule, conf.AnyLevel, 2, "output_buffers", "Memory is borrowed as it is needed."},
	{httpd.CoreModule, conf.AnyLevel, 1, "client_body_in_single_buffer", "A body in memory is always in one piece."},
	{httpd.CoreModule, conf.AnyLevel, 1, "aio aio_write directio directio_alignment read_ahead",
		"Disk reads that would block go to other threads, through the page cache."},
	{httpd.CoreModule, conf.AnyLevel, 1, "tcp_nopush postpone_output", "A header always shares a packet with its body."},
	{httpd.CoreModule, conf.AnyLevel, 1, "sendfile_max_chunk", "A transfer gives way to others after each megabyte or two."},
	{httpd.CoreModule, conf.AnyLevel, 1, "send_lowat", "It has no effect on Linux."},
	{"ngx_http_proxy_module", conf.AnyLevel, 1, "proxy_send_lowat", "It has no effect on Linux."},
}

// Declare adds the directives to a load.
func Declare(b *httpd.Builder) {
	for _, row := range inert {
		for name := range strings.FieldsSeq(row.names) {
			form := conf.Form{Syntax: "value", Min: 1, Max: row.maxArgs, Repeats: name == "thread_pool"}
			b.Schema.Ignore(row.module, name, row.in, form, row.why)
		}
	}
	declareLacking(b.Schema)
	declareLoading(b.Schema)
}
