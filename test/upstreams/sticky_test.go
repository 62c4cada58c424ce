package upstreams_test

import (
	"crypto/md5"
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	"warmline/test/scenario"
)

func TestStickyCookie(t *testing.T) {
	t.Parallel()
	backends := pair(t, nil)
	p := scenario.Start(t, site(both+"sticky cookie srv;", ""), backends)
	cookie := func(name string) string { return fmt.Sprintf("srv=%x", md5.Sum([]byte(backends[name].Addr))) }
	p.Get("/").Want(200, "a").WantHeader("Set-Cookie", cookie("a"))
	wantShares(t, p, shares{"b": 4}, "/", "Cookie: other=1; "+cookie("b"))
	if got := tally(p.Dial(), 8, "/", "Cookie: srv=unknown"); got["a"] == 0 || got["b"] == 0 {
		t.Fatalf("answers for an unknown route: %v, want some from each", got)
	}
	backends["b"].Stop()
	p.Get("/", "Cookie: "+cookie("b")).Want(200, "a").WantHeader("Set-Cookie", cookie("a"))
}

func TestStickyCookieAttributes(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, site(`server {{.a.Addr}} route=r;
		sticky cookie srv expires=1h domain=$http_x_domain path=/p httponly secure samesite=$arg_site;`, ""), pair(t, nil))
	want := regexp.MustCompile(`^srv=r; expires=\w{3}, \d\d-\w{3}-\d\d [\d:]{8} GMT; max-age=3600; domain=example.com; httponly; secure; samesite=lax; path=/p$`)
	if got := p.Get("/?site=lax", "X-Domain: example.com").Header.Get("Set-Cookie"); !want.MatchString(got) {
		t.Fatalf("Set-Cookie: %s", got)
	}
	if got := p.Get("/", "X-Domain: a; injected").Header.Get("Set-Cookie"); scenario.Nginx == "" && regexp.MustCompile("injected|samesite").MatchString(got) {
		t.Fatalf("Set-Cookie: %s", got)
	}
}

func TestADrainingServerGetsOnlyItsSessions(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, site("server {{.a.Addr}} route=a drain; server {{.b.Addr}} route=b; sticky route $arg_r $cookie_r;", ""), pair(t, nil))
	wantShares(t, p, shares{"b": 4}, "/")
	wantShares(t, p, shares{"a": 4}, "/", "Cookie: r=a")
	wantShares(t, p, shares{"b": 4}, "/?r=b", "Cookie: r=a")
}

func TestLearnedSessionsSurviveAReload(t *testing.T) {
	t.Parallel()
	backends := pair(t, func(name string, w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/login" {
			w.Header().Set("Set-Cookie", "id=of-"+name+"; Path=/")
		}
		return false
	})
	http := site(both+"sticky learn create=$upstream_cookie_id lookup=$cookie_id zone=sessions:1m header;", "")
	p := scenario.Start(t, http, backends)
	wantShares(t, p, shares{"a": 2, "b": 2}, "/", "Cookie: id=of-b")
	wantShares(t, p, shares{"a": 1, "b": 1}, "/login")
	p.Reload(http)
	wantShares(t, p, shares{"a": 4}, "/", "Cookie: id=of-a")
	wantShares(t, p, shares{"b": 4}, "/", "Cookie: id=of-b")
}

func TestLeastTimeAvoidsTheSlow(t *testing.T) {
	for _, method := range []string{"least_time header", "least_time last_byte inflight", "random two least_time=last_byte"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			if method[0] == 'r' {
				scenario.Differs(t, "it is NGINX Plus's")
			}
			p := scenario.Start(t, site(method+";"+both, ""), pair(t, func(name string, _ http.ResponseWriter, _ *http.Request) bool {
				if name == "a" {
					time.Sleep(1500 * time.Millisecond) // the slowness that the method must notice
				}
				return false
			}))
			if got := tally(p.Dial(), 20, "/"); got["b"] < 18 {
				t.Fatalf("answers: %v, want nearly all from b", got)
			}
		})
	}
}
