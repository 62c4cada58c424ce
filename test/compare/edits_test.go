package compare_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"warmline/internal/tools/compare"
)

const shop = `
upstream app {
    server 10.1.0.1:8080;
    server 10.1.0.2:8080;
}
map $http_x_plan $plan {
    default free;
    gold paid;
}
server {
    listen 80;
    server_name shop.test;
    add_header X-Frame-Options DENY;
    add_header X-Request $request_id; userid on;
    location / {
        proxy_pass http://app;
        proxy_set_header X-Plan $plan;
    }
    location /api/ {
        proxy_pass http://10.1.0.3:9000;
    }
    location /admin/ {
        allow 10.0.0.0/8;
        deny all;
        proxy_pass http://10.1.0.4;
    }
    location ^~ /static/ {
        root DIR/www;
        expires 1h;
    }
    location /old/ {
        rewrite ^/old/(\d+)$ /new/$1 permanent;
    }
    location ~ ^/uploads/ { return 403; }
    location ~ \.php$ { fastcgi_pass 127.0.0.1:9000; }
}
`

func TestEachEditIsFoundAtItsLine(t *testing.T) {
	p := newPrefix(t, shop)
	p.write("www/static/a.css", "a {}")
	const uploads, php = "    location ~ ^/uploads/ { return 403; }\n", "    location ~ \\.php$ { fastcgi_pass 127.0.0.1:9000; }\n"
	for name, edit := range map[string]struct{ from, to, place, what string }{
		"inner add_header": {"location /api/ {", "location /api/ {\nadd_header X-Api 1;", "new.conf:20", "the response's X-Frame-Options"},
		"trailing slash":   {"10.1.0.3:9000;", "10.1.0.3:9000/;", "new.conf:20", "the request line at the backend"},
		"patterns' order":  {uploads + php, php + uploads, "new.conf:35", "the status"},
		"lost deny":        {"        deny all;\n", "", "nginx.conf:24", "the status"},
		"another backend":  {"http://10.1.0.4;", "http://admin.test;", "new.conf:25", "the backends that were asked"},
		"upstream server":  {"10.1.0.2:8080", "10.1.0.9:8080", "new.conf:4", "the backends that were asked"},
		"narrower allow":   {"10.0.0.0/8", "10.9.0.0/16", "new.conf:23", "the status"},
		"map entry":        {"gold paid", "gold free", "new.conf:8", "the backend's X-Plan"},
		"lost ^~":          {"^~ /static/", "/static/", "new.conf:27", "the status"},
		"expires":          {"expires 1h", "expires 2h", "new.conf:29", "the response's Cache-Control"},
		"redirect's kind":  {"permanent", "redirect", "new.conf:32", "the status"},
		"root":             {"DIR/www;", "DIR/web;", "new.conf:28", "the status"},
		"lost random ID":   {"add_header X-Request $request_id;", "", "nginx.conf:14", "the response's X-Request"},
	} {
		t.Run(name, func(t *testing.T) {
			p.configure("new.conf", strings.Replace(shop, edit.from, edit.to, 1))
			found := p.report(t, compare.Different, "--with", "new.conf").Differences
			if len(found) != 1 || fmt.Sprintf("%s:%d", found[0].File, found[0].Line) != p.path(edit.place) {
				t.Fatalf("want one difference, at %s; got %+v", edit.place, found)
			}
			wantText(t, fmt.Sprint(found[0].Changes, found[0].Also), edit.what)
		})
	}
}

func TestReformattingIsNoDifference(t *testing.T) {
	p := newPrefix(t, shop)
	upstream, rest, _ := strings.Cut(shop, "map ")
	p.write("upstream.conf", "# moved\r\n"+upstream)
	p.configure("new.conf", "include upstream.conf; map "+strings.ReplaceAll(strings.Join(strings.Fields(rest), "\t"), "DENY", `"DENY"`))
	if r := p.report(t, compare.Same, "--with", "new.conf"); len(r.Differences) > 0 || r.Requests < 50 || strings.Contains(fmt.Sprint(r.Notes), "edits") {
		t.Errorf("got %+v", r)
	}
}

func TestTheTextNamesWhatWasNotReachedOrSeen(t *testing.T) {
	const site = "\nserver { listen 80; keepalive_requests 5;\nlocation / { try_files $uri @used; }\nlocation @used { return 204; }\nlocation @unused { return 204; } }"
	p := newPrefix(t, site)
	p.configure("new.conf", strings.Replace(site, "requests 5", "requests 6", 1))
	wantText(t, wantExit(t, p.command("--with", "new.conf"), compare.Same),
		"No request reached 1 location:\n  "+p.path("new.conf:5: location @unused"), "these edits: "+p.path("new.conf:2"), "nothing differs.")
}

func TestALogBringsRequestsOfItsOwn(t *testing.T) {
	const site = "\nserver { listen 80; deny 10.0.0.1;\nlocation / { if ($request ~ ^PATCH) {\nreturn 200; } } }"
	p := newPrefix(t, site)
	p.configure("new.conf", strings.Replace(site, "200", "201", 1))
	p.report(t, compare.Same, "--with", "new.conf")
	line := func(request string) string {
		return `203.0.113.5 - - [01/Jan/2026:00:00:00 +0000] "` + request + ` HTTP/1.1" 200 1 "-" "it's $(touch made) \x22"` + "\n"
	}
	p.write("access.log", "cut\n"+strings.Repeat(line("GET /a"), 500)+line("PATCH /'`touch%20made`;{a,b}\\x1B"))
	r := p.report(t, compare.Different, "--with", "new.conf", "--log", "access.log")
	if *r.Log != (compare.LogSummary{Lines: 502, Skipped: 1, Kinds: 2}) || r.Differences[0].Line != 4 || r.Differences[0].Client != "203.0.113.5" {
		t.Errorf("got %+v, %+v", r.Log, r.Differences)
	}
	// The shell must hand curl the log's text as it is.
	shell := exec.Command("sh", "-c", `curl() { printf '%s\n' "$@"; }; `+r.Differences[0].Curl)
	shell.Dir = p.dir
	wantText(t, wantExit(t, shell, 0), "\nUser-Agent: it's $(touch made) \"\n", "/'`touch%20made`;{a,b}%1B\n")
}

func TestWhatCannotBeComparedExitsWith2(t *testing.T) {
	p := newPrefix(t, "server { listen 80; }")
	p.configure("unknown.conf", "\nserver { listen 80; no_such_thing on; }")
	p.configure("empty.conf", "")
	p.write("junk.log", "junk\n")
	for args, want := range map[string]string{
		"":                                   "give --nginx",
		"--with unknown.conf":                "unknown.conf:2",
		"--with empty.conf":                  "no HTTP server",
		"--with absent.conf":                 "absent.conf",
		"--nginx /bin/true":                  "names no version",
		"--with nginx.conf --log junk.log":   "--format",
		"--with nginx.conf --log absent.log": "absent.log: no such file",
	} {
		wantText(t, wantExit(t, p.command(strings.Fields(args)...), compare.Failed), want)
	}
}
