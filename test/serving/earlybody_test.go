package serving_test

import (
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestBodyThatIsReadEarlyCanRouteItsRequest(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "the directive is newer than the reference")
	p := scenario.Start(t, `server {
		listen {{listen}};
		client_body_early_read 0 $http_x_early;
		client_max_body_size 20;
		if ($request_body ~ small) { rewrite ^ /small; }
		location / { client_max_body_size 100; return 200 "[$request_body]"; }
		location /small { client_max_body_size 8; return 200 small; }
	}`, scenario.None)
	const early = "X-Early: 1"
	p.Dial().Post("/", "body").Want(200, "[]")
	p.Dial().Post("/", "body", early).Want(200, "[body]")
	p.Dial().Post("/", "small", early).Want(200, "small")
	p.Dial().Post("/", "small, but long", early).WantStatus(413)
	p.Dial().Post("/", strings.Repeat("x", 21), early).WantStatus(413)
	p.Dial().Post("/", strings.Repeat("x", 21)).Want(200, "[]")
}
