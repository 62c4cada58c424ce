package guards_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

// bench/many-servers measures how long this takes, with more servers.
func TestEachOfManyServersHasItsOwnUpstream(t *testing.T) {
	t.Parallel()
	const servers = 2000
	backend := scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) })
	var sites strings.Builder
	for i := range servers {
		fmt.Fprintf(&sites, `upstream app%d { server {{.}}; }
			server { listen {{listen}}; server_name site%[1]d.test; location / { proxy_pass http://app%[1]d; } }`, i)
	}
	c := scenario.Start(t, "server_names_hash_max_size 32768; server_names_hash_bucket_size 128;"+sites.String(), backend.Addr).Dial()
	for i := servers - 1; i >= 0; i -= 97 {
		c.Get("/", fmt.Sprintf("Host: site%d.test", i)).Want(200, fmt.Sprintf("app%d", i))
	}
}
