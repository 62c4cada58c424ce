package serving_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

var siteWithSecret = map[string]string{"site/current/page": "current", "site/shared/page": "shared", "site/secret": "secret",
	"request_filename/localhost/named": "named"}

func TestDotsThatNoClientWroteMayLeaveAFolder(t *testing.T) {
	t.Parallel()
	backend := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Folder", "current/../shared") })
	p := scenario.Config[*scenario.Backend]{Files: siteWithSecret, Data: backend, HTTP: `
		map $host $mapped { default $up/shared; }
		map $host $volatile { volatile; default {{dir}}/site/current/../shared; }
		geo $geo { default current/..; }
		split_clients $host $split { * current/..; }
		server { listen {{listen}}; set $up {{dir}}/site/current/..; set $page /shared/page;
			location /set { alias $up/shared/page; }
			location /twice { set $up $up/shared/..; set $copy $up; set $up ""; alias $copy/shared/page; }
			location /map { alias $mapped/page; }
			location /volatile { alias $volatile/page; }
			location /geo { alias {{dir}}/site/$geo/shared/page; }
			location /split { rewrite ^ /site/$split/shared/page break; }
			location /try { try_files /site/current/..$page =404; }
			location /root { root {{dir}}/site/current/..; set $old $document_root; rewrite ^ /old last; }
			location /old { alias $old/shared/page; }
			location /backend { auth_request /auth; auth_request_set $folder $upstream_http_folder; alias {{dir}}/site/$folder/page; }
			location = /auth { proxy_pass http://{{.Addr}}; }
			location /named { root {{dir}}/request_filename/$host; } }`}.Start(t)
	for _, path := range []string{"/set", "/twice", "/map", "/volatile", "/geo", "/split", "/try", "/root", "/backend"} {
		t.Log(path)
		p.Get(path).Want(200, "shared")
	}
	p.Get("/named").Want(200, "named")
}

func TestAClientsDotsAreRefusedThroughAnyVariable(t *testing.T) {
	scenario.Differs(t, "it serves the parent folder")
	t.Parallel()
	p := scenario.Config[struct{}]{Files: siteWithSecret, HTTP: `
		map $arg_name $mapped { "" ../shared/page; default $arg_name; }
		server { listen {{listen}}; set $up {{dir}}/site/current/..;
			location /set { set $name $arg_name; alias $up/shared/$name; }
			location /reset { set $name ..; set $name $arg_name; alias {{dir}}/site/shared/$name; }
			location /group { set $name ..; if ($args ~ =(?<name>.*)) { } alias {{dir}}/site/shared/$name; }
			location /family { set $upstream_http_name $arg_name; alias {{dir}}/site/shared/$upstream_http_name; }
			location /map { alias {{dir}}/site/shared/$mapped; } }`}.Start(t)
	p.Get("/map").Want(200, "shared")
	for _, path := range []string{"/set", "/reset", "/group", "/family", "/map"} {
		p.Get(path+"?name=page").Want(200, "shared")
		p.Get(path + "?name=../secret").WantStatus(404)
	}
}

func TestEndlessVariablesFailOneRequest(t *testing.T) {
	scenario.Differs(t, "it takes some of them for empty, and never ends others")
	t.Parallel()
	var chain strings.Builder
	for n := range 60 {
		fmt.Fprintf(&chain, "map 1 $v%d { volatile; default $v%d$v%[2]d; }\n", n, n+1)
	}
	p := scenario.Start(t, chain.String()+`map 1 $v60 { default ""; }
		map $b $a { default 1; } map $a $b { default 1; }
		map 1 $folder { default $Document_Root/..; }
		server { listen {{listen}};
			location /maps { return 200 $a; }
			location /root { root $folder$folder; }
			location /link { secure_link AAAAAAAAAAAAAAAAAAAAAA; secure_link_md5 $secure_link$secure_link; return 200 $secure_link; }
			location /wide { return 200 $v0; }
			location /long { set $s `+strings.Repeat("x", 1000)+`; set $s `+strings.Repeat("$s", 1000)+`; set $s `+strings.Repeat("$s", 1000)+`; return 200; }
			location /alive { return 200 yes; } }`, scenario.None)
	worker := p.Worker()
	for _, path := range []string{"/maps", "/root", "/link", "/wide", "/long"} {
		t.Log(path)
		p.Get(path).WantStatus(500)
		p.Get("/alive").Want(200, "yes")
	}
	if p.Worker() != worker {
		t.Fatal("the worker was replaced")
	}
}

func TestPredicateLocations(t *testing.T) {
	scenario.Differs(t, "they came with 1.31.5")
	t.Parallel()
	p := scenario.Config[struct{}]{Files: siteWithSecret, HTTP: `server { listen {{listen}}; absolute_redirect off;
		location $arg_a { return 200 a;
			location /inner { return 200 "a, inner"; }
			location /folder/ { proxy_pass http://{{listen "nobody"}}; }
			location $arg_b { return 200 "a, b"; } }
		location $arg_b { return 200 b; }
		location $arg_file { alias site/shared/page; }
		location / { return 200 prefix; }
		location = /exact { return 200 exact; }
		location ^~ /final { return 200 final; location $arg_b { return 200 "final, b"; } }
		location /outer { return 200 outer; location $arg_c { return 200 "outer, c"; } }
		location ~ \.png$ { return 200 regex; location $arg_c { return 200 "regex, c"; } } }`}.Start(t)
	for target, want := range map[string]string{
		"/": "prefix", "/?a=": "prefix", "/?a=0": "prefix", "/?a=00": "a", "/?b=1": "b", "/?b=1&a=1": "a, b", "/inner?a=1": "a, inner",
		"/exact?a=1": "exact", "/final?a=1": "final", "/final?b=1": "final, b", "/x.png?a=1": "regex", "/x.png?c=1": "regex, c",
		"/outer?a=1": "a", "/outer?a=1&c=1": "outer, c", "/outer.png?c=1": "outer, c", "/any/path?file=1": "shared",
	} {
		p.Get(target).Want(200, want)
	}
	p.Get("/folder?a=1").WantStatus(301).WantHeader("Location", "/folder/?a=1")
}

func TestAuthRequestSetChangesTheMainRequest(t *testing.T) {
	t.Parallel()
	p := scenario.Config[struct{}]{Files: siteWithSecret, HTTP: `server { listen {{listen}};
		location /site { auth_request /auth; auth_request_set $args changed; add_header Args $args; }
		location = /auth { return 204; } }`}.Start(t)
	p.Get("/site/shared/page?sent").Want(200, "shared").WantHeader("Args", "changed")
}

func TestOnlyAVariablesQuotesAreEscapedInTheRealm(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `server { listen {{listen}}; auth_basic_user_file users;
		location / { auth_basic 'Staff$http_team", charset="UTF-8'; } }`, scenario.None)
	p.Get("/").WantStatus(401).WantHeader("WWW-Authenticate", `Basic realm="Staff", charset="UTF-8"`)
	if scenario.Nginx == "" { // it escapes nothing
		p.Get("/", `Team: "a`).WantHeader("WWW-Authenticate", `Basic realm="Staff\"a", charset="UTF-8"`)
	}
}

func TestAJSONLogIsValidWhateverAClientSends(t *testing.T) {
	scenario.Differs(t, "it copies bytes that are not UTF-8")
	t.Parallel()
	p := scenario.Start(t, `log_format json escape=json '{"uri":"$uri","agent":"$http_user_agent"}';
		server { listen {{listen}}; access_log a.log json; return 204; }`, scenario.None)
	p.Get("/%c3%a9%ff%22%0a", "User-Agent: \xc3\\").WantStatus(204)
	if got, want := p.WaitFor("a.log", "(.*)\n")[1], `{"uri":"/é\u00FF\"\n","agent":"\u00C3\\"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
