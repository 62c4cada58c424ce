package cgi

import (
	"testing"

	"warmline/internal/wire/header"
)

func TestParseHead(t *testing.T) {
	for text, want := range map[string]Head{
		"\n":                                     {200, "", -1},
		"Location: /a\n\n":                       {302, "", -1},
		"Location: /a\r\nStatus: 301\r\n\r\n":    {301, "", -1},
		"status: 404 Gone away\nStatus: 500\n\n": {404, "404 Gone away", -1},
		"HTTP/1.0 201 Made\r\nStatus: 500\r\nContent-Length: 7\r\n\r\n": {201, "201 Made", 7},
		"Status: 2000\n\n":       {},
		"Status: 099\n\n":        {},
		"Status:\n\n":            {},
		"Content-Length: -1\n\n": {},
		"HTTP/1.1 OK\n\n":        {200, "", -1},
		"Content-Length\n\n":     {},
		"Content-Length: 1\nTransfer-Encoding: chunked\n\n": {},
	} {
		got, err := ParseHead(text, true, new(header.List))
		if (err != nil) != (want == Head{}) || err == nil && got != want || HeadEnd(text+"\nbody\n\n", 0) != len(text) {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func FuzzParseHead(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\nStatus: 404 No\r\nContent-Length: 2\r\n\r\nok", uint(5))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		end, scanned := HeadEnd(text, 0), int(cut%uint(len(text)+1))
		if HeadEnd(text[:scanned], 0) == 0 && HeadEnd(text, scanned) != end {
			t.Fatalf("the end is at %d, but not after %d bytes were scanned", end, scanned)
		}
		var fields header.List
		head, err := ParseHead(text[:end], true, &fields)
		if err == nil && (head.Status < 100 || head.Status > 999 || !header.SafeValue(head.StatusText)) {
			t.Fatalf("accepted %+v", head)
		}
	})
}
