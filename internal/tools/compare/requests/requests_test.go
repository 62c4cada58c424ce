package requests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"warmline/internal/engine"
	"warmline/internal/process"
	"warmline/internal/tools/compare/site"
)

func load(t testing.TB, http string) *site.Config {
	file := filepath.Join(t.TempDir(), "nginx.conf")
	if err := os.WriteFile(file, []byte("http { "+http+" }"), 0o644); err != nil {
		t.Fatal(err)
	}
	c, err := site.Load(process.Disk(), engine.Paths{ConfFile: file}, "")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestEveryPatternGetsAPathThatMatches(t *testing.T) {
	c := load(t, "server {}")
	for _, pattern := range []string{
		`~\.php$`, `~*\.(?:css|js)(\.map)?$`, `~^/api/v[12]/(?<id>\d{3,})/?$`, `~/\.(?!well-known).*`, `~[^/]\.php(/|$)`, `~^/(a|b)++c\Z`, `~(^|/)\.git`,
	} {
		if found := paths(c.Compile(pattern), "/"); found == nil {
			t.Errorf("no path for %s", pattern)
		}
	}
}

func logLine(host, request string) string {
	return fmt.Sprintf(`{"host":"%s","request":"%s HTTP/1.1","status":200}`+"\n", host, request)
}

func TestARareLineSurvivesAnyNumberOfKinds(t *testing.T) {
	var list List
	s := NewSampler(&list, load(t, "server { server_name a; } server { server_name b; location /rare {} }"))
	var log strings.Builder
	for i := range 3 * MaxKinds {
		log.WriteString(logLine("a", fmt.Sprintf("GET /x.a%x", i)))
	}
	log.WriteString(logLine("b:80", "GET /rare"))
	if err := s.Read("log", strings.NewReader(log.String()), ""); err != nil {
		t.Fatal(err)
	}
	if last := list.All[len(list.All)-1]; len(list.All) != MaxKinds+1 || last.Host != "b" || last.Target != "/rare" {
		t.Errorf("got %d requests, the last %+v", len(list.All), last)
	}
}

func FuzzSampler(f *testing.F) {
	c := load(f, `server { location ~ \.php$ {} }`)
	f.Add(logLine("a", `GET /a\x0D\x0AX: y`) + logLine(`a\x0Ab`, "GET /") + logLine("[", "G T /"))
	f.Add(`1.2.3.4 - - [01/Jan/2026:00:00:00 +0000] "GET /%zz/.. HTTP/1.1" 200 1 "\x0A" "\x00"`)
	f.Fuzz(func(t *testing.T, log string) {
		var list List
		_ = NewSampler(&list, c).Read("log", strings.NewReader(log), "")
		for _, r := range list.All {
			if line := r.Method + r.Target + r.Host; strings.Contains(line, " ") || !printable.MatchString(line+fmt.Sprint(r.Header)) {
				t.Errorf("%+v is more than one request", r)
			}
		}
	})
}
