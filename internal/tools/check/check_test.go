package check

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func runText(text string, target Target) (*Report, error) {
	source, path := FromInput([]byte(text), dump{})
	r, errs := Run(source, path, target)
	if errs != nil {
		return nil, errs
	}
	return r, nil
}

func mustRun(t *testing.T, text string) *Report {
	t.Helper()
	r, err := runText("upstream app { server a; keepalive 8; }\n"+text, NewNginx)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestEveryPassIsAnswered(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{`server { location /a { proxy_pass http://app; location /a/b { } if ($x) { proxy_pass http://b; } limit_except GET { proxy_pass http://app; } } }`,
			"/a: always; /a > if ($x): never; /a > limit_except GET: always"},
		{`server { location / { proxy_pass http://$host; } }`, "/: sometimes `$host` names no `upstream` block"},
		{`server { location / { proxy_pass http://$host:81; } location /b { proxy_pass http://b-$host; } }`, "/: never; /b: never"},
		{`server { location ~ ^/x(/.*) { proxy_pass http://app$1$is_args$args; } }`, "~ ^/x(/.*): always"},
		{`server { location / { set $to app; set $to b; proxy_pass http://$to; } }`, "/: never"},
		{`server { location / { proxy_pass http://$to; } set $to app; }`, "/: always"},
		{`server { location @n { set $s ""; if ($uri = /i) { set $s ?$args; } proxy_pass http://app$s; } }`, "@n: always"},
		{`server { location /a { set $to app; } location /b { set $to b:1; } location @n { proxy_pass http://$to; } }`,
			"@n: sometimes the request comes from `location /b`"},
		{`server { location / { set $to app; if ($x) { set $to b; return 403; } proxy_pass http://$to; } }`, "/: always"},
		{`split_clients $x $to { 30% app; 70% app; } server { location / { proxy_pass http://$to; } }`, "/: always"},
		{`geo $to { default app; 127.0.0.0/8 b:1; } server { location / { proxy_pass http://$to; } }`, "/: sometimes `$remote_addr` is \"127.0.0.0/8\""},
		{`map $u $to { default app; w b:1; } map $u $c { w ""; default ""; x close; }
		  server { location / { proxy_pass http://$to; proxy_set_header Connection $c; } }`, "/: sometimes `$u` is \"x\" `$u` is \"w\""},
		{`map $a $b { default $a; } map $b $a { default $b; } server { location / { proxy_pass http://app/$a; } }`, "/: always"},
	} {
		var got []string
		for _, l := range mustRun(t, c.text).Locations {
			words := []string{l.Location + ":", string(l.Reuse)}
			for _, cause := range l.Causes {
				words = append(words, cause.When...)
			}
			got = append(got, strings.Join(words, " "))
		}
		if got := strings.Join(got, "; "); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestCasesAreBounded(t *testing.T) {
	var sets strings.Builder
	for i := range 16 {
		fmt.Fprintf(&sets, "if ($arg_%d) { set $p x$p; }\n", i)
	}
	r := mustRun(t, "server { location / { "+sets.String()+" proxy_pass http://app$p; } }")
	if !slices.ContainsFunc(r.Warnings, func(f Finding) bool { return strings.Contains(f.Summary, "more than 10000 cases") }) {
		t.Error(r.Text())
	}
}

const lua = `server { location / {
	# content_by_lua_block {
	set_by_lua_block $x { return "}" }
	access_by_lua_block {
		local t = { '\'}', [==[ ]] } ]==] } -- it's }
		--[[ }
		]] if #t > 1 then return end
	}
	proxy_pass http://b; } }`

func TestLuaIsReadPast(t *testing.T) {
	if r := mustRun(t, lua); len(r.Obstacles) != 2 || len(r.Locations) != 1 || r.Locations[0].Where != standardInput+":10" {
		t.Error(r.Text())
	}
}

func FuzzRun(f *testing.F) {
	f.Add(lua)
	f.Add("# configuration file /a:\nhttp { include *.c; }\n# configuration file /b.c:\nupstream a { keepalive 1; hash $x; }")
	f.Add(`map $a $b { '' close; ~x $1; } server { set $t a; location / { if ($t = a) { proxy_pass https://$t$b; } proxy_set_header Connection $b; } }`)
	f.Add(`server { proxy_pass a; if () { set $ $; grpc_pass $; } location { fastcgi_keep_conn {} fastcgi_pass unix:; } } upstream a { keepalive {} }`)
	f.Fuzz(func(t *testing.T, text string) {
		if before, after := strings.Count(text, "\n"), bytes.Count(blankLua([]byte(text)), []byte("\n")); before != after {
			t.Errorf("%d lines have become %d", before, after)
		}
		for _, target := range Targets {
			r, err := runText(text, target)
			for i := 0; err == nil && i < len(r.Locations); i++ {
				if l := r.Locations[i]; (l.Reuse == Always) != (len(l.Causes) == 0) {
					t.Error(r.Text())
				}
			}
		}
	})
}
