package http3_test

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"warmline/test/browser"
	"warmline/test/scenario"
)

func TestChromiumLoadsAPageOverHTTP3AndOpensAWebSocketOverHTTP2(t *testing.T) {
	p := start(t, webSocketSite, echoMessages.ServeHTTP)
	key, err := x509.MarshalPKIXPublicKey(own.Key.Public())
	scenario.Must(t, err)
	pin := sha256.Sum256(key)
	// Chromium follows Alt-Svc only for the certificates of public authorities.
	b := browser.StartWith(t, []string{
		"--origin-to-force-quic-on=" + p.Addr(), "--ignore-certificate-errors-spki-list=" + base64.StdEncoding.EncodeToString(pin[:]),
	}, p.Addr(), p.AddrOf("tcp"))

	b.Open("https://" + p.Addr() + "/")
	// Its later requests refer to QPACK's dynamic table.
	loaded := browser.Eval[int](b, `Promise.all(Array.from({length: 100}, (_, i) => fetch("/" + i).then(r => r.text())))
		.then(pages => pages.filter(page => page.includes("HTTP/3.0")).length)`)
	if text := b.Text("h1"); text != "HTTP/3.0" || loaded != 100 {
		t.Errorf("the page came over %q, and %d of 100 others over HTTP/3", text, loaded)
	}

	b.Open("https://" + p.AddrOf("tcp") + "/")
	b.WaitFor(`document.querySelector("h1").innerText == "HTTP/2.0"`)
	heard := browser.Eval[string](b, `new Promise((resolve, reject) => {
		const socket = new WebSocket("wss://" + location.host + "/ws"), heard = [];
		socket.onopen = () => socket.send("hello");
		socket.onerror = () => reject("the WebSocket failed");
		socket.onmessage = async event => heard.push(await new Response(event.data).text()) == 2 && resolve(heard.join(" "));
	})`)
	if heard != "HTTP/2.0 hello" {
		t.Errorf("the WebSocket said %q", heard)
	}
}

func digestOf(r io.Reader) [sha256.Size]byte {
	hash := sha256.New()
	_, _ = io.Copy(hash, r)
	return [sha256.Size]byte(hash.Sum(nil))
}

func TestNgtcp2MovesAHundredMegabytesEachWay(t *testing.T) {
	if scenario.Race {
		t.Skip("it is too slow with the race detector")
	}
	program := scenario.Need(t, "gtlsclient")
	content := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), 100_000_000) }
	want := digestOf(content())
	p := start(t, `server {
			listen {{listen}} quic; client_max_body_size 0; quic_retry on;
			location / { proxy_pass http://{{.}}; proxy_request_buffering off; proxy_buffering off; }
		}`, func(w http.ResponseWriter, r *http.Request) {
		if digestOf(r.Body) != want {
			t.Error("the upload has changed")
		}
		_, _ = io.Copy(w, content())
	})
	upload, err := os.Create(filepath.Join(t.TempDir(), "upload"))
	scenario.Must(t, err)
	_, err = io.Copy(upload, content())
	scenario.Must(t, err)
	scenario.Must(t, upload.Close())

	lossy, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	scenario.Must(t, err)
	seed := uint64(0)
	scenario.RelayUDP(t, lossy, p.Addr(), func() func() bool {
		seed++
		dice := rand.New(rand.NewPCG(seed, 0))
		return func() bool { return dice.IntN(100) < 2 }
	})

	for name, addr := range map[string]string{"directly": p.Addr(), "with 2% of packets lost": lossy.LocalAddr().String()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			host, port, _ := net.SplitHostPort(addr)
			said, err := exec.Command(program, "--quiet", "--exit-on-all-streams-close", "--http-method=POST",
				"--data="+upload.Name(), "--download="+dir, host, port, "https://localhost/download").CombinedOutput()
			download, openErr := os.Open(filepath.Join(dir, "download"))
			if err != nil || openErr != nil {
				t.Fatalf("%v, %v\n%s", err, openErr, said)
			}
			defer func() { _ = download.Close() }()
			if digestOf(download) != want {
				t.Errorf("the download has changed\n%s", said)
			}
		})
	}
}
