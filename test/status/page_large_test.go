package status

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"warmline/test/browser"
	"warmline/test/scenario"
)

const longName = "checkout-and-payments-for-the-european-storefront-canary.internal.example.test"

// startLarge runs 50 sites and 200 upstreams of 5 servers. Only the first server of each upstream gets requests.
// The one site in trouble, and its upstream, come last in the configuration.
func startLarge(t testing.TB) (p *scenario.Proxy, lastServer string) {
	good := scenario.Serve(t, answerOK).Addr
	bad := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500) }).Addr
	_, port, _ := net.SplitHostPort(scenario.FreeAddr(t))
	var config strings.Builder
	for i := range 200 {
		name, first := fmt.Sprint("app", i), good
		if i == 199 {
			name = longName
			first = bad
		}
		fmt.Fprintf(&config, "upstream %s { server %s; keepalive 16;", name, first)
		for j := range 4 {
			lastServer = fmt.Sprintf("127.1.%d.%d:%s", i, j+1, port)
			fmt.Fprintf(&config, "server %s backup;", lastServer)
		}
		config.WriteString("}\n")
	}
	config.WriteString("server { listen {{listen}}; location = /status { warmline_status; } }\n")
	for i := range 48 {
		fmt.Fprintf(&config, "server { listen {{listen}}; server_name site%d.test; location / { proxy_pass http://app%[1]d; } }\n", i)
	}
	fmt.Fprintf(&config, "server { listen {{listen}}; server_name %s; location /pay { proxy_pass http://%[1]s; } }", longName)
	p = scenario.Start(t, config.String(), scenario.None)
	visitLarge(p)
	return p, lastServer
}

func visitLarge(p *scenario.Proxy) {
	c := p.Dial()
	defer c.Close()
	for i := range 48 {
		c.Get("/", fmt.Sprintf("Host: site%d.test", i)).WantStatus(200)
		c.Get("/pay", "Host: "+longName).WantStatus(500)
	}
}

func search(b *browser.Browser, text string) {
	browser.Eval[bool](b, `document.querySelector("#filter").focus(), document.querySelector("#filter").select(), true`)
	browser.Call[struct{}](b, "Input.insertText", `{"text": `+browser.Quote(text)+`}`)
}

func click(b *browser.Browser, selector string) {
	browser.Eval[bool](b, `document.querySelector(`+browser.Quote(selector)+`).click(), true`)
}

// unreadable lists the cells whose text leaves them, or the window.
const unreadable = `[...document.querySelectorAll("#tables :is(th, td), .verdict")].filter((cell) => {
	const box = cell.getBoundingClientRect();
	return box.width > 0 && (cell.scrollWidth > cell.clientWidth + 1 || box.left < 0 || box.right > innerWidth);
}).map((cell) => cell.textContent)`

func TestPageWithAThousandServers(t *testing.T) {
	begin(t)
	p, lastServer := startLarge(t)
	if size := len(p.Get("/status?format=view", "Accept-Encoding: gzip").WantStatus(200).Body); size > 30_000 {
		t.Errorf("a refresh fetches %d bytes", size)
	}
	b := browser.Start(t, p.Addr())
	b.Open("http://" + p.Addr() + "/status")
	b.WaitFor(`document.querySelector(".upstream")`)
	shows := func(selector string, texts ...string) {
		t.Helper()
		for _, text := range texts {
			if got := b.Text(selector); !strings.Contains(got, text) {
				t.Errorf("%s shows %q, without %q", selector, got, text)
			}
		}
	}
	rows := func(selector string) int {
		return browser.Eval[int](b, `document.querySelectorAll(`+browser.Quote(selector)+`).length`)
	}

	// The page shows recent requests, and a slow browser outlasts those.
	renew := func() {
		visitLarge(p)
		browser.Eval[bool](b, `refresh().then(() => true)`)
	}
	for _, width := range []int{390, 1280} {
		renew()
		b.Emulate(width, 600, "light")
		search(b, " ")
		shows(".site", longName, "100%")
		shows(".route", "/pay")
		shows(".upstream", longName, "keepalive 16", "100%")
		if n := rows("#tables tr"); n > 60 {
			t.Errorf("the tables have %d rows", n)
		}
		if cut := browser.Eval[[]string](b, unreadable); len(cut) > 0 {
			t.Errorf("at %d px, these are cut: %q", width, cut)
		}
		headingsStay := `document.querySelector(".upstream").scrollIntoView(), scrollBy(0, 30),
			document.querySelector("#upstreams thead").getBoundingClientRect().top >= document.querySelector("#filter").getBoundingClientRect().bottom`
		if !browser.Eval[bool](b, headingsStay) {
			t.Errorf("at %d px, the headings scroll away", width)
		}
		for _, server := range []string{lastServer, strings.Replace(lastServer, ".199.4", ".77.2", 1)} {
			search(b, server)
			shows(".server", server, "backup")
			if n := rows(".server"); n != 1 {
				t.Errorf("%s finds %d servers", server, n)
			}
		}
	}

	renew()
	search(b, "site47")
	shows(".site", "site47.test", "0%")
	search(b, "APP1") // which a hundred other names hold
	if name := b.Text(".upstream .name"); name != "app1" || rows(".server") != 5 {
		t.Errorf("the first upstream is %q, and %d servers show", name, rows(".server"))
	}
	click(b, ".upstream .fold")
	click(b, "#upstreams .more")
	if rows(".server") != 0 || rows(".upstream") != 60 {
		t.Errorf("got %d servers and %d upstreams", rows(".server"), rows(".upstream"))
	}
	search(b, " ")
	for _, first := range []string{"app0", longName} {
		click(b, `#upstreams [data-name="Name"]`)
		shows(".upstream .name", first)
	}
	click(b, `#upstreams [data-name="Req/s"]`)
	click(b, `#upstreams [data-name="Req/s"]`)
	shows(".upstream .name", "app48") // the first without requests
	if errors := b.Errors(); len(errors) > 0 {
		t.Errorf("the console shows %q", errors)
	}
}

// BenchmarkPageRefresh reports the CPU time of the page's thread for one refresh: all of it, so script, layout and
// painting together. Run it with -benchtime 1x.
func BenchmarkPageRefresh(b *testing.B) {
	p, _ := startLarge(b)
	tab := browser.Start(b, p.Addr())
	tab.Open("http://" + p.Addr() + "/status")
	tab.WaitFor(`document.querySelector(".upstream")`)
	browser.Call[struct{}](tab, "Performance.enable", `{"timeDomain": "threadTicks"}`)
	for _, width := range []int{390, 1280} {
		tab.Emulate(width, 800, "light")
		const refreshes = 20
		var sum, most float64
		for range refreshes {
			before := threadMillis(b, tab)
			browser.Eval[bool](tab, `refresh().then(() => new Promise(requestAnimationFrame)).then(() => true)`)
			took := threadMillis(b, tab) - before
			sum += took
			most = max(most, took)
		}
		b.ReportMetric(sum/refreshes, fmt.Sprint("mean-ms/", width, "px"))
		b.ReportMetric(most, fmt.Sprint("most-ms/", width, "px"))
	}
}

func threadMillis(b *testing.B, tab *browser.Browser) float64 {
	type metric struct {
		Name  string
		Value float64
	}
	for _, m := range browser.Call[struct{ Metrics []metric }](tab, "Performance.getMetrics", `{}`).Metrics {
		if m.Name == "ThreadTime" {
			return m.Value * 1000
		}
	}
	b.Fatal("the browser does not report ThreadTime")
	return 0
}
