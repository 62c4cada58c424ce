package modules_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"warmline/test/browser"
	"warmline/test/scenario"
)

const acceptsBrotli = "Accept-Encoding: gzip, deflate, br"

// prose returns n bytes that compress about as text does, with words from Brotli's dictionary.
func prose(n int) string {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	words := strings.Fields("information about the government and international development of technology")
	var text []byte
	for len(text) < n {
		text = fmt.Appendf(text, "<li>%s %d</li>\n", words[random.IntN(len(words))], random.IntN(5000))
	}
	return string(text[:n])
}

func noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	return string(data)
}

// wantDecoded checks a stream with the reference decoder.
func wantDecoded(t *testing.T, stream, text string) {
	t.Helper()
	cmd := exec.Command(scenario.Need(t, "brotli"), "--decompress", "--stdout")
	cmd.Stdin = strings.NewReader(stream)
	if got, err := cmd.Output(); err != nil || string(got) != text {
		t.Fatalf("decoded %d bytes, %v; want the original %d", len(got), err, len(text))
	}
}

func TestBrotliKeepsBodiesOfEverySizeAtEveryLevel(t *testing.T) {
	t.Parallel()
	const batch = 128<<10 - 256
	files := map[string]string{"noise.html": noise(batch + 1000)}
	for _, size := range []int{1, 5000, batch, batch + 1, 300_000} {
		files[fmt.Sprintf("%d.html", size)] = prose(size)
	}
	windows, locations := []string{"1k", "512k", "64k", "16m"}, ""
	for level := range 12 {
		locations += fmt.Sprintf("location /%d/ { brotli_comp_level %[1]d; brotli_window %s; alias {{dir}}/; }", level, windows[level%4])
	}
	client := config{Main: loading(t, "http_brotli_filter"), Files: files,
		HTTP: "server { listen {{listen}}; brotli on; brotli_min_length 0; " + locations + "}"}.Start(t).Dial()
	for level := range 12 {
		for name, text := range files {
			if len(text) > 5000 && (level > 6 || scenario.Race && level > 2) {
				continue // slow
			}
			r := client.Get(fmt.Sprintf("/%d/%s", level, name), acceptsBrotli).WantStatus(200).WantHeader("Content-Encoding", "br")
			wantDecoded(t, r.Body, text)
			if name != "noise.html" && len(text) > 1 && len(r.Body) > len(text)/2 {
				t.Errorf("level %d made %d bytes of %d", level, len(r.Body), len(text))
			}
		}
	}
}

func TestBrotliIsChosenByClientTypeAndLength(t *testing.T) {
	t.Parallel()
	p := config{Main: loading(t, "http_brotli_filter"),
		Files: map[string]string{"a.html": prose(3000), "a.css": prose(3000), "a.png": prose(3000), "short.html": prose(99)},
		HTTP: `types { text/html html; text/css css; image/png png; }
			log_format ratio "$uri $brotli_ratio"; access_log ratio.log ratio;
			server { listen {{listen}}; gzip on; gzip_vary on; brotli on; brotli_types text/css; brotli_min_length 100; brotli_buffers 16 8k; }`,
	}.Start(t)
	r := p.Get("/a.css", acceptsBrotli, "Range: bytes=0-9").WantStatus(200).WantHeader("Content-Encoding", "br").
		WantHeader("Vary", "Accept-Encoding").WantHeader("Accept-Ranges", "")
	if !strings.HasPrefix(r.Header.Get("ETag"), "W/") {
		t.Errorf("got ETag %q", r.Header.Get("ETag"))
	}
	p.WaitFor("ratio.log", `/a.css [3-9]\.\d\d\n`)
	p.Get("/a.css").Want(200, prose(3000)).WantHeader("Vary", "Accept-Encoding")
	p.Get("/a.html", acceptsBrotli).WantHeader("Content-Encoding", "br").WantHeader("Vary", "Accept-Encoding")
	p.Get("/a.html", "Accept-Encoding: br;q=0, gzip").WantHeader("Content-Encoding", "gzip")
	p.Get("/a.html", "Accept-Encoding: brx").WantHeader("Content-Encoding", "")
	p.Get("/short.html", acceptsBrotli).WantHeader("Content-Encoding", "gzip")
	p.Get("/a.png", acceptsBrotli).Want(200, prose(3000)).WantHeader("Vary", "")
}

func TestBrotliStatic(t *testing.T) {
	t.Parallel()
	p := config{Main: loading(t, "http_brotli_static"),
		Files: map[string]string{"a.html": "plain", "a.html.br": "brotli", "a.html.gz": "gzip", "b.html": "only plain"},
		HTTP: `server {
			listen {{listen}}; gzip_vary on; gzip_static on; brotli_static on;
			location /always/ { brotli_static always; alias {{dir}}/; }
		}`}.Start(t)
	p.Get("/a.html", acceptsBrotli).Want(200, "brotli").WantHeader("Content-Encoding", "br").
		WantHeader("Content-Type", "text/html").WantHeader("Vary", "Accept-Encoding")
	p.Get("/a.html", "Accept-Encoding: gzip").Want(200, "gzip")
	p.Get("/a.html").Want(200, "plain").WantHeader("Vary", "Accept-Encoding")
	p.Get("/b.html", acceptsBrotli).Want(200, "only plain").WantHeader("Content-Encoding", "")
	p.Get("/always/a.html").Want(200, "brotli").WantHeader("Content-Encoding", "br")
}

// inTwoParts sends its first part at once, and the second when the channel is closed.
func inTwoParts(t *testing.T, first, second string, resume <-chan struct{}) string {
	return scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		_, _ = io.WriteString(w, first)
		w.(http.Flusher).Flush()
		select {
		case <-resume:
			_, _ = io.WriteString(w, second)
		case <-r.Context().Done():
		}
	}).Addr
}

func TestManyOpenBrotliStreamsTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "nginx's module holds an encoder for each")
	const streams = 100 // at level 9 their encoders would take 3.6 GB
	first, second, resume := prose(3000), prose(4000), make(chan struct{})
	p := config{Data: inTwoParts(t, first, second, resume), HTTP: `server {
		listen {{listen}}; brotli on; brotli_comp_level 9;
		location / { proxy_pass http://{{.}}; proxy_buffering off; }
	}`}.Start(t)
	var bodies []io.Reader
	for range streams {
		head, err := p.Dial().Send(scenario.Request("GET", "/", "", acceptsBrotli)).ReceiveHead("GET") //nolint:bodyclose // the client closes it
		scenario.Must(t, err)
		start := make([]byte, 100) // what has come is passed on without waiting for the rest
		_, err = io.ReadFull(head.Body, start)
		scenario.Must(t, err)
		bodies = append(bodies, io.MultiReader(strings.NewReader(string(start)), head.Body))
	}
	if peak := p.WorkerMemory("VmHWM"); peak > 250<<20 && !scenario.Race {
		t.Errorf("the worker took %d MB", peak>>20)
	}
	close(resume)
	for i := 0; i < streams; i += 11 {
		stream, err := io.ReadAll(bodies[i])
		scenario.Must(t, err)
		wantDecoded(t, string(stream), first+second)
	}
}

func TestChromiumDecodesBrotli(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it is about our encoder")
	resumed := make(chan struct{})
	close(resumed)
	p := config{Data: inTwoParts(t, prose(3000), prose(4000), resumed),
		Files: map[string]string{"index.html": "<h1>Decoded</h1>" + prose(2000), "long.html": prose(600_000)},
		HTTP: `server {
			listen {{listen}}; brotli on;
			location /fast/ { brotli_comp_level 1; alias {{dir}}/; }
			location /streamed { proxy_pass http://{{.}}; proxy_buffering off; }
		}`}.Start(t)
	b := browser.Start(t, p.Addr())
	b.Open("http://" + p.Addr() + "/")
	if heading := b.Text("h1"); heading != "Decoded" {
		t.Errorf("got heading %q", heading)
	}
	for path, text := range map[string]string{
		"/long.html": prose(600_000), "/fast/long.html": prose(600_000), "/streamed": prose(3000) + prose(4000),
	} {
		got := browser.Eval[string](b, `fetch("`+path+`").then(async r => r.headers.get("Content-Encoding") + await r.text())`)
		if got != "br"+text {
			t.Errorf("%s: got %.20q, %d bytes; want br and %d bytes", path, got, len(got), len(text))
		}
	}
}
