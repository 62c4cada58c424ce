package status

import (
	"strings"
	"testing"

	"warmline/test/browser"
	"warmline/test/scenario"
)

// hostile is an upstream's name as the configuration has it, and shown as every output should.
const (
	hostile = `'<script>window.owned=1</script>"\'\\` + "\xff\x1b'"
	shown   = `<script>window.owned=1</script>"'\\xFF\x1B`
)

func TestNamesStayText(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `upstream app { server {{.}}; } upstream `+hostile+` { server {{.}}; server {{.}}; }`+site, scenario.FreeAddr(t))
	if u := report(t, p).Upstreams[1]; u.Name != shown || len(u.Servers) != 1 || strings.Contains(p.Get("/status?format=json").Body, "<") {
		t.Errorf("JSON has the name %q, with %d servers", u.Name, len(u.Servers))
	}
	metrics := p.Get("/status").Body
	if !strings.Contains(metrics, `{upstream="<script>window.owned=1</script>\"'\\\\xFF\\x1B",server=`) {
		t.Error(metrics)
	}
	promtool(t, metrics, "check", "metrics")
	wantOutput(t, p, 0, shown, "status")
}

func TestPageFollowsTheLoad(t *testing.T) {
	begin(t)
	p := scenario.Start(t, `upstream app { server {{.Addr}}; } upstream `+hostile+` { server {{.Addr}}; keepalive 0; }
		server {
			listen {{listen}};
			location / { proxy_pass http://app; }
			location = /status { warmline_status; }
			location /closing { proxy_pass http://app; proxy_http_version 1.0; }
		}`, scenario.Serve(t, answerOK))
	b := browser.Start(t, p.Addr())
	b.Emulate(360, 700, "dark")
	b.Open("http://" + p.Addr() + "/status")
	says := func(selector, text string) {
		t.Helper()
		b.WaitFor(`document.querySelector(` + browser.Quote(selector) + `).innerText.includes(` + browser.Quote(text) + `)`)
	}
	says("#verdicts", "There is no traffic to judge by")
	says("#upstreams", shown)

	get(p, "/", 50)
	get(p, "/closing", 50)
	says("#verdicts", "Write proxy_http_version 1.1;")
	says("#upstreams .server", "50%")
	scenario.Eventually(t, "the rate to show in its chart", func() bool {
		get(p, "/", 5)
		return browser.Eval[bool](b, `parseFloat(document.querySelectorAll(".chart:nth-child(3) .u-value")[1].textContent) > 0`)
	})
	b.WaitFor(`document.title.startsWith("WARNING: ")`)
	if browser.Eval[bool](b, `"owned" in window || document.scripts.length != 1`) {
		t.Error("a name has become markup")
	}
	if browser.Eval[bool](b, `document.documentElement.scrollWidth > innerWidth`) {
		t.Error("the page is wider than a phone")
	}
	background := func() string { return browser.Eval[string](b, `getComputedStyle(document.body).backgroundColor`) }
	dark := background()
	b.Emulate(1200, 800, "light")
	if background() == dark {
		t.Error("both themes have the background", dark)
	}
	if errors := b.Errors(); len(errors) > 0 {
		t.Errorf("the console shows %q", errors)
	}

	p.Stop()
	b.WaitFor(`!document.querySelector("#contact").hidden`)
	says("#contact", "Lost contact")
	b.WaitFor(`document.title.startsWith("NO CONTACT") && getComputedStyle(document.querySelector("main")).opacity == 1`)
	p.Launch()
	b.WaitFor(`document.querySelector("#contact").hidden`)
}
