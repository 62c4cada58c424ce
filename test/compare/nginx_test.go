package compare_test

import (
	"strings"
	"testing"

	"warmline/internal/tools/compare"
	"warmline/test/scenario"
)

func deliberateOnes(r compare.Report) (whys string) {
	for _, d := range r.Differences {
		whys += d.Deliberate.Why + " " + d.Deliberate.Docs + "\n"
	}
	return whys
}

func TestNginxDiffersOnlyDeliberately(t *testing.T) {
	p := newPrefix(t, everyBackend+`server { listen 82; location / { proxy_pass http://10.2.0.7; proxy_set_header Host a; proxy_set_header Host b; } }`)
	whys := deliberateOnes(p.report(t, compare.Same, "--nginx", scenario.Reference(t)))
	wantText(t, whys, "auth_request", "one Host")
	if strings.Contains(whys, "HTTP/1.1") {
		t.Errorf("got %s", whys)
	}
}

func TestWhatNginxHasChangedIsDeliberate(t *testing.T) {
	p := newPrefix(t, everyBackend)
	debian := scenario.Need(t, "/usr/sbin/nginx")
	r := p.report(t, compare.Same, "--nginx", debian)
	if !strings.HasPrefix(r.Old, "nginx 1.22.") {
		scenario.Unavailable(t, "it needs nginx 1.22, and has %s", r.Old)
	}
	wantText(t, deliberateOnes(r), "Backends get HTTP/1.1", "Fields of one name are joined", "docs/differences.md#older-releases-of-nginx")
}

// A difference that the manual lists is still reported, unless it is harmless.
func TestAnotherStatusIsNotDeliberate(t *testing.T) {
	p := newPrefix(t, "\nmap $a $b { default $a; } map $b $a { default $b; }\nserver { listen 80;\nlocation /circle { return 200 $a; } }")
	wantText(t, wantExit(t, p.command("--nginx", scenario.Reference(t)), compare.Different),
		"DIFFERENT", "nginx.conf:4: location /circle", "curl -i --connect-to ::127.0.0.1:80 http://unknown.invalid/circle/x", "old: 200 OK", "new: 500")
}
