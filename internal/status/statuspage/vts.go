package statuspage

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/metric"
	"warmline/internal/status"
	"warmline/internal/status/vts"
)

const vtsModule = "ngx_http_vhost_traffic_status_module"

type vtsFormat uint8

const (
	vtsJSON vtsFormat = iota
	vtsPrometheus
	vtsHTML
)

type vtsSettings struct {
	counted, bypassed bool
	// bypassesLimits has no effect, as the module's limits are refused.
	bypassesLimits bool
	format         vtsFormat
	sumKey         string
}

// vtsLoad is the module in one load.
type vtsLoad struct {
	handler
	b        *httpd.Builder
	settings *conf.Section[vtsSettings]
	// options has no zone's name until vhost_traffic_status_zone is read.
	options vts.Options
	// charted tells the monitor that a page needs its history.
	charted *bool
}

func declareVTS(b *httpd.Builder, h handler, charted *bool) {
	v := &vtsLoad{handler: h, b: b, charted: charted, options: vts.Options{Omitted: map[*metric.Account]bool{}}}
	v.settings = conf.Declare(b.Schema, vtsModule, v.directives())
	b.EachLocation(func(loc *httpd.Location) error {
		if s := v.settings.At(loc.Scope); !s.counted || s.bypassed {
			v.options.Omitted[loc.Account] = true
		}
		return nil
	})
	for _, row := range []struct{ names, why string }{
		{"filter filter_by_set_key filter_check_duplicate filter_max_node set_by_filter",
			"Series are named only by the configuration. `warmline_status` counts by site, location and status."},
		{"limit limit_check_duplicate limit_traffic limit_traffic_by_set_key", "Use `limit_req`, `limit_conn` or `limit_rate`."},
		{"histogram_buckets measure_status_codes average_method ignore_status stats_by_upstream",
			"`warmline_status` has histograms, and counts by status, for each site, location and backend."},
		{"dump", "Counters outlast reloads, and start from zero with a new worker."},
		{"display_jsonp", "Use the JSON format."},
	} {
		for name := range strings.FieldsSeq(row.names) {
			b.Schema.Refuse(vtsModule, "vhost_traffic_status_"+name, row.why)
		}
	}
}

func (v *vtsLoad) directives() []conf.Directive[vtsSettings] {
	type S = vtsSettings
	return []conf.Directive[S]{{
		Name: "vhost_traffic_status_zone", In: conf.HTTP,
		Set: conf.Func("[shared:name:size]", 0, 1, v.setZone),
		Doc: "Turns [the VTS formats](status.md#the-vts-module) on. The size limits nothing.",
	}, {
		Name: "vhost_traffic_status", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *S) *bool { return &s.counted }),
		Doc: "`off` leaves a block's requests out of the servers' figures in these formats.",
	}, {
		Name: "vhost_traffic_status_bypass_stats", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.bypassed }),
		Doc: "`on` is as `vhost_traffic_status off`.",
	}, {
		Name: "vhost_traffic_status_bypass_limit", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *S) *bool { return &s.bypassesLimits }),
		Doc: "Has no effect, as the module's own limits are refused.",
	}, {
		Name: "vhost_traffic_status_filter_by_host", In: conf.AnyLevel,
		Set: conf.Func("on | off", 1, 1, warnOfHosts),
		Doc: "`on` gets a warning: requests count under the first `server_name`, whatever `Host` they send.",
	}, {
		Name: "vhost_traffic_status_display", In: conf.Server | conf.Location,
		Set: conf.Func("", 0, 0, func(_ *S, c *conf.Call) error {
			v.b.Handle(c, v.compile)
			return nil
		}),
		Doc: "Serves the figures. A path that ends in `/format/json` or `/format/prometheus` chooses the format.",
	}, {
		Name: "vhost_traffic_status_display_format", In: conf.Server | conf.Location, Default: "json",
		Set: conf.Enum(func(s *S) *vtsFormat { return &s.format }, map[string]vtsFormat{"json": vtsJSON, "prometheus": vtsPrometheus, "html": vtsHTML}),
		Doc: "The format. `html` makes the location a `warmline_status` too.",
	}, {
		Name: "vhost_traffic_status_display_sum_key", In: conf.Server | conf.Location, Default: "*",
		Set: conf.String("name", func(s *S) *string { return &s.sumKey }),
		Doc: "The name for the sum of all servers.",
	}}
}

func (v *vtsLoad) setZone(_ *vtsSettings, c *conf.Call) error {
	v.options.ZoneName = "ngx_http_vhost_traffic_status"
	v.options.ZoneSize = 1<<20 - 1
	if len(c.Args) == 0 {
		return nil
	}
	spec, shared := strings.CutPrefix(c.Args[0], "shared:")
	name, text, _ := strings.Cut(spec, ":")
	size, sized := conf.ParseSize(text)
	if !shared || !sized || name == "" {
		return c.Errorf(`invalid parameter "%s"`, c.Args[0]).Hint("write shared:name:size, or nothing")
	}
	v.options.ZoneName = status.Printable(name)
	v.options.ZoneSize = size
	return nil
}

func warnOfHosts(_ *vtsSettings, c *conf.Call) error {
	on, err := c.Flag(c.Args[0])
	if on {
		c.Warn(c.Errorf(`requests count under their server's first name, and not under their "Host"`).
			Hint("give each host that needs its own figures a server block"))
	}
	return err
}

func (v *vtsLoad) compile(loc *httpd.Location) (httpd.Handler, error) {
	if v.options.ZoneName == "" {
		return nil, loc.Scope.Pos().Errorf(`"vhost_traffic_status_display" has no zone`).Hint("add vhost_traffic_status_zone; to the http block")
	}
	s := v.settings.At(loc.Scope)
	d := &vtsDisplay{handler: v.handler, format: s.format, options: v.options}
	d.options.SumKey = status.Printable(s.sumKey)
	if s.format == vtsHTML {
		*v.charted = true
	}
	return d.serve, nil
}

// A vtsDisplay is one vhost_traffic_status_display.
type vtsDisplay struct {
	handler
	format  vtsFormat
	options vts.Options
}

func (d *vtsDisplay) serve(r *httpd.Request) httpd.Result {
	format := d.format
	switch {
	case strings.HasSuffix(r.URI, "/format/json"):
		format = vtsJSON
	case strings.HasSuffix(r.URI, "/format/prometheus"):
		format = vtsPrometheus
	case strings.HasSuffix(r.URI, "/control"), strings.HasSuffix(r.URI, "/format/jsonp"):
		return httpd.StatusNotImplemented
	case strings.HasSuffix(r.URI, "/format/html") && format != vtsHTML:
		return httpd.StatusNotImplemented // the page shows more than this location was meant to
	}
	if format == vtsHTML {
		return d.handler.serve(r)
	}
	if res := admit(r); res != httpd.Next {
		return res
	}
	if format == vtsJSON {
		return d.sendReport(r, "application/json", d.options.WriteJSON)
	}
	return d.sendReport(r, metric.ContentType, d.options.WritePrometheus)
}
