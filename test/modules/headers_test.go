package modules_test

import (
	"fmt"
	"net/http"
	"testing"

	"warmline/test/scenario"
)

// reporting answers with some fields of the request, and with fields that name its software.
func reporting(t *testing.T) string {
	return scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["X-Twice"] = []string{"1", "2"}
		for _, name := range []string{"X-Hidden-A", "X-Hidden-B", "X-Powered-By", "Cache-Control"} {
			w.Header().Set(name, "backend")
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = fmt.Fprint(w, r.Host, r.Header["X-A"], r.Header["X-B"], r.Header["X-Secret-1"], r.Header["Authorization"])
	}).Addr
}

func TestMoreHeadersInResponses(t *testing.T) {
	t.Parallel()
	p := config{Main: loading(t, "http_headers_more_filter"), Data: reporting(t), Files: map[string]string{"file/a.html": "text"}, HTTP: `
		more_set_headers "Server: mine" "X-Level: http";
		server {
			listen {{listen}};
			more_set_headers -s '404 500' "X-Failed : $uri";
			more_set_headers -t 'text/plain text/css' -s 200 "X-Plain yes";
			location /backend {
				proxy_pass http://{{.}};
				more_set_headers "X-Twice: once" "X-Level: location" "Cache-Control: $arg_cache";
				more_clear_headers 'x-hidden-*' Server;
				add_header X-Hidden-C added;
				if ($arg_if) { more_set_headers "X-Level: if"; }
			}
			location /file/ {
				more_set_headers "Content-Type: text/x-mine";
				more_clear_headers Last-Modified ETag Accept-Ranges Content-Length Date;
			}
			location /moved { more_set_headers "Location: http://example.com/new"; return 302 /old; }
		}`}.Start(t)
	p.Get("/none").WantStatus(404).WantHeader("Server", "mine").WantHeader("X-Failed", "/none").WantHeader("X-Plain", "")
	p.Get("/backend?cache=private").WantStatus(200).WantHeader("Server", "").WantHeader("X-Level", "location").
		WantHeader("X-Twice", "once").WantHeader("Cache-Control", "private").WantHeader("X-Plain", "yes").WantHeader("X-Failed", "").
		WantHeader("X-Hidden-A", "").WantHeader("X-Hidden-B", "").WantHeader("X-Hidden-C", "added")
	p.Get("/backend?if=1").WantHeader("X-Level", "if").WantHeader("X-Twice", "once").WantHeader("Cache-Control", "")
	file := p.Get("/file/a.html", "Range: bytes=0-1").Want(200, "text").WantHeader("Content-Type", "text/x-mine")
	for _, name := range []string{"Last-Modified", "ETag", "Accept-Ranges", "Content-Length", "Date"} {
		file.WantHeader(name, "")
	}
	p.Get("/moved").WantStatus(302).WantHeader("Location", "http://example.com/new")
}

func TestMoreHeadersInRequests(t *testing.T) {
	t.Parallel()
	p := config{Main: loading(t, "http_headers_more_filter"), Data: reporting(t), HTTP: `
		proxy_set_header Host $host;
		server {
			listen {{listen}};
			location / {
				set $late set;
				more_set_input_headers "X-A: $late" "Host: Other.example";
				more_set_input_headers -r "X-B: replaced";
				more_set_input_headers -t application/json "X-A: json";
				more_clear_input_headers 'X-Secret-*' Authorization;
				if ($arg_if) { more_set_input_headers "X-A: if"; }
				proxy_pass http://{{.}};
			}
		}`}.Start(t)
	p.Get("/").Want(200, "other.example[set] [] [] []")
	p.Get("/", "X-A: 1", "X-A: 2", "X-B: 3", "X-Secret-1: 4", "Authorization: 5").Want(200, "other.example[set] [replaced] [] []")
	p.Get("/", "Content-Type: application/json").Want(200, "other.example[json] [] [] []")
	p.Get("/?if=1").Want(200, "other.example[if] [] [] []")
}

func TestMoreHeadersKeepsMessagesApart(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "the module sends line breaks and wrong lengths as they are, and Debian's lacks -a")
	p := config{Data: reporting(t), HTTP: `server {
		listen {{listen}};
		location /out { more_set_headers "X-Path: $uri"; more_set_headers -a "X-Twice: 3"; proxy_pass http://{{.}}; }
		location /in { more_set_input_headers "X-A: $uri"; proxy_pass http://{{.}}; }
		location /length { more_set_headers "Content-Length: 2"; return 200 long; }
		location /guarded { auth_request /check; proxy_pass http://{{.}}; }
		location /check { more_clear_input_headers X-A; more_set_input_headers "X-B: check"; proxy_pass http://{{.}}; }
	}`}.Start(t)
	p.Get("/out%0d%0aX-B:1").WantHeader("X-Path", "/out%0D%0AX-B:1").WantHeader("X-B", "").WantHeader("X-Twice", "1, 2, 3")
	p.Get("/in%0d%0aX-B:1").WantStatus(500)
	if !p.Get("/length").Want(200, "lo").Closes {
		t.Error("the connection was kept after a response of the wrong length")
	}
	p.Get("/guarded", "X-A: own", "X-B: own").Want(200, p.Get("/out", "X-A: own", "X-B: own").Body)
}

func TestHideServerTokens(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "only GitLab's nginx has it")
	p := config{Data: reporting(t), HTTP: `hide_server_tokens on; server_tokens off; server {
		listen {{listen}};
		location /hidden { proxy_pass http://{{.}}; }
		location /shown { hide_server_tokens off; proxy_pass http://{{.}}; }
	}`}.Start(t)
	p.Get("/hidden").WantHeader("Server", "").WantHeader("X-Powered-By", "").WantHeader("X-Hidden-A", "backend")
	p.Get("/none").WantStatus(404).WantHeader("Server", "")
	p.Get("/shown").WantHeader("Server", "warmline").WantHeader("X-Powered-By", "backend")
}
