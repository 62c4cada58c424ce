package modules_test

import (
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestModuleThatIsLackingGetsOnlyANotice(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx would open the files")
	out, accepted := check(t, config{Main: loading(t, "http_perl", "http_brotli_static", "http_geoip2", "stream")})
	if !accepted || strings.Count(out, "[notice]") != 1 || !strings.Contains(out, `[notice] module "ngx_http_perl_module" is not built in`) {
		t.Errorf("accepted: %v\n%s", accepted, out)
	}
}

func TestErrorsNameTheModuleThatIsLacking(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx would open the files")
	for http, message := range map[string]string{
		"geoip_country /x.dat;":                            `"geoip_country" directive of ngx_http_geoip_module is not supported`,
		"add_header X $geoip_country_code;":                `"$geoip_country_code" variable of ngx_http_geoip_module is not supported`,
		"server { location / { set_md5 $a b; } }":          `"set_md5" directive of ngx_http_set_misc_module is not supported`,
		"homemade_level 3;":                                `"homemade_level" directive of ngx_http_homemade_filter_module is not supported`,
		"add_header X $homemade_id;":                       `"$homemade_id" variable of ngx_http_homemade_filter_module is not supported`,
		"quite_another_name on;":                           "loaded but not supported: ngx_http_geoip_module, ngx_http_homemade_filter_module",
		"brotli_window 3k;":                                `invalid value "3k" in "brotli_window" directive`,
		"brotli_comp_level 12;":                            "between 0 and 11",
		"more_set_headers -x 'A: b';":                      `invalid option name: "-x"`,
		"more_set_headers 'A: b' -s;":                      "option -s takes an argument",
		"more_set_headers -s 4o4 'A: b';":                  "invalid status code list",
		"more_set_headers -a 'Server: b';":                 "can not append builtin headers",
		"more_clear_headers *;":                            "invalid header name",
		"geoip2 none.mmdb { $a b; } add_header X $a;":      `none.mmdb" failed (2: No such file`,
		"server { location / { proxy_cache_purge z k; } }": `zone "z" is unknown`,
		"proxy_cache_purge z $uri;":                        "give it a location of its own",
		"proxy_cache_purge PURGE from nowhere;":            `invalid parameter "nowhere"`,
		"geoip2 nginx.conf { }":                            "is not a MaxMind database",
	} {
		out, accepted := check(t, config{Main: loading(t, "http_geoip", "http_homemade_filter"), HTTP: http})
		if accepted || !strings.Contains(out, message) || strings.Count(out, "[emerg]") != 1 {
			t.Errorf("%s: want only %s in:\n%s", http, message, out)
		}
	}
}
