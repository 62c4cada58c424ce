package status

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestWriteJSONIsAsMarshal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := func() []string { return rapid.SliceOfN(rapid.String(), 0, 3).Draw(t, "names") }
		r := &Report{Sites: []Site{}, Certificates: []Certificate{}, Upstreams: []Upstream{}}
		for _, name := range names() {
			site := Site{Name: name}
			for i, name := range names() {
				site.Usage = &Usage{Requests: int64(i)}
				site.Responses.Count(200+i, 7)
				site.Routes = append(site.Routes, Route{Name: name, Usage: site.Usage})
			}
			r.Sites = append(r.Sites, site)
		}
		for _, name := range names() {
			r.Certificates = append(r.Certificates, Certificate{File: name, Sites: append(names(), name)})
			u := Upstream{Name: name, Servers: []Server{}}
			for _, name := range names() {
				u.Servers = append(u.Servers, Server{Name: name})
			}
			r.Upstreams = append(r.Upstreams, u)
		}
		r.Complete(new(Scratch))
		var text bytes.Buffer
		r.WriteJSON(&text)
		whole, _ := json.Marshal(r)
		var got, want any
		_ = json.Unmarshal(whole, &want)
		if err := json.Unmarshal(text.Bytes(), &got); err != nil || text.Len() != len(whole)+1 || !reflect.DeepEqual(got, want) {
			t.Fatalf("%v: got\n%s, want\n%s", err, &text, whole)
		}
	})
}

func TestMetricsAllocateNothingForASiteOrAServer(t *testing.T) {
	allocations := func(n int) float64 {
		r := &Report{}
		for range n {
			u := &Usage{Handshakes: Handshakes{Full: 1}}
			u.Responses.Count(200, 1)
			r.Sites = append(r.Sites, Site{Name: "a.test", Usage: u, Routes: []Route{{Name: "/", Usage: u}}})
			r.Upstreams = append(r.Upstreams, Upstream{Name: "app", Servers: []Server{{Address: "127.0.0.1:80"}}})
		}
		return testing.AllocsPerRun(3, func() { r.WritePrometheus(io.Discard) })
	}
	if one, many := allocations(1), allocations(100); many > one+10 {
		t.Errorf("%v allocations for one, and %v for a hundred", one, many)
	}
}
