package files_test

import (
	"io"
	"mime"
	"mime/multipart"
	"strings"
	"testing"

	"warmline/test/scenario"
)

func TestRangesOfAFile(t *testing.T) {
	t.Parallel()
	text := prose(100_000)
	p := site(t, `location /sendfile/ { alias {{dir}}/; sendfile on; }`, map[string]string{"a": text})
	for _, path := range []string{"/a", "/sendfile/a"} {
		client := p.Dial()
		client.Get(path).Want(200, text).WantHeader("Accept-Ranges", "bytes")
		client.Get(path, "Range: bytes=0-0").Want(206, text[:1]).WantHeader("Content-Range", "bytes 0-0/100000")
		client.Get(path, "Range: bytes=7-").Want(206, text[7:])
		client.Get(path, "Range: bytes=-9").Want(206, text[len(text)-9:])
		client.Get(path, "Range: bytes=99990-999999").Want(206, text[99990:])
		client.Get(path, "Range: bytes=100000-").WantStatus(416).WantHeader("Content-Range", "bytes */100000")
		client.Get(path, "Range: bytes=99999999999999999999-").WantStatus(416)
		client.Get(path, "Range: lines=1-2").Want(200, text)
		client.Get(path, "Range: bytes=0-,0-").Want(200, text) // more than the whole
	}
}

func TestSeveralRangesAreMultipart(t *testing.T) {
	t.Parallel()
	text := prose(100_000)
	p := site(t, `max_ranges 2; location /none/ { alias {{dir}}/; max_ranges 0; }`, map[string]string{"a.html": text})
	r := p.Get("/a.html", "Range: bytes=30000-,5-9").WantStatus(206)
	_, params, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	scenario.Must(t, err)
	parts := multipart.NewReader(strings.NewReader(r.Body), params["boundary"])
	for _, want := range [][2]string{{"bytes 30000-99999/100000", text[30000:]}, {"bytes 5-9/100000", text[5:10]}} {
		part, err := parts.NextPart()
		scenario.Must(t, err)
		body, _ := io.ReadAll(part)
		if part.Header.Get("Content-Range") != want[0] || part.Header.Get("Content-Type") != "text/html" || string(body) != want[1] {
			t.Fatalf("got a part of %d bytes with %v, want %s", len(body), part.Header, want[0])
		}
	}
	if _, err := parts.NextPart(); err != io.EOF {
		t.Fatalf("after the parts: %v", err)
	}
	p.Get("/a.html", "Range: bytes=0-1,3-4,6-7").Want(200, text)
	p.Get("/none/a.html", "Range: bytes=0-1").Want(200, text).WantHeader("Accept-Ranges", "")
}

func TestIfRangeKeepsVersionsFromMixing(t *testing.T) {
	t.Parallel()
	p := site(t, "", map[string]string{"a": "0123456789"})
	whole := p.Get("/a").Header
	for _, validator := range []string{whole.Get("ETag"), whole.Get("Last-Modified")} {
		p.Get("/a", "Range: bytes=8-", "If-Range: "+validator).Want(206, "89")
	}
	for _, validator := range []string{`"other"`, "W/" + whole.Get("ETag"), "Thu, 01 Jan 1998 00:00:00 GMT"} {
		p.Get("/a", "Range: bytes=8-", "If-Range: "+validator).Want(200, "0123456789")
	}
}
