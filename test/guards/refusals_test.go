package guards_test

import (
	"strings"
	"testing"

	"warmline/test/scenario"
)

func wantRefused(t *testing.T, c config, message string) {
	t.Helper()
	out, err := c.Write(t).Command("-t").CombinedOutput()
	if err == nil || !strings.Contains(string(out), message) {
		t.Errorf("%s%s\ngives %v and:\n%s\nwant: %s", c.Main, c.HTTP, err, out, message)
	}
}

func TestMistakesAreRefusedInNginxsWords(t *testing.T) {
	t.Parallel()
	for http, message := range map[string]string{
		"limit_req zone=nope;":                                       `zero size shared memory zone "nope"`,
		"limit_conn nope 1;":                                         `zero size shared memory zone "nope"`,
		"limit_req_zone $uri zone=z:1k rate=1r/s;":                   "is too small",
		"limit_req_zone $uri zone=z:1m rate=1r/h;":                   `"rate=1r/h"`,
		"limit_conn_zone $uri zone=z:1m; limit_conn z 0;":            `invalid number of connections "0"`,
		"limit_req_status 200;":                                      "between 400 and 599",
		"geo $g { 10.0.0.0/33 a; }":                                  `invalid network "10.0.0.0/33"`,
		"geo $g { ranges; 10.0.0.9-10.0.0.1 a; }":                    `invalid range "10.0.0.9-10.0.0.1"`,
		"split_clients $uri $v { 60% a; 50% b; }":                    "percent total is greater than 100%",
		"split_clients $uri $v { 10 a; }":                            `invalid percent value "10"`,
		"server { listen {{listen}}; charset a; source_charset b; }": `no "charset_map" between the charsets`,
		"charset_map a b { XY 00; }":                                 `invalid value "XY"`,
		`sub_filter "" a;`:                                           "empty search pattern",
		"error_log syslog:tag=app;":                                  "no syslog server specified",
		"mirror /a; mirror off;":                                     "is duplicate",
	} {
		wantRefused(t, config{HTTP: http}, message)
	}
}

func TestMissingModulesAreNamed(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx has these modules, or calls their directives unknown")
	for message, c := range map[string]config{
		`"mail" directive of ngx_mail_core_module is not supported`:             {Main: "mail { }"},
		`"js_import" directive of ngx_http_js_module is not supported`:          {HTTP: "js_import main.js;"},
		`"lua_shared_dict" directive of ngx_http_lua_module is not supported`:   {HTTP: "lua_shared_dict d 1m;"},
		`"init_by_lua_block" directive of ngx_http_lua_module is not supported`: {HTTP: "init_by_lua_block { local t = require(\"x\")\n ngx.say(t[\"a\"]) }"},
	} {
		wantRefused(t, c, message)
	}
}

func TestBuiltInModulesMayBeLoaded(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx would open the files")
	config{
		Main: "load_module modules/ngx_http_sub_filter_module.so; load_module /usr/lib/nginx/ngx_http_auth_request_module.so;",
		HTTP: "server { listen {{listen}}; return 200 up; }",
	}.Start(t).Get("/").Want(200, "up")
}
