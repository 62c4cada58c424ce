package proxying_test

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"warmline/test/scenario"
)

// noise never repeats at a power of two, so misplaced buffers change its checksum.
var noise = func() []byte {
	block := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	return block
}()

func writeNoise(w io.Writer, size int64) {
	for ; size > 0; size -= int64(len(noise)) {
		if _, err := w.Write(noise[:min(size, int64(len(noise)))]); err != nil {
			return
		}
	}
}

func checksum(r io.Reader) string {
	sum := crc32.NewIEEE()
	n, err := io.CopyBuffer(sum, r, make([]byte, 256<<10))
	return fmt.Sprint(n, sum.Sum32(), err)
}

func checksumOfNoise(size int64) string {
	sum := crc32.NewIEEE()
	writeNoise(sum, size)
	return fmt.Sprint(size, sum.Sum32(), nil)
}

// bulk answers an upload with its checksum, and a GET with as much noise as the query says.
func bulk(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		fmt.Fprint(w, checksum(r.Body))
		return
	}
	size, _ := strconv.ParseInt(r.URL.RawQuery, 10, 64)
	w.Header().Set("Content-Length", r.URL.RawQuery)
	writeNoise(w, size)
}

const bothWays = `client_max_body_size 0;
	location /buffered { proxy_pass http://app; }
	location /streamed { proxy_pass http://app; proxy_buffering off; proxy_request_buffering off; }`

func TestHugeBodiesPassInLittleMemory(t *testing.T) {
	size := int64(2<<30 + 1)
	if scenario.Race || scenario.Nginx != "" || testing.Short() {
		size = 100 << 20
	}
	p := front(t, scenario.Serve(t, bulk), bothWays)
	want := checksumOfNoise(size)
	for _, target := range []string{"/buffered", "/streamed"} {
		c := p.Dial().Send(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", target, size))
		writeNoise(c, size)
		c.Receive("POST").Want(200, want)

		response, err := c.Send(scenario.Request("GET", fmt.Sprint(target, "?", size), "")).ReceiveHead("GET")
		scenario.Must(t, err)
		if target == "/buffered" {
			p.WaitFor("error.log", "upstream response is buffered to a temporary file")
		}
		if got := checksum(c.Patiently(response.Body)); got != want {
			t.Fatalf("%s: downloaded %s, want %s", target, got, want)
		}
		_ = response.Body.Close()
	}
	if peak := p.WorkerMemory("VmHWM"); peak > 64<<20 && !scenario.Race {
		t.Fatalf("the worker has used %d MB", peak>>20)
	}
}

// Past a sixteenth of the limit, temporary files bypass the page cache.
func TestBodiesPassThroughTheDiskUnderAMemoryLimit(t *testing.T) {
	const size = 12_000_001
	scenario.Binary(t) // built without the limit
	t.Setenv("GOMEMLIMIT", "64MiB")
	sent := make(chan struct{}, 2)
	p := scenario.Start(t, `upstream app { server {{.Addr}}; } server { listen {{listen}} sndbuf=64k; `+bothWays+` }`,
		scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			bulk(w, r)
			sent <- struct{}{}
		}))
	c := p.Dial().Send(fmt.Sprintf("POST /buffered HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", size))
	writeNoise(c, size)
	c.Receive("POST").Want(200, checksumOfNoise(size))
	<-sent
	c.Send(scenario.Request("GET", fmt.Sprint("/buffered?", size), ""))
	<-sent
	if got := checksum(strings.NewReader(c.Receive("GET").WantStatus(200).Body)); got != checksumOfNoise(size) {
		t.Fatal(got)
	}
}

func TestBufferingFreesTheBackendBeforeTheClientReads(t *testing.T) {
	sent := make(chan struct{})
	p := front(t, scenario.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		bulk(w, r)
		close(sent)
	}), bothWays)
	c := p.Dial().Send(scenario.Request("GET", "/buffered?40000000", ""))
	<-sent
	if got := checksum(strings.NewReader(c.Receive("GET").WantStatus(200).Body)); got != checksumOfNoise(40000000) {
		t.Fatal(got)
	}
}

func TestABodyThatIsCutNeverLooksComplete(t *testing.T) {
	large := strings.Repeat("x", 300_000)
	answers := map[string]string{
		"length":        "Content-Length: 10\r\n\r\nhalf",
		"large":         "Content-Length: 400000\r\n\r\n" + large,
		"in-chunk":      "Transfer-Encoding: chunked\r\n\r\n9\r\nhalf",
		"between":       "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
		"invalid-chunk": "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\nzz\r\n",
		"reset":         "Connection: close\r\n\r\n" + large,
	}
	p := front(t, scenario.Listen(t, "", func(p *scenario.Peer) {
		kind := p.ReadRequest().URL.RawQuery
		p.Send("HTTP/1.1 200 OK\r\n" + answers[kind])
		if kind == "reset" {
			_ = p.SetLinger(0)
		}
	}), bothWays)
	protocols := []string{"HTTP/1.1", "HTTP/1.0"}
	if scenario.Nginx != "" {
		protocols = protocols[:1] // it closes in an orderly way, which ends an HTTP/1.0 body
	}
	for _, protocol := range protocols {
		for kind := range answers {
			for _, path := range []string{"/buffered", "/streamed"} {
				request := fmt.Sprintf("GET %s?%s %s\r\nHost: a\r\n\r\n", path, kind, protocol)
				if r := p.Dial().Send(request).Receive("GET"); r.Err == nil && r.Status == 200 {
					t.Errorf("%q looks complete with %d bytes", request, len(r.Body))
				}
			}
		}
	}
}

func TestAnEarlyAnswerEndsAnUpload(t *testing.T) {
	backend := scenario.Listen(t, "", func(p *scenario.Peer) {
		if _, err := http.ReadRequest(p.Reader); err == nil {
			p.Send(scenario.Answer(401, "who?"))
			_, _ = io.Copy(io.Discard, p.Reader)
		}
	})
	p := front(t, backend, bothWays)
	for n := 1; n <= 2; n++ {
		c := p.Dial().Send("POST /streamed HTTP/1.1\r\nHost: a\r\nContent-Length: 9000000\r\n\r\n" + strings.Repeat("x", 100_000))
		c.Receive("POST").Want(401, "who?")
		backend.WantConnections(n)
	}
}

func TestAFullDiskFailsThatRequestAlone(t *testing.T) {
	small := scenario.SmallDisk(t, 1<<20)
	p := front(t, scenario.Serve(t, bulk), fmt.Sprintf("client_body_temp_path %s/up; proxy_temp_path %[1]s/down;", small)+bothWays)
	p.Dial().Post("/buffered", string(noise)+string(noise)).WantStatus(500)
	p.WaitFor("error.log", `\[crit\].*/up/.*No space left on device`)

	slow := p.Dial().Send(scenario.Request("GET", "/buffered?100000000", ""))
	p.WaitFor("error.log", `\[crit\].*/down/.*No space left on device`)
	if r := slow.Receive("GET"); r.Err == nil {
		t.Fatalf("the response looks complete with %d bytes", len(r.Body))
	}

	scenario.Eventually(t, "the space to come back", func() bool {
		var disk unix.Statfs_t
		return unix.Statfs(small, &disk) == nil && disk.Bfree == disk.Blocks
	})
	p.Dial().Post("/buffered", string(noise[:500_000])).Want(200, checksumOfNoise(500_000))
	if left, _ := filepath.Glob(small + "/*/*"); len(left) > 0 {
		t.Fatalf("left behind: %v", left)
	}
}
