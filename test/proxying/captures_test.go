package proxying_test

import (
	"testing"

	"warmline/test/scenario"
)

func TestWhereACaptureIsEncodedAgain(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }
		map $uri $mapped { ~^/map/(.*) $1; }
		server { listen {{listen}}; absolute_redirect off;
			location ~ ^/set/(.*) { set $f $1; proxy_pass http://app/$f; }
			location ~ ^/named/(?<name>.*) { set $f $name; return 200 $f; }
			location ~ ^/return/(.*) { return 200 $1; }
			location ~ ^/pass/(.*) { proxy_pass http://app/$1; }
			location ~ ^/field/(.*) { proxy_pass http://app; proxy_set_header F $1; add_header G $1; }
			location ~ ^/equal/(.*) { if ($arg_a = $1) { return 200 yes; } return 200 no; }
			location ~ ^/try/(.*) { try_files /missing /args?$1; }
			location /if/ { if ($uri ~ ^/if/(.*)) { set $f $1; } return 200 $f; }
			location /map/ { set $f $mapped; return 200 $f; }
			location /after/ { if ($uri) { rewrite ^/after/(.*) /$1; } set $f $1; return 200 $f; }
			location /rewrite/ { rewrite ^/rewrite/(.*) /$1?q=$1 break; proxy_pass http://app; }
			location /redirect/ { rewrite ^/redirect/(.*) /$1?q=$1 redirect; }
			location = /args { return 200 $args; } }`, scenario.Serve(t, describe))
	const sent, decoded = "a%26b%252e", "a&b%2e"
	for location, want := range map[string]string{
		"/set/": "GET /" + sent + " HTTP/1.1 ", "/pass/": "GET /" + decoded + " HTTP/1.1 ",
		"/rewrite/": "GET /a&b%252e?q=" + sent + " HTTP/1.1 ", "/if/": sent,
		"/named/": decoded, "/return/": decoded, "/try/": decoded, "/map/": decoded, "/after/": decoded,
	} {
		p.Get(location+sent).Want(200, want)
	}
	p.Get("/set/a&b").Want(200, "GET /a&b HTTP/1.1 ")
	p.Get("/set/a+b").Want(200, "GET /a%2Bb HTTP/1.1 ")
	p.Get("/equal/"+sent+"?a="+sent).Want(200, "yes")
	p.Get("/field/"+sent).WantHeader("Got-F", decoded).WantHeader("G", decoded)
	p.Get("/redirect/"+sent).WantHeader("Location", "/a&b%252e?q="+sent)
}

func TestAPatternThatFailsInIfOrRewriteEmptiesTheCaptures(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `map $uri $none { ~^x(.) 1; } server { listen {{listen}};
		location ~ ^/if/(.*) { if ($uri ~ ^x) { } return 200 <$1>; }
		location ~ ^/rewrite/(.*) { rewrite ^x /; return 200 <$1>; }
		location ~ ^/map/(.*) { return 200 <$none$1>; } }`, scenario.None)
	p.Get("/if/a").Want(200, "<>")
	p.Get("/rewrite/a").Want(200, "<>")
	p.Get("/map/a").Want(200, "<a>")
}

func TestLineBreaksThatTheConfigurationWrites(t *testing.T) {
	p := front(t, scenario.Serve(t, describe), `set $policy "a;
			b";
		location / { proxy_pass http://app; add_header Policy $policy; proxy_set_header Policy $policy;
			proxy_set_header Written "c
				$host"; proxy_set_header First "d\r\nSecond: $host"; }`)
	p.Get("/").WantStatus(200).WantHeader("Policy", "a; b").WantHeader("Got-Policy", "a; b").
		WantHeader("Got-Written", "c localhost").WantHeader("Got-First", "d").WantHeader("Got-Second", "localhost")
}
