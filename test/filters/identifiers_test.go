package filters_test

import (
	"net/http"
	"testing"

	"warmline/test/scenario"
)

func TestCopiesHaveTheOriginalsIdentifiers(t *testing.T) {
	t.Parallel()
	origin := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=1, stale-while-revalidate=3600")
	})
	p := scenario.Start(t, `
		proxy_cache_path cache keys_zone=pages:64k;
		log_format ids '$uri $upstream_cache_status $request_id $uid_set';
		server {
			listen {{listen}};
			access_log ids.log ids;
			log_subrequest on;
			userid on;
			location /mirrored { mirror /copy; proxy_pass http://{{.Addr}}; }
			location /copy { proxy_pass http://{{.Addr}}; }
			location /cached { add_header X-Cache $upstream_cache_status; proxy_cache pages; proxy_cache_background_update on; proxy_pass http://{{.Addr}}; }
		}`, origin)
	wantSame := func(original, copied string) {
		t.Helper()
		const identifiers = " ([0-9a-f]{32} uid=[0-9A-F]{32})\n"
		if want, got := p.WaitFor("ids.log", original+identifiers)[1], p.WaitFor("ids.log", copied+identifiers)[1]; got != want {
			t.Errorf("%s has %q, want %q", copied, got, want)
		}
	}
	p.Get("/mirrored").WantStatus(200)
	wantSame("/mirrored -", "/copy -")
	scenario.Eventually(t, "a stale response", func() bool { return p.Get("/cached").Header.Get("X-Cache") == "STALE" })
	wantSame("/cached STALE", "/cached EXPIRED")
}
