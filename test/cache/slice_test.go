package cache_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func startSliced(t *testing.T, o *origin, more string) *scenario.Proxy {
	t.Helper()
	scenario.Differs(t, "the reference is built without the slice module")
	block := cached("cache", `slice 4k; proxy_set_header Range $slice_range; proxy_cache_valid 200 206 1h;`+more)
	return scenario.Start(t, strings.Replace(block, "$uri", "$uri$slice_range", 1), o)
}

func TestAnyRangeIsJoinedFromSlicesFetchedOnce(t *testing.T) {
	t.Parallel()
	const path, size = "/50000", 50_000
	o := newOrigin(t, document)
	client, body := startSliced(t, o, "").Dial(), contentAt(path)
	client.Get(path, "Range: bytes=9000-12287").Want(206, body[9000:12288]).WantHeader("Content-Range", "bytes 9000-12287/50000")
	if n := o.count(path); n != 1 {
		t.Fatalf("a range within one slice took %d requests", n)
	}
	random := rand.New(rand.NewPCG(7, 7))
	for range 40 {
		from := random.IntN(size)
		to := from + random.IntN(size-from)
		client.Get(path, fmt.Sprintf("Range: bytes=%d-%d", from, to)).Want(206, body[from:to+1])
		client.Get(path, fmt.Sprintf("Range: bytes=%d-", from), `If-Range: "v1"`).Want(206, body[from:])
		client.Get(path, fmt.Sprintf("Range: bytes=-%d", size-from)).Want(206, body[from:])
	}
	client.Get(path).Want(200, body)
	client.Get(path, "Range: bytes=9000-9001", `If-Range: "v0"`).Want(200, body)
	if n := o.count(path); n != 13 {
		t.Fatalf("13 slices took %d requests", n)
	}
}

func TestSlicesOfDifferentBodiesAreNotJoined(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, func(w http.ResponseWriter, r *http.Request, n int) {
		w.Header().Set("ETag", fmt.Sprintf(`"v%d"`, n))
		http.ServeContent(w, r, "", modified, strings.NewReader(content(fmt.Sprint(n), 10_000)))
	})
	p := startSliced(t, o, "")
	if r := p.Get("/"); r.Err == nil {
		t.Errorf("got a whole body of %d bytes", len(r.Body))
	}
	p.WaitFor("error.log", "etag mismatch in slice response")
}

func TestWithoutRangesSlicesStillStartAtTheBeginning(t *testing.T) {
	t.Parallel()
	p := startSliced(t, newOrigin(t, document), "max_ranges 0;")
	p.Get("/20000", "Range: bytes=9000-9001").Want(200, contentAt("/20000"))
}

func TestSlicesAreUpdatedInTheBackground(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, func(w http.ResponseWriter, r *http.Request, n int) {
		if n <= 3 {
			w.Header().Set("X-Accel-Expires", "@1000")
		}
		document(w, r, n)
	})
	p, body := startSliced(t, o, "proxy_cache_use_stale updating; proxy_cache_background_update on;"), contentAt("/10000")
	want(t, p.Get("/10000"), "MISS", body)
	want(t, p.Get("/10000"), "STALE", body)
	scenario.Eventually(t, "the last slice's update", func() bool {
		return p.Get("/10000", "Range: bytes=9000-").Want(206, body[9000:]).Header.Get("Outcome") == "HIT"
	})
	p.Get("/10000").Want(200, body)
}
