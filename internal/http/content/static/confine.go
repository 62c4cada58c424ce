package static

import (
	"strings"

	"warmline/internal/http/httpd"
)

// confine guards the locations whose paths are cut out of the URI, or come from variables.
// With "location /img" and "alias /srv/img/", "/img../secret" would name /srv/secret.
func confine(loc *httpd.Location) error {
	root := &loc.Core.Root
	if root.Dir.IsConstant() && (root.Replaces == "" || strings.HasSuffix(root.Replaces, "/")) {
		return nil
	}
	// A location that passes requests on may never need its root.
	always := loc.Content == nil && !root.Dir.IsConstant()
	loc.On(httpd.PreContent, func(r *httpd.Request) httpd.Result {
		if !always && !strings.Contains(r.URI, "..") || root.IsAlias() && !r.LocationValid {
			return httpd.Next
		}
		if path, _ := r.MapPath(); !r.Confined(path, root.Dir) {
			return httpd.StatusNotFound
		}
		return httpd.Next
	})
	return nil
}
