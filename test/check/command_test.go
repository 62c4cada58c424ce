package check

import (
	"reflect"
	"strings"
	"testing"

	"warmline/internal/process"
	"warmline/internal/tools/check"
	"warmline/test/scenario"
)

const site = `map $http_upgrade $connection_upgrade {
    default upgrade;
    ''      close;   # the usual one
}

upstream app {
    server app.invalid:8000;
    keepalive 32;
}

server {
    listen 443 ssl;
    ssl_certificate     /nowhere/site.crt;
    ssl_certificate_key /nowhere/site.key;
    location / {
        proxy_pass http://app;
        proxy_set_header Connection $connection_upgrade;
    }
}
`

func TestExitStatusAndMessages(t *testing.T) {
	for name, c := range map[string]struct {
		input, args string
		exit        int
		want        string
	}{
		"defeated":          {site, "", 1, "(standard input):3 | '' close; # the usual one\n      This defeats a pool"},
		"its fix":           {site, "", 1, "Fix: Write `'' '';` in its place."},
		"mended":            {strings.Replace(site, "close;", "'';", 1), "", 0, "1 always, 0 sometimes, 0 never"},
		"not asked for":     {strings.Replace(site, "keepalive 32;", "", 1), "", 0, "SOMETIMES [1]"},
		"cut short":         {site[:len(site)-3], "", 2, `the "server" block opened on line 11 is never closed`},
		"UTF-16":            {"\xff\xfes\x00", "", 2, "saved as UTF-16"},
		"no input":          {"", "-c -", 2, "did nginx -T fail?"},
		"an obstacle":       {"events {} http { lua_shared_dict a 1m; }", "", 1, "warmline cannot run this configuration"},
		"one in a part":     {"location / { echo hi; }", "--json", 1, "warmline cannot run this configuration"},
		"none for nginx":    {"events {} http { lua_shared_dict a 1m; }", "--for nginx-1.31", 0, "Obstacles to switching"},
		"too new for nginx": {"location / { proxy_pass http://127.0.0.1:1; proxy_http_version 2; }", "--for nginx-1.22", 1, "nginx-1.22 cannot run"},
		"no file":           {"", "-c /nowhere/nginx.conf", 2, "No such file or directory"},
		"unknown target":    {site, "--for apache", 2, `unknown target "apache"`},
		"control in names":  {"location /\x1b[2J { proxy_pass http://a; }", "-c -", 0, `/\x1B[2J`},
	} {
		t.Run(name, func(t *testing.T) {
			begin(t)
			if out, exit := run(t, c.input, strings.Fields(c.args)...); exit != c.exit || !strings.Contains(out, c.want) {
				t.Errorf("check exits %d and prints:\n%s\nwant %d and %q", exit, out, c.exit, c.want)
			}
		})
	}
}

// cron gives its commands an empty pipe.
func TestAnEmptyPipeMeansTheDefaultFile(t *testing.T) {
	begin(t)
	want, wantExit := run(t, "", "-c", process.DefaultConfFile)
	if got, exit := run(t, ""); got != want || exit != wantExit || !strings.Contains(got, process.DefaultConfFile) {
		t.Errorf("check exits %d and prints:\n%s\nwant %d and:\n%s", exit, got, wantExit, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	begin(t)
	clean := report(t, site)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(site, "\n", "\r\n"),
		"BOM":             "\uFEFF" + site,
		"no last newline": strings.TrimSpace(site),
		"blank lines":     site + "\n \n\t\n",
		"Latin-1 comment": site + "# caf\xe9",
	} {
		if got := report(t, text); !reflect.DeepEqual(got, clean) {
			t.Errorf("with %s:\n%s", name, got.Text())
		}
	}
}

func TestDumpGivesTheSameAnswerAsTheFiles(t *testing.T) {
	for _, target := range check.Targets {
		t.Run(string(target), func(t *testing.T) {
			begin(t)
			p := write(t, nil, `include conf.d/*.conf; include {{dir}}/pools;`)
			p.WriteFile("pools", "upstream app { server 127.0.0.1:1; keepalive 4; }")
			p.WriteFile("close", "\n\nproxy_set_header Connection close;\n")
			p.WriteFile("conf.d/b.conf", "server { listen "+p.AddrOf("b")+"; location /b { proxy_pass http://app; include close; } }")
			p.WriteFile("conf.d/a.conf", "server { listen "+p.AddrOf("a")+"; location /a { proxy_pass http://app; include close; } }")
			p.WriteFile("conf.d/.draft.conf", "{{{")
			want := report(t, "", "-p", p.Dir, "-c", "nginx.conf")
			dump, err := commandFor(t, target, p, "-T").CombinedOutput()
			scenario.Must(t, err)
			p.WriteFile("close", "")
			for _, text := range []string{string(dump), "\uFEFF" + strings.ReplaceAll(string(dump), "\n", "\r\n")} {
				if got := report(t, text); !reflect.DeepEqual(got, want) || got.Locations[1].Causes[0].Where != p.Path("close:3") {
					t.Errorf("from the dump:\n%s\nfrom the files:\n%s", got.Text(), want.Text())
				}
			}
		})
	}
}

func TestObstaclesAreListedAndReadPast(t *testing.T) {
	begin(t)
	r := report(t, `user no-such-user; events {} http {
		lua_shared_dict limits 1m;
		ssl_dhparam /nowhere/dh.pem;
		`+strings.Replace(site, "location / {", "location / { access_by_lua_block { if x then ngx.exit(403) end } add_header X $no_such;", 1)+`}`)
	var messages []string
	for _, f := range r.Obstacles {
		messages = append(messages, f.Summary)
	}
	got := strings.Join(messages, "; ")
	if len(messages) != 3 || !strings.Contains(got, "lua_shared_dict") || !strings.Contains(got, "access_by_lua_block") ||
		!strings.Contains(got, "no_such") || len(r.Locations) != 1 || !r.Defeated {
		t.Error(r.Text())
	}
}

func TestWarnings(t *testing.T) {
	const passes = "server { " + tuned + " location / { proxy_pass http://app; } "
	for name, c := range map[string]struct{ events, http, want string }{
		"too many idle":     {"", "upstream app { server a; keepalive 600; }" + passes + "}", "worker_connections|worker_connections|"},
		"room for them":     {"worker_connections 2048;", "upstream app { server a; keepalive 600; }" + passes + "}", "||"},
		"default pool size": {"worker_connections 32;", "upstream app { server a; }" + passes + "}", "|worker_connections|"},
		"two protocols": {"", "upstream app { server a; keepalive 8; }" + passes + "location /g { grpc_pass app; } }",
			"mixed_protocols|mixed_protocols|"},
		"two certificates": {"", "upstream app { server a; keepalive 8; } server { " + tuned + " location / { proxy_pass https://app; }" +
			"location /b { proxy_pass https://app; proxy_ssl_certificate b.crt; proxy_ssl_certificate_key b.key; } }", "shared_tls|shared_tls|"},
		"a fixed upgrade": {"", `server { location / { proxy_pass http://a; proxy_set_header Connection "Upgrade"; } }`,
			"fixed_upgrade|fixed_upgrade|fixed_upgrade"},
		"lost fields":  {"", "proxy_set_header Host $host;" + passes + "}", "headers_discarded|headers_discarded|headers_discarded"},
		"lost include": {"", "include /nowhere/proxy_params;", "incomplete|incomplete|incomplete"},
	} {
		t.Run(name, func(t *testing.T) {
			begin(t)
			for i, target := range check.Targets {
				r := report(t, "events {"+c.events+"} http {"+c.http+"}", "--for", string(target))
				if want := strings.Split(c.want, "|")[i]; kinds(r.Warnings) != want || r.Defeated {
					t.Errorf("want %q, got:\n%s", want, r.Text())
				}
			}
		})
	}
}

func TestASnippetOfPlainDirectivesIsNotTakenForAMainFile(t *testing.T) {
	begin(t)
	if out, status := run(t, "gzip on;\nproxy_set_header Host $host;\n"); status != 0 || strings.Contains(out, "not allowed here") {
		t.Errorf("exit status %d:\n%s", status, out)
	}
}
