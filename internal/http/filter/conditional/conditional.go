// Package conditional answers If-Modified-Since and its kin with 304 or 412.
package conditional

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/wire/header"
)

type comparison uint8

const (
	never comparison = iota
	exact
	before
)

type settings struct{ modifiedSince comparison }

// Declare adds the module to a load.
func Declare(b *httpd.Builder) {
	section := conf.Declare(b.Schema, httpd.CoreModule, []conf.Directive[settings]{{
		Name: "if_modified_since", In: conf.AnyLevel, Default: "exact",
		Set: conf.Enum(func(s *settings) *comparison { return &s.modifiedSince },
			map[string]comparison{"off": never, "exact": exact, "before": before}),
		Doc: "How `If-Modified-Since` is compared with the time of the last change.",
	}})
	filter := conf.Memo(func(s *settings) httpd.Handler { return s.filter })
	b.EachLocation(func(loc *httpd.Location) error {
		loc.OnOwnHeader(filter(section.At(loc.Scope)))
		return nil
	})
}

func (s *settings) filter(r *httpd.Request) httpd.Result {
	out := &r.Out
	if out.SkipConditionals || out.Status != httpd.StatusOK || r.Parent != nil {
		return httpd.Next
	}
	if r.Has(header.IfUnmodifiedSince) && !unmodified(r, header.IfUnmodifiedSince, before) ||
		r.Has(header.IfMatch) && !matches(r, header.IfMatch, false) {
		return httpd.StatusPreconditionFailed
	}
	byDate, byTag := r.Has(header.IfModifiedSince), r.Has(header.IfNoneMatch)
	if !byDate && !byTag || byDate && !unmodified(r, header.IfModifiedSince, s.modifiedSince) ||
		byTag && !matches(r, header.IfNoneMatch, true) {
		return httpd.Next
	}
	out.Status = httpd.StatusNotModified
	out.StatusText = ""
	out.ContentType = ""
	out.ClearLength()
	out.Header.Delete(header.ContentEncoding)
	return httpd.Next
}

func unmodified(r *httpd.Request, field header.ID, how comparison) bool {
	modified, known := header.ParseDate(r.Out.Header.Get(header.LastModified))
	since, valid := header.ParseDate(r.In.Get(field))
	return known && valid && (how == exact && since == modified || how == before && since >= modified)
}

func matches(r *httpd.Request, field header.ID, weak bool) bool {
	list, tag := r.In.Get(field), r.Out.Header.Get(header.ETag)
	if list == "*" {
		return true
	}
	for item := range strings.SplitSeq(list, ",") {
		item = strings.Trim(item, " \t")
		if tag != "" && (item == tag || weak && strings.TrimPrefix(item, "W/") == strings.TrimPrefix(tag, "W/")) {
			return true
		}
	}
	return false
}
