// Serving files: the root, open files, ranges and gzip.
package files_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"warmline/test/scenario"
)

const secret = "kept outside the root"

func guarded(t *testing.T, server string) *scenario.Proxy {
	return site(t, `root {{dir}}/www; gzip_static on; `+server, map[string]string{
		"secret": secret, "secret.gz": secret, "index.html": secret, "www/a/page": "public",
	})
}

// tryDotDots tries many spellings of a way up from each prefix.
func tryDotDots(t *testing.T, p *scenario.Proxy, prefixes ...string) {
	t.Helper()
	ups := []string{"..", "%2e%2e", ".%2E", "%2e.", "%252e%252e", "%c0%ae%c0%ae", "..%00", "..;", "...", "..%20", "..%3f", "..%23", ".", "a", ""}
	slashes := []string{"/", "/", "/", "//", "%2f", "%2F/", "%5c", `\`, "%252f", "%c0%af", "/./"}
	random, tried := rand.New(rand.NewPCG(5, 5)), map[int]int{}
	client := p.Dial()
	try := func(target string) {
		r := client.Get(target, acceptsGzip)
		tried[r.Status]++
		if r.Err != nil || r.Status >= 500 || strings.Contains(r.Body, secret) {
			t.Fatalf("%s: status %d, %v, %.60q", target, r.Status, r.Err, r.Body)
		}
		if r.Closes {
			client.Close()
			client = p.Dial()
		}
	}
	for _, prefix := range prefixes {
		for _, up := range ups {
			for _, slash := range slashes {
				try(prefix + up + slash + "secret")
			}
		}
		for range 150 {
			target := prefix
			for range 1 + random.IntN(4) {
				target += ups[random.IntN(len(ups))] + slashes[random.IntN(len(slashes))]
			}
			try(target + []string{"secret", "", "a/page"}[random.IntN(3)])
		}
	}
	if tried[400] == 0 || tried[404] == 0 {
		t.Errorf("the paths were not of all kinds: %v", tried)
	}
}

func TestNoEncodingOfAPathLeavesTheRoot(t *testing.T) {
	t.Parallel()
	for _, slashes := range []string{"on", "off"} {
		p := guarded(t, `merge_slashes `+slashes+`;
			location /alias/ { alias {{dir}}/www/; }
			location /try/ { alias {{dir}}/www/; try_files $uri $uri/ =404; }
			location /rewrite/ { rewrite ^/rewrite(/.*) $1 break; }`)
		p.Get("/a/%2e%2e/a%2fpage").Want(200, "public")
		tryDotDots(t, p, "/", "/a/../", "/alias/", "/try/", "/rewrite/", "http://localhost/")
	}
}

func TestPathsCutFromTheURIStayInsideToo(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "in nginx these configurations serve the parent folder")
	p := guarded(t, `location /img { alias {{dir}}/www/; }
		location ~ ^/get(.*) { alias {{dir}}/www/$1; }
		location /cut { rewrite ^/cut(.*) /$1 break; }
		location /again { rewrite ^/again(.*) /$1 last; }
		location ~ ^/try(.*) { try_files /$1 =404; }
		location = /arg { try_files /$arg_f =404; }
		location = /last { try_files /none /$arg_f; }
		location = /error { error_page 404 /$arg_f; }
		location = /alias { alias {{dir}}/www/$arg_f; }
		location = /index/ { index /$arg_f; }
		location = /written { rewrite ^ /../www/$arg_f break; }`)
	for _, prefix := range []string{"/img/", "/get/", "/cut/", "/again/", "/try/", "/arg?f=", "/last?f=", "/alias?f=", "/index/?f=", "/written?f="} {
		p.Get(prefix+"a/page").Want(200, "public")
	}
	tryDotDots(t, p, "/img", "/get", "/cut", "/again", "/try", "/arg?f=", "/last?f=", "/error?f=", "/alias?f=", "/index/?f=", "/written?f=")
}
