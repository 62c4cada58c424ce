package modules_test

import (
	"io"
	"os"
	"regexp"
	"testing"
	"time"

	"warmline/test/mmdb"
	"warmline/test/scenario"
)

type members = map[string]mmdb.Value

func country(code string) mmdb.Value {
	return mmdb.Map(members{"country": mmdb.Map(members{"iso_code": mmdb.Text(code)})})
}

var countries = mmdb.File(1700000000, members{
	"127.0.0.0/8": country("LO"), "198.51.100.0/24": country("FR"), "2001:db8::/32": country("JP"),
	"192.0.2.0/24": mmdb.Map(members{
		"country":      mmdb.Map(members{"iso_code": mmdb.Text("DE"), "in_eu": mmdb.True, "id": mmdb.Uint32(2921044)}),
		"latitude":     mmdb.Double(-52.5),
		"subdivisions": mmdb.Array(mmdb.Map(members{"name": mmdb.Text("first")}), mmdb.Map(members{"name": mmdb.Text("last")})),
	}),
})

func TestGeoIP2Variables(t *testing.T) {
	t.Parallel()
	p := config{Main: loading(t, "http_geoip2"), Files: map[string]string{"geo.mmdb": countries}, HTTP: `
		geoip2 geo.mmdb {
			$own country iso_code;
			$built metadata build_epoch;
			$code default=ZZ source=$arg_ip country iso_code;
			$eu source=$arg_ip country in_eu;
			$id source=$arg_ip country id;
			$latitude source=$arg_ip latitude;
			$first source=$arg_ip subdivisions 0 name;
			$last source=$arg_ip subdivisions -1 name;
			$beyond source=$arg_ip subdivisions 2 name;
			$whole source=$arg_ip country;
		}
		geoip2_proxy 127.0.0.0/8; geoip2_proxy 192.0.2.1; geoip2_proxy_recursive on;
		server {
			listen {{listen}};
			location /own { return 200 "$own $built"; }
			location / { return 200 "$code|$eu|$id|$latitude|$first|$last|$beyond|$whole"; }
		}`}.Start(t)
	p.Get("/own").Want(200, "LO 1700000000")
	p.Get("/own", "X-Forwarded-For: 2001:db8::1, 198.51.100.7, 192.0.2.1").Want(200, "FR 1700000000")
	p.Get("/?ip=192.0.2.9").Want(200, "DE|1|2921044|-52.50000|first|last||")
	p.Get("/?ip=2001:db8::1").Want(200, "JP|||||||")
	p.Get("/?ip=203.0.113.1").Want(200, "ZZ|||||||")
	p.Get("/?ip=nonsense").Want(200, "ZZ|||||||")
}

func TestGeoIP2InStream(t *testing.T) {
	t.Parallel()
	p := config{Files: map[string]string{"geo.mmdb": countries}, Main: loading(t, "stream", "stream_geoip2") + `
		stream { geoip2 geo.mmdb { $code country iso_code; } server { listen {{listen}}; return $code; } }`}.Start(t)
	if got, err := io.ReadAll(p.Dial().Send("").Reader); string(got) != "LO" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestGeoIP2AutoReloadKeepsTheLastGoodFile(t *testing.T) {
	t.Parallel()
	p := config{Main: loading(t, "http_geoip2"), Files: map[string]string{"geo.mmdb": countries}, HTTP: `
		geoip2 geo.mmdb { auto_reload 1s; $code source=$arg_ip country iso_code; }
		server { listen {{listen}}; return 200 $code; }`}.Start(t)
	replace := func(content string) {
		p.WriteFile("new.mmdb", content)
		scenario.Must(t, os.Chtimes(p.Path("new.mmdb"), time.Time{}, time.Now().Add(time.Hour)))
		scenario.Must(t, os.Rename(p.Path("new.mmdb"), p.Path("geo.mmdb")))
	}
	replace("half a download")
	scenario.Eventually(t, "the complaint", func() bool {
		p.Get("/?ip=198.51.100.1").Want(200, "FR")
		return regexp.MustCompile("was not reloaded|failed to reload").MatchString(p.File("error.log"))
	})
	replace(mmdb.File(1800000000, members{"203.0.113.0/24": country("NZ")}))
	scenario.Eventually(t, "the new file", func() bool {
		p.Get("/?ip=127.0.0.1") // nginx's module remembers its last answer
		return p.Get("/?ip=203.0.113.1").Body == "NZ"
	})
}
