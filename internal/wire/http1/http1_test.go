package http1

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"warmline/internal/wire/header"
)

func TestRequestLines(t *testing.T) {
	for line, want := range map[string]RequestLine{
		"GET /a?b HTTP/1.1":         {"GET", "", "/a?b", "HTTP/1.1", Version11},
		"M-SEARCH  /  HTTP/1.0 ":    {"M-SEARCH", "", "/", "HTTP/1.0", Version10},
		"GET http://h:1?q HTTP/1.2": {"GET", "h:1", "?q", "HTTP/1.2", Version11},
		"CONNECT h:1 HTTP/1.1":      {"CONNECT", "h:1", "", "HTTP/1.1", Version11},
		"GET /":                     {"GET", "", "/", "", Version09},
	} {
		var got RequestLine
		if err := ParseRequestLine(line, &got); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", line, got, err)
		}
	}
	for line, want := range map[string]error{
		"get / HTTP/1.1": ErrMethod, "GET": ErrMethod, "GET /a b HTTP/1.1": ErrRequest, "GET /\x02 HTTP/1.1": ErrRequest,
		"POST /": ErrRequest, "OPTIONS * HTTP/1.1": ErrRequest, "GET / HTTP/2.0": ErrVersion, "GET / HTTP/1.": ErrRequest,
		"GET /\r HTTP/1.1": ErrRequest, "GET\t/ HTTP/1.1": ErrMethod,
	} {
		if err := ParseRequestLine(line, new(RequestLine)); err != want {
			t.Errorf("%q: got %v, want %v", line, err, want)
		}
	}
}

func TestAmbiguousFieldsAreRefused(t *testing.T) {
	for _, line := range []string{"A : b", " A: b", "\tA: b", ": b", "A", "A: b\rC: d", "A: b\x00", "A\x7f: b"} {
		if _, err := ParseField(line, new(header.Field)); err == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}

func TestBadChunksAreRefused(t *testing.T) {
	for _, body := range []string{"1\na\r\n", "1\r\na\n", "1\r\nab\r\n", "\r\n", "+1\r\n", "0x1\r\n", "1;a\nb\r\n", "1\rx",
		"10000000000000000\r\n", "0\r\nA: b\n", "1;" + strings.Repeat("x", maxChunkOverhead)} {
		if _, _, err := new(Dechunker).Decode(make([]byte, len(body)), []byte(body)); err == nil {
			t.Errorf("%.20q was accepted", body)
		}
	}
}

func TestChunksSurviveAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var wire, want, got []byte
		for _, chunk := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 1, 40)).Draw(t, "chunks") {
			wire = append(append(AppendChunkSize(wire, int64(len(chunk))), chunk...), "\r\n"...)
			want = append(want, chunk...)
		}
		wire = append(wire, "0;x=y\r\nA: b\r\n\r\nNEXT"...)
		d := Dechunker{KeepTrailer: true}
		for !d.Done() {
			piece := bytes.Clone(wire[:rapid.IntRange(1, len(wire)).Draw(t, "size")])
			n, consumed, err := d.Decode(piece, piece)
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, piece[:n]...)
			wire = wire[consumed:]
		}
		if !bytes.Equal(got, want) || string(wire) != "NEXT" || string(d.Trailer) != "A: b\r\n\r\n" {
			t.Fatalf("got %q, trailer %q, rest %q", got, d.Trailer, wire)
		}
	})
}

func TestNormalPaths(t *testing.T) {
	for in, want := range map[string]string{
		"/a/./b/../c": "/a/c", "/a//b/": "/a/b/", "/a/..": "/", "/a/b/.": "/a/b/", "/%61%2fb%2F%2e%2E/c": "/a/c", "/...": "/...",
		"/%2525": "/%25", "/..": "", "/a/../..": "", "/%2e%2e/a": "", "/%0": "", "/%00": "",
	} {
		if got, ok := AppendNormalPath(nil, in, true); ok != (want != "") || ok && string(got) != want {
			t.Errorf("%s: got %s, %v", in, got, ok)
		}
	}
}

// FuzzRequest checks that a head which we accept means the same to net/http, and that its path stays below the root.
func FuzzRequest(f *testing.F) {
	f.Add("GET /a/%2e./b?c HTTP/1.1\r\nHost: h:1\r\nA:  b \r\n\r\nrest")
	f.Fuzz(func(t *testing.T, data string) {
		end := HeadEnd(data, 0)
		if end == 0 {
			return
		}
		if again := HeadEnd(data, end-1); again != end {
			t.Fatalf("the head ends at %d or at %d", end, again)
		}
		first, rest, _ := CutLine(data[:end])
		var line RequestLine
		var fields header.List
		if ParseRequestLine(first, &line) != nil || ParseResponseFields(rest, &fields) != nil {
			return
		}
		if host, _, ok := SplitAuthority(fields.Get(header.Host)); ok && (strings.ContainsAny(host, "/\\ ") || strings.Contains(host, "..")) {
			t.Fatalf("host %q", host)
		}
		if raw, _, plain := SplitTarget(line.Target); raw != "" {
			normal, ok := AppendNormalPath(nil, raw, true)
			if plain && (!ok || string(normal) != raw) || ok && path.Clean(string(normal)) != path.Clean("/"+strings.TrimSuffix(string(normal), "/")) ||
				ok && slices.Contains(strings.Split(string(normal), "/"), "..") {
				t.Fatalf("%q became %q", raw, normal)
			}
		}
		source := strings.NewReader(data)
		reader := bufio.NewReader(source)
		if _, err := http.ReadRequest(reader); err == nil && len(data)-source.Len()-reader.Buffered() != end {
			t.Fatalf("net/http ends the head elsewhere than at %d", end)
		}
	})
}

func FuzzChunked(f *testing.F) {
	f.Add([]byte("3;a=b\r\nabc\r\n0\r\nA: b\r\n\r\n"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		var d Dechunker
		got := make([]byte, len(wire))
		n, _, err := d.Decode(got, wire)
		want, theirs := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(wire)))
		if err == nil && d.Done() && theirs == nil && !bytes.Equal(got[:n], want) {
			t.Fatalf("got %q, net/http %q", got[:n], want)
		}
	})
}

func FuzzStatusLine(f *testing.F) {
	f.Add("HTTP/1.1 200 OK")
	f.Fuzz(func(t *testing.T, line string) {
		var status StatusLine
		line, _, _ = CutLine(line)
		if ParseStatusLine(line, &status) == nil && (status.Code < 100 || status.Code > 999 || !header.SafeValue(status.Text)) {
			t.Fatalf("%q gave %+v", line, status)
		}
	})
}

func TestStatusLines(t *testing.T) {
	for line, want := range map[string]StatusLine{
		"HTTP/1.0 200":           {Version10, 200, "200"},
		"HTTP/1.00  403.1 No":    {Version10, 403, "403.1 No"},
		"HTTP/1.10 200 OK":       {Version11, 200, "200 OK"},
		"HTTP/2.0 200 OK\x00 ok": {Version11, 200, "200 OK"},
		"HTTP/2 200 OK":          {},
		"HTTP/0.9 200 OK":        {},
		"HTTP/1.1 2000":          {},
		"HTTP/1.1 200 a\rb":      {},
		"HTTP/1.1":               {},
	} {
		var got StatusLine
		if err := ParseStatusLine(line, &got); got != want || (err != nil) != (want == StatusLine{}) {
			t.Errorf("%q: got %+v, %v", line, got, err)
		}
	}
}

func FuzzResponseFields(f *testing.F) {
	f.Add("A: b\r\r\nHTTP/1.1 200 OK\r\nWord\n\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		var fields header.List
		_ = ParseResponseFields(text, &fields) // what came before an error must be sound too
		for _, field := range fields {
			if _, ok := CheckName(field.Name); !ok || !header.SafeValue(field.Value) {
				t.Fatalf("accepted %q", field)
			}
		}
	})
}
