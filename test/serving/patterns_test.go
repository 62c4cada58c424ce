package serving_test

import (
	"fmt"
	"strings"
	"testing"

	"warmline/test/scenario"
)

// lines repeats format for each number below count.
func lines(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

func TestManyPatternsKeepTheirOrderAndCaptures(t *testing.T) {
	t.Parallel()
	p := scenario.Start(t, `
		map $http_user_agent $bot {
			default none;
			~*\bcrawler-(?<version>\d+) "early $version";
			`+lines(300, `~*\bbot%[1]d\b bot%[1]d;`)+`
			~^(\w+)$ "word $1";
			~bot late;
		}
		server {
			listen {{listen}};
			location ~ /\.(?!well-known) { return 200 hidden; }
			`+lines(100, `location ~ ^/(v\d+/)?route%[1]d/(.*) { return 200 "%[1]d $1 $2"; }`)+`
			location ~* \.PNG$ { return 200 image; }
			location / { return 200 $bot; }
		}
		`+lines(20, `server { listen {{listen}}; server_name ~^(?<user>\w+)\.site%[1]d\.; return 200 "%[1]d $user"; }`), scenario.None)
	wantBodies(p, map[string]string{
		"/v2/route77/a.png": "77 v2/ a.png", "/route7/.git": "hidden", "/route7/.well-known": "7  .well-known", "/x/route7/a.png": "image",
	})
	for agent, want := range map[string]string{
		"BOT250 bot3": "bot3", "bot1 Crawler-12": "early 12", "bot2500": "word bot2500", "a robot": "late", "a browser": "none",
		strings.ReplaceAll(lines(300, "bot%dx"), "\n", " ") + strings.Repeat("b ", 2500) + "bot299": "bot299", // too much work for a loop
	} {
		p.Get("/", "User-Agent: "+agent).Want(200, want)
	}
	p.Dial().Send("GET / HTTP/1.1\r\nHost: ann.site12.site3.test\r\n\r\n").Receive("GET").Want(200, "12 ann")
}

func TestAUTF8PatternAndTextThatIsNotUTF8(t *testing.T) {
	t.Parallel()
	p := scenario.Config[struct{}]{Alerts: true, HTTP: `
		map $http_x_name $initial { default none; ~(*UTF8)^(.) $1; ~. byte; }
		server {
			listen {{listen}};
			location ~ (*UTF8)^/(.)$ { return 200 $1; }
			location / { return 200 $initial; }
		}`}.Start(t)
	p.Get("/%C3%A9").Want(200, "é")
	p.Get("/%C3").WantStatus(500)
	p.Get("/", "X-Name: éa").Want(200, "é")
	p.Get("/", "X-Name: \xe9a").Want(200, "none")
}

func TestLongAddressListsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	p := scenario.Config[struct{}]{Files: map[string]string{"nets.conf": lines(250, "10.%[1]d.0.0/16 'net %[1]d'; # comment")}, HTTP: `
		geo $net { 0.0.0.0/0 replaced; 10.9.0.0/16 old; include nets.conf; default none; delete 10.8.0.0/16; 10.7.7.0/24 "a\"b"; }
		map $arg_net $named { include nets.conf; }
		server {
			listen {{listen}};
			set_real_ip_from 127.0.0.1;
			allow 10.5.5.5;
			` + lines(250, "deny 10.%d.5.0/24;") + `
			allow 10.6.5.5;
			deny 2001:db8::/32;
			location / { try_files /none @answer; }
			location /own { allow 10.6.5.5; deny all; try_files /none @answer; }
			location @answer { allow all; return 200 "$net,$named"; }
		}`}.Start(t)
	for ip, want := range map[string]string{"10.5.5.5": "net 5", "10.9.0.1": "net 9", "10.8.0.1": "none", "10.7.7.7": `a"b`, "2001:db9::1": "none"} {
		p.Get("/?net=10.3.0.0/16", "X-Real-IP: "+ip).Want(200, want+",net 3")
	}
	for _, ip := range []string{"10.5.5.6", "10.6.5.5", "10.249.5.255", "2001:db8::1"} {
		p.Get("/", "X-Real-IP: "+ip).WantStatus(403)
	}
	p.Get("/own", "X-Real-IP: 10.6.5.5").WantStatus(200)
	p.Get("/own", "X-Real-IP: 10.5.5.5").WantStatus(403)
	warnings, err := p.Command("-t").CombinedOutput()
	scenario.Must(t, err)
	if !strings.Contains(string(warnings), `duplicate network "10.9.0.0/16", value: "net 9", old value: "old" in `+p.Path("nets.conf")+":10") {
		t.Fatalf("-t says %s", warnings)
	}
}
