package guards_test

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"regexp"
	"testing"

	"warmline/test/scenario"
)

func TestGeo(t *testing.T) {
	t.Parallel()
	c := config{Files: map[string]string{"nets.conf": "10.1.0.0/16 inner;\r\n10.2.0.0/16 gone;\r\n"}, HTTP: `
		geo $arg_ip $net {
			default none;
			include nets.conf;
			10.0.0.0/8 outer;
			delete 10.2.0.0/16;
			2001:db8::/32 six;
			255.255.255.255 invalid;
		}
		geo $arg_ip $range { ranges; default none; 10.0.0.0-10.1.0.9 wide; 10.1.0.2-10.1.0.3 narrow; }
		geo $client { proxy 127.0.0.1; proxy_recursive; 127.0.0.0/8 local; 192.0.2.0/24 far; }
		server { listen {{listen}}; return 200 "$net $range $client"; }`}.Start(t).Dial()
	for ip, want := range map[string]string{
		"10.1.0.1": "inner wide", "10.1.0.3": "inner narrow", "10.1.0.4": "inner wide", "10.2.0.1": "outer none",
		"11.0.0.0": "none none", "::ffff:10.1.0.2": "inner narrow", "2001:db8::1": "six none", "text": "invalid none",
	} {
		c.Get("/?ip="+ip).Want(200, want+" local")
	}
	c.Get("/", "X-Forwarded-For: 10.0.0.1, 192.0.2.7, 127.0.0.1").Want(200, "invalid none far")
}

func TestSplitClientsAssignsAsNginxDoes(t *testing.T) {
	t.Parallel()
	c := scenario.Start(t, `
		split_clients "user$arg_id" $variant { 12.5% a; 30% b; 40.25% c; * d; }
		server { listen {{listen}}; return 200 $variant; }`, scenario.None).Dial()
	var got string
	for i := range 40 {
		got += c.Get(fmt.Sprintf("/?id=%d", i*i*i)).WantStatus(200).Body
	}
	if want := "aabbbbcccdcdccbcdcabbccbdbbccbbbbadcbccd"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestValidReferers(t *testing.T) {
	t.Parallel()
	c := scenario.Start(t, `
		server {
			listen {{listen}};
			valid_referers none blocked server_names *.example.com example.org/gallery/ ~\.(search)\.;
			server_name shop.test ~^cdn\d$;
			location ~ ^/(.+) { return 200 "$invalid_referer:$1"; }
		}`, scenario.None).Dial()
	c.Get("/x").Want(200, ":x")
	for referer, want := range map[string]string{
		"hidden": "", "https://SHOP.test:8443/a": "", "http://cdn1/": "", "http://a.example.com": "", "http://www.search.test/": "",
		"http://example.org:80/gallery/1": "", "http://example.org/other": "1", "http://example.com.evil.test/": "1",
		"http://evil.test/shop.test": "1", "http://evil.test/?http://shop.test": "1",
	} {
		c.Get("/x", "Referer: "+referer).Want(200, want+":x")
	}
}

func TestSecureLinks(t *testing.T) {
	t.Parallel()
	c := scenario.Start(t, `
		server {
			listen {{listen}};
			location /s/ { secure_link $arg_md5,$arg_until; secure_link_md5 "$secure_link_expires$uri key"; return 200 $secure_link; }
			location /p/ { secure_link_secret key; return 200 $secure_link; }
		}`, scenario.None).Dial()
	sign := func(text string) string {
		sum := md5.Sum([]byte(text))
		return base64.RawURLEncoding.EncodeToString(sum[:])
	}
	c.Get("/s/a?until=4000000000&md5="+sign("4000000000/s/a key")).Want(200, "1")
	c.Get("/s/a?until=1000&md5="+sign("1000/s/a key")).Want(200, "0")
	c.Get("/s/a?until=4000000000&md5="+sign("1000/s/a key")).Want(200, "")
	c.Get("/s/b?until=4000000000&md5="+sign("4000000000/s/a key")).Want(200, "")
	c.Get("/s/a?md5="+sign("/s/a key")).Want(200, "")
	c.Get("/s/a").Want(200, "")
	c.Get(fmt.Sprintf("/p/%x/dir/file", md5.Sum([]byte("dir/filekey")))).Want(200, "dir/file")
	c.Get(fmt.Sprintf("/p/%x/dir/other", md5.Sum([]byte("dir/filekey")))).Want(200, "")
	c.Get("/p//file").Want(200, "")
}

func TestBrowsers(t *testing.T) {
	t.Parallel()
	c := scenario.Start(t, `
		server {
			listen {{listen}};
			modern_browser msie 5.5;
			modern_browser gecko 1.0.0;
			modern_browser opera 9.0;
			modern_browser safari 413;
			modern_browser unlisted;
			modern_browser_value new;
			ancient_browser Lynx netscape4;
			return 200 "$modern_browser,$ancient_browser,$msie";
		}`, scenario.None).Dial()
	c.Get("/").Want(200, "new,,")
	for agent, want := range map[string]string{
		"Mozilla/4.0 (compatible; MSIE 5.0; Windows 98)":                 ",1,1",
		"Mozilla/4.0 (compatible; MSIE 10.0; Windows NT)":                "new,,1",
		"Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1) Opera 8.50":  ",1,",
		"Opera/9.80 (X11; Linux)":                                        "new,,",
		"Mozilla/5.0 (X11; Linux; rv:0.9.4) Gecko/20011128":              ",1,",
		"Mozilla/5.0 (X11; Linux) Chrome/120.0.0.0 Safari/537.36":        "new,,",
		"Mozilla/5.0 (Macintosh; U; PPC) AppleWebKit/312.1 Safari/312.3": ",1,",
		"Mozilla/4.7 [en]": ",1,",
		"Lynx/2.8":         ",1,",
		"curl/8":           "new,,",
	} {
		if got := c.Get("/", "User-Agent: "+agent).WantStatus(200).Body; got != want {
			t.Errorf("%s: got %q, want %q", agent, got, want)
		}
	}
}

func TestRequestIDIsOnePerRequest(t *testing.T) {
	t.Parallel()
	c := scenario.Start(t, `server { listen {{listen}}; add_header X-ID $request_id; return 200 $request_id; }`, scenario.None).Dial()
	first, second := c.Get("/"), c.Get("/")
	first.WantHeader("X-ID", first.Body)
	if first.Body == second.Body || !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(first.Body) {
		t.Fatalf("got %q, then %q", first.Body, second.Body)
	}
}
