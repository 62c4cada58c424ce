package cache_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/fcgi"
	"sync/atomic"
	"testing"

	"warmline/test/scenario"
)

func TestFastCGIIsCachedAndRevalidated(t *testing.T) {
	t.Parallel()
	addr := scenario.FreeAddr(t)
	listener, err := net.Listen("tcp", addr)
	scenario.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var requests atomic.Int32
	go func() {
		_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Accel-Expires", fmt.Sprintf("@%d", 1000+int64(requests.Add(1)-1)*4e9))
			document(w, r, 0)
		}))
	}()
	client := scenario.Start(t, `fastcgi_cache_path cache keys_zone=c:1m;
		server { listen {{listen}}; add_header Outcome $upstream_cache_status;
			location / {
				fastcgi_pass {{.}}; fastcgi_cache c; fastcgi_cache_key $request_uri; fastcgi_cache_revalidate on;
				fastcgi_param REQUEST_METHOD $request_method; fastcgi_param REQUEST_URI $request_uri;
				fastcgi_param SERVER_PROTOCOL $server_protocol;
			} }`, addr).Dial()
	body := contentAt("/90000")
	client.Get("/90000", "Range: bytes=5-9").Want(206, body[5:10]).WantHeader("Outcome", "MISS")
	want(t, client.Get("/90000"), "REVALIDATED", body)
	want(t, client.Get("/90000"), "HIT", body)
}
