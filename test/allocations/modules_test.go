package allocations_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"warmline/test/mmdb"
	"warmline/test/scenario"
)

func TestGuardsAndFiltersAllocateNothing(t *testing.T) {
	scenario.Differs(t, "it looks inside the program")
	if scenario.Race {
		t.Skip("the race detector allocates, and empties pools")
	}
	request := scenario.Request("GET", "/?md5=AAAAAAAAAAAAAAAAAAAAAA", "",
		"Accept-Encoding: br", "Referer: https://example.com/", "User-Agent: Mozilla/5.0 (X11; rv:120.0)", "Authorization: Basic YW5uOnB3")
	dir := t.TempDir()
	scenario.Must(t, os.WriteFile(dir+"/users", []byte("ann:{PLAIN}pw\n"), 0o644))
	scenario.Must(t, os.WriteFile(dir+"/geo.mmdb", []byte(mmdb.File(1, map[string]mmdb.Value{
		"127.0.0.0/8": mmdb.Map(map[string]mmdb.Value{"names": mmdb.Array(mmdb.Text("local"))}),
	})), 0o644))
	oldEnough := time.Now().Add(2100 * time.Millisecond) // a younger file is read for each request
	for _, c := range []struct{ name, directives string }{
		{"limits", "limit_req zone=rate burst=1000000 nodelay; limit_req zone=long burst=1000000 nodelay; limit_conn open 9;"},
		{"auth_request", "auth_request /check; auth_request_set $user $upstream_http_content_type;"},
		{"variables", `valid_referers example.com; secure_link $arg_md5; secure_link_md5 "$uri key"; modern_browser gecko 1.0;
			add_header X-All "$network $variant $invalid_referer $secure_link $modern_browser $request_id";`},
		{"text", "charset utf-8; sub_filter 0123 $host; add_after_body /check; userid on; userid_expires 1d;"},
		{"headers-more", `more_set_headers "Server: $host"; more_clear_headers X-*; more_set_input_headers "X-Path: $uri";`},
		{"brotli", "brotli on; brotli_min_length 0;"},
		{"geoip2", "add_header X-Place $place;"},
		{"conversion", "charset utf-8; source_charset latin1;"},
		{"auth_basic", "auth_basic staff; auth_basic_user_file " + dir + "/users;"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.name == "auth_basic" {
				time.Sleep(time.Until(oldEnough))
			}
			addr := backend(t, "\r\n\r\n", scenario.Answer(200, "0123456789abcdef", "Content-Type: text/html"))
			conn := serve(t, strings.ReplaceAll(fmt.Sprintf(`access_log off; keepalive_requests 1000000;
				limit_req_zone $binary_remote_addr zone=rate:1m rate=1r/s;
				limit_req_zone $http_user_agent zone=long:1m rate=1r/s;
				limit_conn_zone $binary_remote_addr zone=open:1m;
				geo $network { 127.0.0.0/8 local; }
				geoip2 %s/geo.mmdb { $place names 0; }
				split_clients $uri $variant { 50%% a; * b; }
				charset_map latin1 utf-8 { E9 C3A9; }
				upstream app { server BACKEND; keepalive_requests 1000000; }
				server {
					listen LISTEN;
					location / { proxy_pass http://app; %s }
					location = /check { proxy_pass http://app; }
				}`, dir, c.directives), "BACKEND", addr))
			if n := fewestAllocations(t, conn, []byte(request)); n != 0 {
				t.Fatalf("%d allocations in %d requests, want none", n, batch)
			}
		})
	}
}

// twins are two clients that do the same at once.
type twins struct {
	net.Conn
	other net.Conn
}

func (c twins) Write(p []byte) (int, error) {
	_, _ = c.other.Write(p) // its read fails too
	return c.Conn.Write(p)
}

func (c twins) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		return n, err
	}
	return io.ReadFull(c.other, p[:n])
}

// When requests overlap, what served as a subrequest is next used for a client's request.
func TestOverlappingSubrequestsAllocateNothing(t *testing.T) {
	scenario.Differs(t, "it looks inside the program")
	if scenario.Race {
		t.Skip("the race detector allocates, and empties pools")
	}
	conn := serve(t, fmt.Sprintf(`access_log off; keepalive_requests 1000000;
		upstream app { server %s; keepalive_requests 1000000; }
		server {
			listen LISTEN;
			location / { auth_request /check; proxy_pass http://app; }
			location = /check { proxy_pass http://app; }
		}`, backend(t, "\r\n\r\n", scenario.Answer(200, "ok"))))
	other, err := net.Dial("tcp", conn.RemoteAddr().String())
	scenario.Must(t, err)
	defer func() { _ = other.Close() }()
	if n := fewestAllocations(t, twins{conn, other}, []byte(scenario.Request("GET", "/", ""))); n != 0 {
		t.Fatalf("%d allocations in %d pairs of requests, want none", n, batch)
	}
}
