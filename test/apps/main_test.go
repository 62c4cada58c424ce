// Real applications from Debian, used in Chromium behind the kind of configuration that their makers recommend.
package apps_test

import (
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"warmline/test/browser"
	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func begin(t *testing.T) {
	t.Helper()
	t.Parallel()
	if scenario.Race {
		t.Skip("the applications take long, and other scenarios cover the same code")
	}
	scenario.Differs(t, "it compares the two itself")
	if os.Geteuid() != 0 {
		scenario.Unavailable(t, "an application's namespaces need root")
	}
}

// runAlone starts an application that listens on a Unix socket. Its network is a
// loopback of its own, and whatever processes it starts end with it.
func runAlone(t *testing.T, socket, home string, command ...string) {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-c", `"$0" link set lo up && "$@"; exit`, scenario.Need(t, "ip")}, command...)...)
	cmd.Dir = home
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin", "HOME=" + home, "LANG=C.UTF-8"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID}
	scenario.Run(t, "unix:"+socket, cmd)
}

// A pair is warmline and nginx, with one configuration, in front of one application.
type pair struct {
	t           *testing.T
	ours, nginx *scenario.Proxy
}

func startPair[D any](t *testing.T, config scenario.Config[D]) pair {
	t.Helper()
	p := pair{t: t, ours: config.Start(t)}
	config.Nginx = scenario.Reference(t)
	p.nginx = config.Start(t)
	return p
}

// changing matches what differs between any two responses: dates, tokens and the ports of the two proxies.
var changing = regexp.MustCompile(`\d\d[ -]\w{3}[ -]\d{4} [\d:]{8}|\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b|[\w%|]{20,}|\b\d{10}\b|localhost:\d+`)

func describe(r *scenario.Response) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		value := changing.ReplaceAllString(strings.Join(r.Header[name], " | "), "*")
		// The built-in pages name the server.
		if own := r.Header.Get("Server"); name == "Server" || name == "Content-Length" && strings.Contains(r.Body, "<center>"+own) {
			value = "*"
		}
		lines = append(lines, name+": "+value)
	}
	return strings.Join(lines, "\n")
}

// same sends both proxies a request, and checks that both answer with the status, and with the same header.
func (p pair) same(status int, method, target, body string, fields ...string) *scenario.Response {
	p.t.Helper()
	ask := func(proxy *scenario.Proxy) *scenario.Response {
		client := proxy.Dial()
		defer client.Close()
		return client.Do(method, target, body, fields...)
	}
	ours, theirs := ask(p.ours), ask(p.nginx)
	if ours.Err != nil || ours.Status != status || theirs.Status != status || ours.Closes != theirs.Closes || describe(ours) != describe(theirs) {
		p.t.Errorf("%s %s: want %d, got %d (%v)\n%s\n\nwhere nginx has %d\n%s",
			method, target, status, ours.Status, ours.Err, describe(ours), theirs.Status, describe(theirs))
	}
	return ours
}

func (p pair) get(status int, target string, fields ...string) *scenario.Response {
	p.t.Helper()
	return p.same(status, http.MethodGet, target, "", fields...)
}

func fill(b *browser.Browser, selector, text string) {
	b.WaitFor(`document.readyState == "complete" && document.querySelector(` + browser.Quote(selector) + `)`)
	browser.Eval[string](b, `document.querySelector(`+browser.Quote(selector)+`).value = `+browser.Quote(text))
}

func click(b *browser.Browser, selector string) {
	b.WaitFor(`document.readyState == "complete" && document.querySelector(` + browser.Quote(selector) + `)`)
	browser.Eval[bool](b, `setTimeout(() => document.querySelector(`+browser.Quote(selector)+`).click()) > 0`)
}

func shows(b *browser.Browser, selector, text string) {
	b.WaitFor(`document.querySelector(` + browser.Quote(selector) + `).innerText.includes(` + browser.Quote(text) + `)`)
}
