package compat

import (
	"strings"

	"warmline/internal/conf"
)

const (
	keepNginx  = "Leave this part to nginx, on another port or behind warmline."
	commercial = "It belongs to the commercial NGINX Plus. "
	noScripts  = "warmline runs no scripts. Move the logic to a backend, with `auth_request` if it decides on access."
	noMedia    = "Without it the file is still served, and players seek in it by byte ranges."
	useStatus  = "`warmline_status` serves the same kind of figures."
)

// lacking lists the directives of modules that warmline does not have. A name may be a mask.
// What stands only inside such a directive's block is refused with it.
var lacking = []struct{ module, names, why string }{
	{"ngx_mail_core_module", "mail", "`stream` can pass the protocol on unread. " + keepNginx},
	{"ngx_http_js_module", "js_access js_body_filter js_content js_context_reuse js_engine js_fetch_buffer_size " +
		"js_fetch_ciphers js_fetch_keepalive js_fetch_keepalive_requests js_fetch_keepalive_time js_fetch_keepalive_timeout " +
		"js_fetch_max_response_buffer_size js_fetch_protocols js_fetch_proxy js_fetch_timeout js_fetch_trusted_certificate " +
		"js_fetch_verify js_fetch_verify_depth js_header_filter js_import js_include js_load_http_native_module js_path " +
		"js_periodic js_preload_object js_set js_shared_dict_zone js_var", "This is njs. " + noScripts},
	{"ngx_http_perl_module", "perl perl_modules perl_require perl_set", noScripts},
	{"ngx_http_flv_module", "flv", noMedia},
	{"ngx_http_mp4_module", "mp4 mp4_buffer_size mp4_limit_rate mp4_limit_rate_after mp4_max_buffer_size mp4_start_key_frame", noMedia},
	{"ngx_http_geoip_module", "geoip_city geoip_country geoip_org geoip_proxy geoip_proxy_recursive", "MaxMind has ended that format. Use `geoip2`, with a .mmdb file."},
	{"ngx_http_image_filter_module", "image_filter image_filter_buffer image_filter_interlace image_filter_jpeg_quality " +
		"image_filter_sharpen image_filter_transparency image_filter_webp_quality", keepNginx},
	{"ngx_http_xslt_module", "xml_entities xml_external_entities xslt_last_modified xslt_param xslt_string_param " +
		"xslt_stylesheet xslt_types", keepNginx},
	{"ngx_google_perftools_module", "google_perftools_profiles", "Remove it."},
	{"ngx_http_limit_conn_module", "limit_zone", "nginx has dropped it too. Write `limit_conn_zone`."},

	{"ngx_stream_js_module", "js_filter js_load_stream_native_module js_preread", "This is njs. warmline runs no scripts. " + keepNginx},
	{"ngx_stream_mqtt_filter_module", "mqtt mqtt_buffers mqtt_rewrite_buffer_size mqtt_set_connect", commercial + "MQTT passes through unchanged without it."},
	{"ngx_stream_mqtt_preread_module", "mqtt_preread", commercial + "Balance with `hash $remote_addr`."},
	{"ngx_stream_zone_sync_module", "zone_sync zone_sync_*", commercial + "Each machine has zones of its own."},
	{"ngx_stream_proxy_module", "proxy_session_drop", commercial + "`worker_shutdown_timeout` ends sessions after a reload."},
	{"ngx_stream_proxy_module", "proxy_downstream_buffer proxy_upstream_buffer", "nginx has replaced it. Write `proxy_buffer_size`."},
	{"ngx_http_api_module", "api status_zone", commercial + useStatus},
	{"ngx_http_status_module", "status status_format", commercial + useStatus},
	{"ngx_http_auth_jwt_module", "auth_jwt auth_jwt_claim_set auth_jwt_header_set auth_jwt_key_cache auth_jwt_key_file " +
		"auth_jwt_key_request auth_jwt_leeway auth_jwt_require auth_jwt_type", commercial + "Use `auth_request`."},
	{"ngx_http_auth_require_module", "auth_require", commercial + "Use `if` and `return`."},
	{"ngx_http_oidc_module", "auth_oidc oidc_provider", commercial + "Use `auth_request`."},
	{"ngx_http_f4f_module", "f4f f4f_buffer_size", commercial + "Cut the segments beforehand."},
	{"ngx_http_hls_module", "hls hls_buffers hls_forward_args hls_fragment hls_mp4_buffer_size hls_mp4_max_buffer_size",
		commercial + "Cut the segments beforehand."},
	{"ngx_http_internal_redirect_module", "internal_redirect", commercial + "Use `try_files`."},
	{"ngx_http_keyval_module", "keyval keyval_zone", commercial + "Use `map`, and reload."},
	{"ngx_http_num_map_module", "num_map", commercial + "Use `map`."},
	{"ngx_http_session_log_module", "session_log session_log_format session_log_zone", commercial + "Use `access_log`."},
	{"ngx_http_upstream_conf_module", "upstream_conf", commercial + "Edit the block and reload; connections are kept."},
	{"ngx_http_upstream_module", "state", commercial + "Use `include`."},
	{"ngx_http_ssl_module", "ssl_key_log", commercial + "Remove it."},
	{"ngx_http_core_module", "error_log_tag", commercial + "Remove it."},
	{"ngx_core_module", "stall_threshold", commercial + "Remove it."},
	{"ngx_mgmt_module", "mgmt", commercial + "Remove it."},

	{"ngx_http_lua_module", "lua_* *_by_lua*", "This is Lua. " + noScripts},
	{"ngx_http_zstd_filter_module", "zstd zstd_*", "Use `gzip` and `gzip_static`."},
	{"ngx_http_subs_filter_module", "subs_filter subs_filter_*", "`sub_filter` replaces fixed strings."},
	{"ngx_http_fancyindex_module", "fancyindex fancyindex_*", "Use `autoindex`."},
	{"ngx_http_echo_module", "echo echo_*", "Use `return`."},
	{"ngx_http_auth_pam_module", "auth_pam auth_pam_*", "Use `auth_request`."},
	{"ngx_http_auth_ldap_module", "auth_ldap auth_ldap_* ldap_server", "Use `auth_request`."},
	{"ngx_http_dav_ext_module", "dav_ext_*", "`dav_methods` has no PROPFIND or locks. Pass these requests to a WebDAV server."},
	{"ngx_http_set_misc_module", "set_base32_* set_decode_* set_encode_* set_encrypt_session set_decrypt_session set_escape_uri " +
		"set_unescape_uri set_formatted_* set_hashed_upstream set_hmac_* set_if_empty set_local_today set_md5 set_misc_* " +
		"set_quote_* set_random set_rotate set_secure_random_* set_sha1", "Use `map`, `split_clients` or `secure_link`."},
	{"ngx_http_uploadprogress_module", "upload_progress upload_progress_* track_uploads report_uploads",
		"Browsers report an upload's progress by themselves."},
	{"ngx_http_upload_module", "upload_*", "Pass uploads to the backend, or use `dav_methods PUT`."},
	{"ngx_http_upstream_fair_module", "fair", "Use `least_conn`."},
	{"ngx_http_upstream_check_module", "check check_*", "Use `health_check`."},
	{"ngx_http_memc_module", "memc_*", "`memcached_pass` reads from memcached."},
	{"ngx_http_redis_module", "redis_*", keepNginx},
	{"ngx_http_redis2_module", "redis2_*", keepNginx},
	{"ngx_http_srcache_filter_module", "srcache_*", "Use `proxy_cache` or `fastcgi_cache`."},
	{"ngx_http_security_headers_module", "security_headers security_headers_*", "Use `add_header`."},
	{"ngx_http_cookie_flag_filter_module", "set_cookie_flag", "Use `proxy_cookie_flags`."},
	{"ngx_http_auth_spnego_module", "auth_gss auth_gss_*", "Use `auth_request`."},
	{"ngx_http_naxsi_module", "MainRule BasicRule CheckRule SecRulesEnabled SecRulesDisabled LearningMode DeniedUrl", keepNginx},
	{"ngx_http_vod_module", "vod vod_*", "Cut the segments beforehand."},
	{"ngx_http_passenger_module", "passenger_*", "Run Passenger standalone, and use `proxy_pass`."},
	{"ngx_http_modsecurity_module", "modsecurity modsecurity_*", keepNginx},
	{"ngx_pagespeed", "pagespeed", keepNginx},
	{"ngx_nchan_module", "nchan_*", keepNginx},
	{"ngx_rtmp_module", "rtmp rtmp_*", "`stream` can pass the protocol on unread. " + keepNginx},
}

// lackingByProtocol lists the endings of directives that every kind of backend has in nginx's manual.
var lackingByProtocol = []struct{ protocols, endings, why string }{
	{"proxy fastcgi uwsgi scgi grpc memcached tunnel", "allow_upstream bind_dynamic", commercial + "Remove it."},
	{"proxy fastcgi uwsgi scgi grpc", "request_dynamic", commercial + "Remove it."},
	{"proxy uwsgi grpc", "ssl_key_log", commercial + "Remove it."},
}

// lackingVariables lists the variables of modules that warmline does not have.
var lackingVariables = []struct{ module, names string }{
	{"ngx_http_geoip_module", "geoip_*"},
	{"ngx_http_echo_module", "echo_*"},
	{"ngx_http_zstd_filter_module", "zstd_ratio"},
	{"ngx_http_uploadprogress_module", "uploadprogress_*"},
	{"ngx_http_vhost_traffic_status_module", "vts_*"},
	{"ngx_http_srcache_filter_module", "srcache_*"},
	{"ngx_http_memc_module", "memc_*"},
	{"ngx_http_redis_module", "redis_*"},
	{"ngx_nchan_module", "nchan_*"},
	{"ngx_stream_mqtt_preread_module", "mqtt_preread_*"},
	{"ngx_http_auth_jwt_module", "jwt_*"},
	{"ngx_http_oidc_module", "oidc_*"},
	{"ngx_http_session_log_module", "session_log_*"},
}

func declareLacking(schema *conf.Schema) {
	for _, row := range lacking {
		for name := range strings.FieldsSeq(row.names) {
			schema.Refuse(row.module, name, row.why)
		}
	}
	for _, row := range lackingVariables {
		for name := range strings.FieldsSeq(row.names) {
			schema.RefuseVariable(row.module, name)
		}
	}
	for _, row := range lackingByProtocol {
		for protocol := range strings.FieldsSeq(row.protocols) {
			for ending := range strings.FieldsSeq(row.endings) {
				schema.Refuse("ngx_http_"+protocol+"_module", protocol+"_"+ending, row.why)
			}
		}
	}
}
