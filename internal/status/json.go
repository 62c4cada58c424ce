package status

import (
	"io"

	"warmline/internal/status/jsonstream"
)

// WriteJSON writes what json.Marshal would, a little at a time.
func (r *Report) WriteJSON(out io.Writer) {
	// The outer fields hide the long lists, which are then added item by item.
	type hidden *struct{}
	head := struct {
		*Report
		Sites        hidden `json:"sites,omitempty"`
		Certificates hidden `json:"certificates,omitempty"`
		Upstreams    hidden `json:"upstreams,omitempty"`
	}{Report: r}
	var site Site
	var upstream struct {
		*Upstream
		Servers hidden `json:"servers,omitempty"`
	}
	w := jsonstream.New(out)
	w.Object(&head, func() {
		jsonstream.List(w, "sites", r.Sites, func(s *Site) {
			site = *s
			site.Routes = nil
			w.Object(&site, func() {
				if len(s.Routes) > 0 {
					jsonstream.List(w, "routes", s.Routes, func(route *Route) { w.Value(route) })
				}
			})
		})
		jsonstream.List(w, "certificates", r.Certificates, func(c *Certificate) { w.Value(c) })
		jsonstream.List(w, "upstreams", r.Upstreams, func(u *Upstream) {
			upstream.Upstream = u
			w.Object(&upstream, func() { jsonstream.List(w, "servers", u.Servers, func(s *Server) { w.Value(s) }) })
		})
	})
	w.Close()
}
