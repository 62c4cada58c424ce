package cache_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"warmline/test/scenario"
)

func TestTheResponseDecidesWhetherItIsStored(t *testing.T) {
	t.Parallel()
	p := start(t, newOrigin(t, numbered), `proxy_cache_valid 200 1h;`)
	const future, past = "Expires: Thu, 31 Dec 2093 23:55:55 GMT", "Expires: Thu, 01 Jan 1998 00:00:00 GMT"
	for i, c := range []struct {
		stored bool
		fields []string
	}{
		{true, nil},
		{false, []string{"Set-Cookie: id=1"}},
		{false, []string{"Set-Cookie: id=1", "Cache-Control: public, max-age=60", "X-Accel-Expires: 60"}},
		{false, []string{"Cache-Control: private"}},
		{false, []string{`Cache-Control: max-age=60, PRIVATE="X-User"`}},
		{false, []string{"Cache-Control: max-age=60", "Cache-Control: no-store"}},
		{false, []string{"Cache-Control: no-cache", future}},
		{false, []string{"Cache-Control: max-age=0"}},
		{false, []string{"Cache-Control: max-age=soon"}},
		{true, []string{"Cache-Control: max-age=0, s-maxage=60"}},
		{true, []string{"Cache-Control: max-age=99999999999999999999999"}},
		{true, []string{"Cache-Control: max-age=60", past}},
		{false, []string{past}},
		{false, []string{"Expires: 0"}},
		{true, []string{"X-Accel-Expires: 60", "Cache-Control: no-cache"}},
		{false, []string{"X-Accel-Expires: 0", future}},
		{false, []string{"X-Accel-Buffering: no"}},
		{false, []string{"Vary: *"}},
		{false, []string{"Code: 404"}},
		{true, []string{"Code: 404", future}},
	} {
		var fields []string
		for _, f := range c.fields {
			fields = append(fields, "Reply-"+f)
		}
		p.Get(fmt.Sprint("/", i), fields...).WantHeader("Outcome", "MISS")
		if stored := p.Get(fmt.Sprint("/", i)).Body == "1"; stored != c.stored {
			t.Errorf("with %q, stored is %v", c.fields, stored)
		}
	}
}

func TestIgnoredFieldsDoNotKeepAResponseOut(t *testing.T) {
	t.Parallel()
	p := start(t, newOrigin(t, numbered),
		`proxy_cache_valid 1h; proxy_ignore_headers Set-Cookie Cache-Control; proxy_hide_header Set-Cookie;`)
	want(t, p.Get("/", "Reply-Set-Cookie: id=1", "Reply-Cache-Control: private"), "MISS", "1")
	want(t, p.Get("/").WantHeader("Set-Cookie", "").WantHeader("Cache-Control", "private"), "HIT", "1")
}

func TestTheRequestDecidesWhetherTheCacheIsUsed(t *testing.T) {
	t.Parallel()
	p := start(t, newOrigin(t, numbered),
		`proxy_cache_valid 1h; proxy_cache_bypass $arg_fresh; proxy_no_cache $arg_secret; proxy_cache_min_uses 2;`)
	want(t, p.Get("/"), "MISS", "1")
	want(t, p.Get("/"), "MISS", "2")
	want(t, p.Get("/?fresh=0"), "HIT", "2")
	want(t, p.Get("/?fresh=1"), "BYPASS", "3")
	want(t, p.Get("/?fresh=1&secret=1"), "BYPASS", "4")
	want(t, p.Dial().Post("/", "x"), "", "5")
	want(t, p.Get("/"), "HIT", "3")
}

func TestPostsAreCachedByTheirBody(t *testing.T) {
	t.Parallel()
	client := scenario.Start(t, strings.Replace(cached("cache", `proxy_cache_methods POST; proxy_cache_valid 1h;`),
		"$uri", "$uri$request_body", 1), newOrigin(t, numbered)).Dial()
	want(t, client.Post("/", "a"), "MISS", "1")
	want(t, client.Post("/", "b"), "MISS", "2")
	want(t, client.Post("/", "a"), "HIT", "1")
}

func TestTheDefaultKeyIsTheBackendsURL(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, numbered)
	p := scenario.Start(t, `proxy_cache_path cache keys_zone=c:1m; proxy_cache c; proxy_cache_valid 1h;
		server { listen {{listen}}; location /a/ { proxy_pass http://{{.Addr}}/; } location /b/ { proxy_pass http://{{.Addr}}/; } }`, o)
	p.Get("/a/x?q").Want(200, "1")
	p.Get("/b/x?q").Want(200, "1")
	p.Get("/b/x?r").Want(200, "2")
	key := "http://" + o.Addr + "/x?q"
	if !strings.Contains(p.File(fileOf(key)), "\nKEY: "+key+"\n") {
		t.Errorf("the entry is not where tools for nginx look: %q", filesIn(p.Path("cache")))
	}
}

func TestVaryKeepsVariantsApart(t *testing.T) {
	t.Parallel()
	p := start(t, newOrigin(t, numbered), `proxy_cache_valid 1h;`)
	requests := [][]string{{"Accept-Language: de, en"}, {"Accept-Language: fr"}, {}, {"Accept-Language: fr", "Tenant: a"}}
	for _, outcome := range []string{"MISS", "HIT"} {
		for i, fields := range requests {
			want(t, p.Get("/", append(fields, "Reply-Vary: accept-language", "Reply-Vary: Tenant")...), outcome, fmt.Sprint(i+1))
		}
	}
	want(t, p.Get("/", "Accept-Language: de,en"), "HIT", "1")
}

var modified = time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)

// document serves contentAt with validators and ranges.
func document(w http.ResponseWriter, r *http.Request, _ int) {
	w.Header().Set("ETag", `"v1"`)
	http.ServeContent(w, r, "", modified, strings.NewReader(contentAt(r.URL.Path)))
}

func TestPartialRequestsFillTheCacheWithTheWhole(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, document)
	client := start(t, o, `proxy_cache_valid 1h;`).Dial()
	for _, size := range []int{1000, 300_000} {
		head, unchanged, part := fmt.Sprint("/head/", size), fmt.Sprint("/304/", size), fmt.Sprint("/206/", size)
		for _, outcome := range []string{"MISS", "HIT"} {
			client.Do("HEAD", head, "").Want(200, "").WantHeader("Outcome", outcome).WantHeader("Content-Length", fmt.Sprint(size))
			client.Get(unchanged, `If-None-Match: "v1"`).Want(304, "").WantHeader("Outcome", outcome)
			client.Get(part, "Range: bytes=900-909").Want(206, contentAt(part)[900:910]).WantHeader("Outcome", outcome)
		}
		for _, path := range []string{head, unchanged, part} {
			want(t, client.Get(path), "HIT", contentAt(path))
		}
	}
}

func TestAnAnswerToHEADNeverServesAGET(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx sends the stored header without a body")
	client := start(t, newOrigin(t, document), `proxy_cache_valid 1h; proxy_cache_convert_head off;`).Dial()
	want(t, client.Do("HEAD", "/50", ""), "MISS", "")
	want(t, client.Do("HEAD", "/50", "").WantHeader("Content-Length", "50"), "HIT", "")
	want(t, client.Get("/50"), "MISS", contentAt("/50"))
	want(t, client.Get("/50"), "HIT", contentAt("/50"))
}

func TestRevalidationRenewsWithoutTheBody(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, func(w http.ResponseWriter, r *http.Request, n int) {
		if n == 1 {
			w.Header().Set("X-Accel-Expires", "@1000")
		} else if r.Header.Get("If-None-Match") != `"v1"` || r.Header.Get("If-Modified-Since") != modified.Format(http.TimeFormat) {
			t.Errorf("the backend was asked with %v", r.Header)
		} else {
			w.Header().Set("Cache-Control", "max-age=3600")
		}
		document(w, r, n)
	})
	p := start(t, o, `proxy_cache_revalidate on;`)
	paths := []string{"/100", "/300000"}
	for _, path := range paths {
		for _, outcome := range []string{"MISS", "REVALIDATED", "HIT"} {
			want(t, p.Get(path, `If-None-Match: "other"`), outcome, contentAt(path))
		}
	}
	p.Stop()
	p.Launch()
	for _, path := range paths {
		want(t, p.Get(path), "HIT", contentAt(path))
	}
}

func TestStaleResponsesStandInForFailures(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, numbered)
	p := start(t, o, `proxy_cache_use_stale http_503;`)
	want(t, p.Get("/", "Reply-"+longAgo), "MISS", "1")
	want(t, p.Get("/", "Reply-"+longAgo), "EXPIRED", "2")
	want(t, p.Get("/", "Reply-Code: 503"), "STALE", "2")
	p.Get("/", "Reply-Code: 500").Want(500, "4")
	want(t, p.Get("/allowed", "Reply-"+longAgo, "Reply-Cache-Control: stale-if-error=9999999999"), "MISS", "1")
	o.Stop()
	p.Get("/").WantStatus(502)
	want(t, p.Get("/allowed"), "STALE", "1")
}

func TestFailuresAreCachedIfTheyAreValid(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, numbered)
	p := start(t, o, `proxy_cache_valid 404 502 1h; proxy_intercept_errors on; error_page 404 http://localhost/elsewhere;`)
	for range 2 {
		p.Get("/gone", "Reply-Code: 404").WantStatus(302)
	}
	o.Stop()
	if o.count("/gone") != 1 {
		t.Error("the intercepted error was fetched again")
	}
	p.Get("/").WantStatus(502).WantHeader("Outcome", "MISS")
	p.Get("/").WantStatus(502).WantHeader("Outcome", "HIT")
}

func TestAHitNeedsNoResolver(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, numbered)
	p := scenario.Start(t, strings.Replace(cached("cache", "proxy_cache_valid 1h;"), "{{.Addr}}", "$http_to", 1), o)
	want(t, p.Get("/", "To: "+o.Addr), "MISS", "1")
	want(t, p.Get("/", "To: unresolved.invalid"), "HIT", "1")
}

func TestABodyThatEndsEarlyIsNotStored(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, func(w http.ResponseWriter, r *http.Request, n int) {
		if r.URL.Path == "/counted" {
			w.Header().Set("Content-Length", "5")
		}
		_, _ = io.WriteString(w, "wh")
		w.(http.Flusher).Flush()
		if n == 1 {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, "ole")
	})
	p := start(t, o, `proxy_cache_valid 1h;`)
	for _, path := range []string{"/counted", "/chunked"} {
		if r := p.Get(path); r.Err == nil {
			t.Errorf("%s looks complete: %q", path, r.Body)
		}
		want(t, p.Get(path), "MISS", "whole")
		want(t, p.Get(path), "HIT", "whole")
	}
}

func TestBadCacheSettingsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	const zone = "proxy_cache_path a keys_zone=c:1m; "
	for block, cause := range map[string]string{
		"proxy_cache_path a levels=1:2;":                   `must have "keys_zone" parameter`,
		"proxy_cache_path a keys_zone=c:1k;":               "is too small",
		"proxy_cache_path a keys_zone=c:1m levels=3;":      "levels=3",
		"proxy_cache_path a keys_zone=c:1m max_size=lots;": "max_size=lots",
		zone + "proxy_cache_path b keys_zone=c:1m;":        `duplicate zone "c"`,
		zone + "proxy_cache_path a keys_zone=d:1m;":        "the same path name",
		zone + "proxy_cache d;":                            `zone "d"`,
		zone + "proxy_cache c; proxy_store on;":            `is incompatible with "proxy_cache"`,
		"proxy_cache_valid 200 forever;":                   `invalid time value "forever"`,
		"proxy_cache_valid 2000 1m;":                       `invalid status "2000"`,
		"proxy_store_access everyone:rw;":                  `invalid value "everyone:rw"`,
	} {
		out, err := scenario.Config[struct{}]{HTTP: block}.Write(t).Command("-t").CombinedOutput()
		if err == nil || !strings.Contains(string(out), cause) {
			t.Errorf("%s gives %v, %s", block, err, out)
		}
	}
}

func TestAPassedServerFieldIsTheBackendsOrNone(t *testing.T) {
	t.Parallel()
	p := start(t, newOrigin(t, numbered), `proxy_cache_valid 1h; proxy_pass_header Server;`)
	for range 2 {
		p.Get("/named", "Reply-Server: origin").WantHeader("Server", "origin")
		p.Get("/nameless").WantStatus(200).WantHeader("Server", "")
	}
}
