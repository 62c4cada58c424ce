package cache

import (
	"encoding/json"
	"fmt"
	"html"

	"warmline/internal/conf"
	"warmline/internal/diskcache"
	"warmline/internal/http/httpd"
)

// A purgeReply is how ngx_cache_purge's forms are answered.
type purgeReply struct {
	format *replyFormat
	// legacyStatus answers 412 in place of 404.
	legacyStatus bool
}

// A replyFormat has a template for the escaped key.
type replyFormat struct {
	contentType, template string
	escape                func(string) string
}

var replyFormats = map[string]*replyFormat{
	// Plug-ins that purge look for these words.
	"html": {"text/html", "<html>\r\n<head><title>Successful purge</title></head>\r\n<body>\r\n" +
		"<center><h1>Successful purge</h1>\r\n<br>Key : %s\r\n</center>\r\n</body>\r\n</html>\r\n", html.EscapeString},
	"json": {"application/json", `{"Key": %s, "Status": "purged"}`, quoteJSON},
	"xml":  {"text/xml", `<?xml version="1.0" encoding="UTF-8"?><status><Key>%s</Key><Status>purged</Status></status>`, html.EscapeString},
	"text": {"text/plain", "Key: %s\nStatus: purged\n", func(key string) string { return key }},
}

func quoteJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted)
}

func declarePurgeReplies(schema *conf.Schema) *conf.Section[purgeReply] {
	const module = "ngx_http_cache_purge_module"
	form := conf.Form{Syntax: "value", Min: 1, Max: 1}
	schema.Ignore(module, "cache_purge_vary_aware", conf.HTTP, form, "A purge always removes every variant.")
	for _, name := range []string{"background_queue", "queue_size", "batch_size", "throttle_ms"} {
		schema.Ignore(module, "cache_purge_"+name, conf.HTTP, form, "A purge runs on a thread of its zone, and is answered when it is done.")
	}
	return conf.Declare(schema, module, []conf.Directive[purgeReply]{{
		Name: "cache_purge_response_type", In: conf.AnyLevel, Default: "html",
		Set: conf.Enum(func(s *purgeReply) **replyFormat { return &s.format }, replyFormats),
		Doc: "Format of the answer to a purge.",
	}, {
		Name: "cache_purge_legacy_status", In: conf.HTTP, Default: "off",
		Set: conf.Flag(func(s *purgeReply) *bool { return &s.legacyStatus }),
		Doc: "Answers 412, not 404, to a purge of what is not cached.",
	}})
}

func (reply *purgeReply) purge(r *httpd.Request, zone *diskcache.Zone, key string) httpd.Result {
	selected := selection(key)
	switch removed := zone.Purge(r.Task, selected); {
	case removed > 0 || selected.Prefix:
		return r.Send(httpd.StatusOK, reply.format.contentType, fmt.Sprintf(reply.format.template, reply.format.escape(key)))
	case reply.legacyStatus:
		return httpd.StatusPreconditionFailed
	}
	return httpd.StatusNotFound
}
