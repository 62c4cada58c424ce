package static

import (
	"strings"

	"warmline/internal/httpd"
	"warmline/internal/logging"
)

// confine guards the locations whose paths are cut out of the URI. With
// "location /img" and "alias /srv/img/", "/img../secret" would name /srv/secret.
func confine(loc *httpd.Location) error {
	root := &loc.Core.Root
	if root.Dir.IsConstant() && (root.Replaces == "" || strings.HasSuffix(root.Replaces, "/")) {
		return nil
	}
	written := climbs(root.Dir.Source)
	loc.On(httpd.PreContent, func(r *httpd.Request) httpd.Result {
		if !strings.Contains(r.URI, "..") || root.IsAlias() && !r.LocationValid {
			return httpd.Next
		}
		if path, _ := r.MapPath(); climbs(path) > written+climbs(r.URI) {
			r.Logf(logging.Error, `unsafe path "%s" was detected`, path)
			return httpd.StatusNotFound
		}
		return httpd.Next
	})
	return nil
}

// climbs counts a path's ".." segments.
func climbs(path string) (n int) {
	for segment := range strings.SplitSeq(path, "/") {
		if segment == ".." {
			n++
		}
	}
	return n
}
