package files_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

const acceptsGzip = "Accept-Encoding: gzip"

// site starts one server with files under its root.
func site(t *testing.T, server string, files map[string]string) *scenario.Proxy {
	t.Helper()
	return scenario.Config[struct{}]{HTTP: "server { listen {{listen}}; " + server + " }", Files: files}.Start(t)
}

// prose returns n bytes that compress about as text does, and that differ throughout.
func prose(n int) string {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	var text []byte
	for len(text) < n {
		text = fmt.Appendf(text, "<li>item %d</li>\n", random.IntN(5000))
	}
	return string(text[:n])
}

func packed(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func wantPacked(t *testing.T, r *scenario.Response, text string) {
	t.Helper()
	r.WantStatus(200).WantHeader("Content-Encoding", "gzip")
	reader, err := gzip.NewReader(strings.NewReader(r.Body))
	scenario.Must(t, err)
	if got, err := io.ReadAll(reader); err != nil || string(got) != text {
		t.Fatalf("unpacked %d bytes, %v; want the original %d", len(got), err, len(text))
	}
}

func TestGzipKeepsBodiesOfEverySizeAtEveryLevel(t *testing.T) {
	t.Parallel()
	files, server := map[string]string{}, "gzip on; gzip_min_length 0; gzip_buffers 8 4k;"
	for _, size := range []int{0, 1, 4097, 32 << 10, 32<<10 + 1, 200_000} {
		files[fmt.Sprintf("%d.html", size)] = prose(size)
	}
	for level := 1; level <= 9; level++ {
		server += fmt.Sprintf("location /%d/ { gzip_comp_level %[1]d; alias {{dir}}/; }", level)
	}
	client := site(t, server, files).Dial()
	for level := 1; level <= 9; level++ {
		for name, text := range files {
			r := client.Get(fmt.Sprintf("/%d/%s", level, name), acceptsGzip)
			wantPacked(t, r, text)
			if len(text) > 4000 && len(r.Body) > len(text)/3 {
				t.Errorf("level %d made %d bytes of %d", level, len(r.Body), len(text))
			}
		}
	}
}

func TestGzipAdjustsTheHeader(t *testing.T) {
	t.Parallel()
	text := prose(5000)
	p := scenario.Config[struct{}]{HTTP: `log_format ratio $gzip_ratio;
		server { listen {{listen}}; gzip on; gzip_vary on; access_log ratio.log ratio; }`,
		Files: map[string]string{"a.html": text, "a.gif": text}}.Start(t)

	tag := p.Get("/a.html").Want(200, text).WantHeader("Vary", "Accept-Encoding").Header.Get("ETag")
	r := p.Get("/a.html", acceptsGzip, "Range: bytes=0-9")
	wantPacked(t, r, text)
	r.WantHeader("ETag", "W/"+tag).WantHeader("Accept-Ranges", "").WantHeader("Vary", "Accept-Encoding")
	p.Get("/a.html", acceptsGzip, "If-None-Match: W/"+tag).Want(304, "").WantHeader("Content-Encoding", "")
	p.Dial().Do("HEAD", "/a.html", "", acceptsGzip).Want(200, "").WantHeader("Content-Encoding", "gzip")
	p.Get("/a.gif", acceptsGzip).Want(200, text).WantHeader("Vary", "")

	ratio, _ := strconv.ParseFloat(p.WaitFor("ratio.log", `(\d+\.\d\d)\n`)[1], 64)
	if want := float64(len(text)) / float64(len(r.Body)); ratio < want-0.1 || ratio > want+0.1 {
		t.Errorf("$gzip_ratio is %v, want %.2f", ratio, want)
	}
}

func TestGzipGoesOnlyWhereItIsWanted(t *testing.T) {
	t.Parallel()
	p := site(t, `gzip on; gzip_types text/css; gzip_min_length 100; gzip_disable msie6 "^old.*bot";
		types { text/html html; text/css css; text/plain txt; }
		gzip_proxied expired private auth;
		location /expired/ { alias {{dir}}/; add_header Expires "Thu, 01 Jan 1998 00:00:00 GMT"; }
		location /private/ { alias {{dir}}/; add_header Cache-Control "max-age=5, private"; }
		location /public/ { alias {{dir}}/; add_header Cache-Control public; }
		location /off/ { alias {{dir}}/; gzip_proxied off; }`,
		map[string]string{"a.html": prose(100), "a.css": prose(100), "a.txt": prose(100), "short.html": prose(99)})
	const via = "Via: 1.1 edge"
	for _, c := range []struct {
		encoding, target string
		fields           []string
	}{
		{"gzip", "/a.css", []string{acceptsGzip}},
		{"", "/a.txt", []string{acceptsGzip}},
		{"", "/short.html", []string{acceptsGzip}},
		{"gzip", "/a.html", []string{"Accept-Encoding: br, GZIP ; q=0.001"}},
		{"", "/a.html", []string{"Accept-Encoding: br, gzip;q=0.0"}},
		{"", "/a.html", []string{"Accept-Encoding: x-gzip, gzipped, *"}},
		{"", "/a.html", []string{acceptsGzip, "User-Agent: OldRobot"}},
		{"", "/a.html", []string{acceptsGzip, "User-Agent: Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1)"}},
		{"gzip", "/a.html", []string{acceptsGzip, "User-Agent: Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1; SV1)"}},
		{"gzip", "/expired/a.html", []string{acceptsGzip, via}},
		{"gzip", "/private/a.html", []string{acceptsGzip, via}},
		{"", "/public/a.html", []string{acceptsGzip, via}},
		{"gzip", "/public/a.html", []string{acceptsGzip, via, "Authorization: x"}},
		{"", "/off/a.html", []string{acceptsGzip, via}},
	} {
		if got := p.Get(c.target, c.fields...).WantStatus(200).Header.Get("Content-Encoding"); got != c.encoding {
			t.Errorf("%s with %q has encoding %q, want %q", c.target, c.fields, got, c.encoding)
		}
	}
	p.Dial().Send("GET /a.html HTTP/1.0\r\n"+acceptsGzip+"\r\n\r\n").Receive("GET").Want(200, prose(100))
}

func TestGzipPassesOnEachEventOfAStream(t *testing.T) {
	t.Parallel()
	const events = 20
	seen := make(chan struct{}, events)
	event := func(i int) string { return fmt.Sprintf("data: the event with the number %d\n", i) }
	origin := scenario.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		for i := range events {
			_, _ = io.WriteString(w, event(i))
			w.(http.Flusher).Flush()
			<-seen
		}
	})
	client := site(t, "location / { gzip on; proxy_buffering off; proxy_pass http://"+origin.Addr+"; }", nil).Dial()

	head, err := client.Send(scenario.Request("GET", "/", "", acceptsGzip)).ReceiveHead("GET")
	scenario.Must(t, err)
	defer head.Body.Close()
	reader, err := gzip.NewReader(head.Body)
	scenario.Must(t, err)
	lines := bufio.NewReader(reader)
	for i := range events {
		if line, err := lines.ReadString('\n'); line != event(i) {
			t.Fatalf("got %q, %v", line, err)
		}
		seen <- struct{}{}
	}
	if _, err := lines.ReadByte(); err != io.EOF {
		t.Fatalf("the stream ends with %v", err)
	}
}

func TestGzipStaticChoosesTheFile(t *testing.T) {
	t.Parallel()
	p := site(t, `gzip_static on; gzip_vary on; location /always/ { alias {{dir}}/; gzip_static always; }`,
		map[string]string{"a.html": "plain", "a.html.gz": packed("packed"), "b.html": "alone", "b.html.gz/x": ""})

	r := p.Get("/a.html", acceptsGzip).WantHeader("Vary", "Accept-Encoding").WantHeader("Content-Type", "text/html")
	wantPacked(t, r, "packed")
	p.Get("/a.html").Want(200, "plain").WantHeader("Vary", "Accept-Encoding")
	p.Get("/b.html", acceptsGzip).Want(200, "alone")
	p.Get("/a.html", acceptsGzip, "Range: bytes=0-1").Want(206, "\x1f\x8b")
	if r := p.Get("/a.html", acceptsGzip, "Range: bytes=999-").WantStatus(416); scenario.Nginx == "" {
		r.WantHeader("Content-Encoding", "") // nginx labels its plain error page as gzip
	}
	wantPacked(t, p.Get("/always/a.html").WantHeader("Vary", ""), "packed")
}

func TestGunzipServesClientsWithoutGzip(t *testing.T) {
	t.Parallel()
	text := prose(600_000)
	whole := packed(text)
	p := site(t, `gzip_static always; gunzip on;`, map[string]string{
		"a.gz": whole, "twice.gz": packed("one ") + packed("two"), "cut.gz": whole[:len(whole)-3],
		"wrong.gz": whole[:len(whole)-6] + "\x00\x00" + whole[len(whole)-4:], "text.gz": "not gzip at all",
	})

	p.Get("/a").Want(200, text).WantHeader("Content-Encoding", "")
	p.Get("/a", acceptsGzip).Want(200, whole)
	p.Get("/twice").Want(200, "one two")
	for _, damaged := range []string{"/cut", "/wrong", "/text"} {
		if r := p.Get(damaged); r.Err == nil {
			t.Errorf("%s looks complete, with status %d", damaged, r.Status)
		}
	}
	p.Dial().Send(scenario.Request("GET", "/a", "")).Close()
	p.Get("/twice").Want(200, "one two")
}
