// Package browser drives headless Chromium, for tests.
//
// The browser runs in a network namespace of its own, where only the addresses
// given to [Start] lead anywhere, so neither it nor a page can call out.
package browser

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

// A Browser is one tab. Use it from the test's goroutine.
type Browser struct {
	t       testing.TB
	link    *link
	session string
}

// Start runs a browser that can reach the given loopback addresses, until the test ends. It accepts any certificate.
func Start(t testing.TB, addrs ...string) *Browser {
	t.Helper()
	return StartWith(t, nil, addrs...)
}

// StartWith is Start with further flags for Chromium.
func StartWith(t testing.TB, flags []string, addrs ...string) *Browser {
	t.Helper()
	home := scenario.Dir(t)
	cmd := exec.Command(scenario.Need(t, "chromium"), "--headless", "--no-sandbox", "--no-zygote", "--disable-gpu",
		"--disable-dev-shm-usage", "--no-first-run", "--no-proxy-server", "--disable-background-networking",
		"--disable-component-update", "--disable-extensions", "--ignore-certificate-errors", "--hide-scrollbars",
		"--remote-debugging-pipe", "--user-data-dir="+home, "about:blank")
	cmd.Args = append(cmd.Args, flags...)
	theirIn, commands, err := os.Pipe()
	scenario.Must(t, err)
	replies, theirOut, err := os.Pipe()
	scenario.Must(t, err)
	cmd.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+home)
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	startIsolated(t, cmd, addrs)
	_ = theirIn.Close()
	_ = theirOut.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		_ = commands.Close()
		_ = replies.Close()
	})

	b := &Browser{t: t, link: newLink(commands, replies)}
	tab := Call[struct{ TargetID string }](b, "Target.createTarget", `{"url": "about:blank"}`)
	b.session = Call[struct{ SessionID string }](b, "Target.attachToTarget",
		`{"flatten": true, "targetId": `+Quote(tab.TargetID)+`}`).SessionID
	for _, domain := range []string{"Page", "Runtime", "Log"} {
		b.do(domain+".enable", `{}`)
	}
	return b
}

// Call runs a method of the DevTools protocol, whose parameters are given as JSON.
func Call[R any](b *Browser, method, params string) (result R) {
	b.t.Helper()
	raw, err := b.link.call(b.session, method, params)
	if err == nil {
		err = json.Unmarshal(raw, &result)
	}
	if err != nil {
		b.t.Fatalf("%s: %v", method, err)
	}
	return result
}

func (b *Browser) do(method, params string) {
	b.t.Helper()
	Call[struct{}](b, method, params)
}

// Quote returns text as a string of JSON or JavaScript.
func Quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	if failure := Call[struct{ ErrorText string }](b, "Page.navigate", `{"url": `+Quote(url)+`}`).ErrorText; failure != "" {
		b.t.Fatalf("opening %s: %s", url, failure)
	}
	b.WaitFor(`location.href != "about:blank" && document.readyState == "complete"`)
}

func evaluation(expression string) string {
	return `{"awaitPromise": true, "returnByValue": true, "userGesture": true, "expression": ` + Quote(expression) + `}`
}

// Eval returns the value of a JavaScript expression, awaiting it if it is a promise.
func Eval[V any](b *Browser, expression string) V {
	b.t.Helper()
	reply := Call[struct {
		Result           struct{ Value V }
		ExceptionDetails json.RawMessage
	}](b, "Runtime.evaluate", evaluation(expression))
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// WaitFor waits until a JavaScript expression is truthy. It may throw meanwhile, and the page may change.
func (b *Browser) WaitFor(expression string) {
	b.t.Helper()
	scenario.Eventually(b.t, expression, func() bool {
		var reply struct{ Result struct{ Value bool } }
		raw, err := b.link.call(b.session, "Runtime.evaluate", evaluation("Boolean("+expression+")"))
		return err == nil && json.Unmarshal(raw, &reply) == nil && reply.Result.Value
	})
}

// Text returns what is shown in the first element that a selector matches, or "".
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return Eval[string](b, `document.querySelector(`+Quote(selector)+`)?.innerText ?? ""`)
}

// Emulate sets the window's size, and the colour scheme: "light" or "dark".
func (b *Browser) Emulate(width, height int, scheme string) {
	b.t.Helper()
	b.do("Emulation.setDeviceMetricsOverride",
		fmt.Sprintf(`{"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}`, width, height))
	b.do("Emulation.setEmulatedMedia", `{"features": [{"name": "prefers-color-scheme", "value": `+Quote(scheme)+`}]}`)
}

// Errors returns what the console has shown as errors: exceptions, failed loads and console.error.
func (b *Browser) Errors() []string { return b.link.consoleErrors() }
