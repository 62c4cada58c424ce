package allocations_test

import (
	"fmt"
	"testing"

	"warmline/test/scenario"
)

func TestOtherProtocolsAndAffinityAllocateNothing(t *testing.T) {
	scenario.Differs(t, "it looks inside the program")
	if scenario.Race {
		t.Skip("the race detector allocates, and empties pools")
	}
	const (
		emptyStdin = "\x01\x05\x00\x01\x00\x00\x00\x00"
		fastCGI    = "\x01\x06\x00\x01\x00\x10\x00\x00Status: 200\n\nok." + "\x01\x03\x00\x01\x00\x08\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
		php        = `fastcgi_pass app; fastcgi_keep_conn on; fastcgi_index index.php;
			fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name; fastcgi_param PATH_INFO $fastcgi_path_info;`
		proxy = "proxy_pass http://app;"
	)
	get, answer := scenario.Request("GET", "/a.php/b%20c", "", "Cookie: id=1", "Cookie: other=2"), scenario.Answer(200, "ok")
	for name, c := range map[string]struct{ upstream, location, request, marker, answer string }{
		"FastCGI":       {"", php, get, emptyStdin, fastCGI},
		"FastCGI POST":  {"", php, scenario.Request("POST", "/", "a=1"), emptyStdin, fastCGI},
		"memcached":     {"", "set $memcached_key $uri; memcached_pass app;", get, "\r\n", "VALUE /a.php/b%20c 0 2\r\nok\r\nEND\r\n"},
		"sticky cookie": {"sticky cookie srv expires=1h;", proxy, get, "\r\n\r\n", answer},
		"sticky learn":  {"sticky learn create=$cookie_id lookup=$cookie_id zone=z:1m;", proxy, get, "\r\n\r\n", answer},
		"least_time":    {"least_time last_byte inflight;", proxy, get, "\r\n\r\n", answer},
	} {
		t.Run(name, func(t *testing.T) {
			conn := serve(t, fmt.Sprintf(`access_log off; keepalive_requests 1000000;
				upstream app { server %s; keepalive_requests 1000000; %s }
				server { listen LISTEN; location / { %s } }`, backend(t, c.marker, c.answer), c.upstream, c.location))
			if n := fewestAllocations(t, conn, []byte(c.request)); n != 0 {
				t.Fatalf("%d allocations in %d requests, want none", n, batch)
			}
		})
	}
}
