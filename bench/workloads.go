package main

import (
	"fmt"
	"strings"
)

const (
	pass         = "location / { proxy_pass http://app; }"
	fromCache    = "location / { set $memcached_key 2k; memcached_pass app; }"
	noResumption = "ssl_session_tickets off; ssl_session_cache off;"
	// rsaCertificate is found from a proxy's own folder.
	rsaCertificate = "ssl_certificate ../rsa-2048.pem; ssl_certificate_key ../rsa-2048.pem;"
	// tunedPool leaves nginx no reason to dial.
	tunedPool = "keepalive 1024; keepalive_requests 100000000;"
	realSite  = `access_log access.log; add_header X-Frame-Options SAMEORIGIN;
		location ~ /\.(?!well-known) { deny all; }
		location ~* \.(css|js|png|jpe?g|woff2)$ { expires 1d; }
		location / {
			proxy_pass http://app;
			proxy_set_header Host $host;
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
			proxy_set_header X-Forwarded-Proto $scheme;
			proxy_set_header Upgrade $http_upgrade;
			proxy_set_header Connection $connection_upgrade;
		}`
	upgradeMap  = "map $http_upgrade $connection_upgrade { default upgrade; '' ''; }"
	compression = "gzip on; gzip_comp_level 5; gzip_proxied any;"
	gatewayHTTP = `limit_req_zone $binary_remote_addr zone=rate:1m rate=1000000r/s;
		limit_conn_zone $binary_remote_addr zone=open:1m;
		log_format json escape=json '{"at":"$time_iso8601","id":"$request_id","from":"$remote_addr","line":"$request",'
			'"status":$status,"size":$body_bytes_sent,"agent":"$http_user_agent","seconds":$request_time,"to":"$upstream_addr"}';`
	gateway = `access_log access.log json; limit_req zone=rate burst=1000000 nodelay; limit_conn open 10000;
		location = /16 { internal; proxy_pass http://app; proxy_pass_request_body off; }
		location / { auth_request /16; proxy_set_header X-Request-Id $request_id; proxy_pass http://app; }`
)

var browser = []string{
	"User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0", "Accept: application/json, */*",
	"Accept-Language: en-US,en;q=0.5", "Accept-Encoding: gzip, deflate, br", "Referer: https://example.com/orders",
	"Cookie: session=" + strings.Repeat("a1", 64),
}

var oneRequestOverTLS = load{target: "/2k", connections: 20, tls: true, headers: []string{"Connection: close"}}

// repeat formats a line with each number below n.
func repeat(format string, n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, format+"\n", i)
	}
	return lines.String()
}

// workloads run on HAProxy too where they say how. "#" needs no further option.
var workloads = []struct {
	name, about string
	backend     backend
	load        load
	setup       setup
}{
	{"tiny-30", "16 B, 30 clients", web, load{target: "/16", connections: 30}, setup{HAProxy: "#"}},
	{"page-30", "7.8 kB, 30 clients", web, load{target: "/7k", connections: 30}, setup{HAProxy: "#"}},
	{"small-800", "2 kB, 800 clients", web, load{target: "/2k", connections: 800}, setup{HAProxy: "#"}},
	{"large-800", "50 kB, 800 clients", web, load{target: "/50k", connections: 800}, setup{HAProxy: "option splice-auto"}},
	{"download", "1 MB, 30 clients", web, load{target: "/1m", connections: 30}, setup{HAProxy: "option splice-response"}},
	{"post", "1 kB up, 200 clients", web, load{target: "/16", connections: 200, upload: 1024}, setup{HAProxy: "#"}},
	{"site", "regexes, headers, access log", web, load{target: "/api/2k", connections: 200, headers: browser},
		setup{Server: realSite, HTTP: upgradeMap}},
	{"bare", "no upstream block", web, load{target: "/2k", connections: 200}, setup{Server: "location / { proxy_pass http://127.0.0.1:9000; }"}},
	{"no-pool", "`keepalive 0`", web, load{target: "/2k", connections: 200}, setup{Pool: "keepalive 0;", HAProxy: "option http-server-close"}},
	{"new-clients", "one request a connection", web, load{target: "/2k", connections: 100, headers: []string{"Connection: close"}}, setup{HAProxy: "#"}},
	{"tls", "TLS 1.3, 50 clients", web, load{target: "/2k", connections: 50, tls: true}, setup{TLS: true, HAProxy: "#"}},
	{"h2", "HTTP/2, 50 clients of 4 streams", web, load{target: "/2k", connections: 50, tls: true, http2: true},
		setup{TLS: true, HTTP: "http2 on;", HAProxy: "#"}},
	{"fastcgi", "php-fpm, 8 clients", php, load{target: "/2k", connections: 8}, setup{Server: `location / { fastcgi_pass app; fastcgi_keep_conn on;
		fastcgi_param SCRIPT_FILENAME $document_root/2k.php; fastcgi_param REQUEST_METHOD $request_method; }`}},
	{"memcached", "2 kB, 200 clients", memcached, load{target: "/2k", connections: 200}, setup{Server: fromCache}},
	{"static", "7.8 kB file, 200 clients", web, load{target: "/7k", connections: 200}, setup{Server: "location / { }"}},
	{"cache-hit", "7.8 kB, 200 clients", web, load{target: "/7k", connections: 200},
		setup{HTTP: "proxy_cache_path cache keys_zone=c:1m; proxy_cache c; proxy_cache_valid 1h;"}},
	{"edge", "visits of 20 requests over HTTP/2, with gzip and a log", web,
		load{target: "/api" + articlePath, connections: 200, headers: browser, tls: true, http2: true, visit: 20, compressed: true},
		setup{TLS: true, HTTP: "http2 on;" + compression + upgradeMap, Server: realSite}},
	{"light", "200 requests a second", web, load{target: "/2k", connections: 10, rate: 200}, setup{}},
	{"light-logged", "the same with an access log", web, load{target: "/2k", connections: 10, rate: 200}, setup{Server: "access_log access.log;" + pass}},
	{"moderate", "2,000 requests a second", web, load{target: "/2k", connections: 10, rate: 2000}, setup{}},
	{"bots", "a `map` of 600 patterns", web, load{target: "/2k", connections: 100, headers: browser},
		setup{HTTP: "map $http_user_agent $bot {" + repeat(`"~*\bcrawler%dbot\b" 1;`, 600) + "}", Server: "if ($bot) { return 403; }" + pass}},
	{"routes", "60 regex locations, with captures", web, load{target: "/api/2k", connections: 100},
		setup{Server: repeat(`location ~ ^/(v\d+/)?route%d/([^/]+)(?:/(.*))?$ { return 404; }`, 60) +
			`location ~ ^/api/(?<page>.+)$ { proxy_set_header X-Page $page; proxy_pass http://app; }`}},
	{"handshake", "a full ECDSA handshake for each request", web, oneRequestOverTLS, setup{TLS: true, HTTP: noResumption}},
	{"handshake-rsa", "the same with RSA-2048", web, oneRequestOverTLS, setup{TLS: true, HTTP: noResumption, Server: rsaCertificate + pass}},
	{"resumed", "a resumed handshake for each request", web, oneRequestOverTLS, setup{TLS: true}},
	{"tls-download", "TLS, 1 MB, 10 clients", web, load{target: "/1m", connections: 10, tls: true}, setup{TLS: true}},
	{"h2-download", "HTTP/2, 1 MB, 4 clients of 4 streams", web, load{target: "/1m", connections: 4, tls: true, http2: true},
		setup{TLS: true, HTTP: "http2 on;"}},
	{"upload", "1 MB up, buffered, 10 clients", web, load{target: "/16", connections: 10, upload: 1 << 20}, setup{}},
	{"gzip", "30 kB of text, level 5", web, load{target: articlePath, connections: 30, headers: browser, compressed: true}, setup{HTTP: compression}},
	{"rewrite-body", "`sub_filter` on the same text", web, load{target: articlePath, connections: 30, rewrites: [2]string{oldSite, newSite}},
		setup{HTTP: "sub_filter " + oldSite + " " + newSite + "; sub_filter_once off;"}},
	{"gateway", "limits, `auth_request`, a JSON log", web, load{target: "/2k", connections: 100, headers: browser}, setup{HTTP: gatewayHTTP, Server: gateway}},
	{"files", "`try_files`, with no `open_file_cache`", web, load{target: "/7k", connections: 100},
		setup{Server: "open_file_cache off; location / { try_files $uri $uri/ =404; }"}},
	{"tcp", "2 kB through `stream`, 200 clients", web, load{target: "/2k", connections: 200}, setup{Stream: true}},
	{"tcp-download", "1 MB through `stream`, 30 clients", web, load{target: "/1m", connections: 30}, setup{Stream: true}},
}
