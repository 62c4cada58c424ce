package compare_test

import (
	"strings"
	"testing"

	"warmline/internal/tools/compare"
)

// everyBackend has each protocol and each kind of address. Every backend is sent the word "before".
const everyBackend = `
resolver 10.0.0.53;
proxy_cache_path cache levels=1:2 keys_zone=cache:1m;
upstream pair { server 10.2.0.1; server [2001:db8:1::1]:80; }
server {
    listen 80; listen [::]:80; listen 10.3.0.1:443 ssl http2; listen unix:DIR/front.sock; listen 81 proxy_protocol;
    ssl_certificate site.crt; ssl_certificate_key site.key;
    gzip on;
    set $port 7070;
    location /http { proxy_pass http://pair/before; }
    location /loopback { proxy_pass http://localhost:8080/before; }
    location /unix { proxy_pass http://unix:DIR/run/app.sock:/before; }
    location /name { proxy_pass http://app.test:8081/before; }
    location /resolver { proxy_pass http://late.test:$port/before; }
    location /tls { proxy_pass https://secure.test/before; proxy_ssl_verify on; proxy_ssl_trusted_certificate site.crt; }
    location /grpc { grpc_pass 10.2.0.2:50051; grpc_set_header Word before; }
    location /grpcs { grpc_pass grpcs://10.2.0.2:50052; grpc_set_header Word before; }
    location /fastcgi { fastcgi_pass unix:DIR/run/php.sock; fastcgi_param WORD before; }
    location /uwsgi { uwsgi_pass 10.2.0.3:3031; uwsgi_param WORD before; }
    location /scgi { scgi_pass 10.2.0.3:4000; scgi_param WORD before; }
    location /memcached { memcached_pass 10.2.0.4:11211; set $memcached_key before; }
    location /cached { proxy_pass http://10.2.0.5/before; proxy_cache cache; proxy_cache_valid 1m; add_header Cache $upstream_cache_status; }
    location /guarded { auth_request /http; proxy_pass http://10.2.0.6/before; }
}
`

func TestEveryKindOfBackendRecordsWhatItReceives(t *testing.T) {
	p := newPrefix(t, everyBackend)
	p.configure("new.conf", strings.ReplaceAll(everyBackend, "before", "after"))
	seen := map[int]bool{}
	for _, d := range p.report(t, compare.Different, "--with", "new.conf").Differences {
		seen[d.Line] = seen[d.Line] || strings.Contains(d.Changes[0].Old, "before") && strings.Contains(d.Changes[0].New, "after")
	}
	for i, line := range strings.Split(everyBackend, "\n") {
		if strings.Contains(line, "before") && !seen[i+1] {
			t.Errorf("no difference for %s", line)
		}
	}
}
