package allocations_test

import (
	"testing"

	"warmline/test/scenario"
)

func TestPatternsWithCapturesAndAddressListsAllocateNothing(t *testing.T) {
	scenario.Differs(t, "it looks inside the program")
	if scenario.Race {
		t.Skip("the race detector allocates, and empties pools")
	}
	addr := backend(t, "\r\n\r\n", scenario.Answer(200, "0123456789abcdef"))
	conn := serve(t, `access_log off; keepalive_requests 1000000;
		map $http_user_agent $browser { ~*\bone\b 1; ~two 2; ~three 3; ~*(?<!x)mozilla/(\d+) $1; }
		upstream app { server `+addr+`; keepalive_requests 1000000; }
		server {
			listen LISTEN;
			server_name ~^(?<site>\w+)$;
			deny 192.0.2.0/24; allow 127.0.0.1; deny all;
			location ~ /\.(?!well-known) { deny all; }
			location ~ ^/users/(\d+) { return 404; }
			location ~* \.(css|js|png|jpe?g|gif|svg|ico|woff2?)$ { return 404; }
			location ~ ^/(v\d+)/orders/(?<order>[0-9a-f-]+)/ {
				rewrite ^/v\d+/[^/]+/[^/]+/(.*)$ /$1 break;
				proxy_set_header X-All "$site $order $browser";
				proxy_pass http://app;
			}
		}`)
	request := scenario.Request("GET", "/v2/orders/0f8fad5b/.well-known", "", "User-Agent: Mozilla/5.0")
	if n := fewestAllocations(t, conn, []byte(request)); n != 0 {
		t.Fatalf("%d allocations in %d requests, want none", n, batch)
	}
}
