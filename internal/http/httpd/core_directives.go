package httpd

import (
	"time"

	"warmline/internal/conf"
	"warmline/internal/session"
)

func (b *Builder) requestDirectives() []conf.Directive[Core] {
	return []conf.Directive[Core]{{
		Name: "client_header_timeout", In: conf.HTTP | conf.Server, Default: "60s",
		Set: conf.Duration(func(s *Core) *time.Duration { return &s.HeaderTimeout }),
		Doc: "Time allowed for a request's whole header.",
	}, {
		Name: "client_header_buffer_size", In: conf.HTTP | conf.Server, Default: "1k",
		Set: conf.Size(func(s *Core) *int64 { return &s.HeaderBufferSize }),
		Doc: "Room for a request's header before the large buffers count.",
	}, {
		Name: "large_client_header_buffers", In: conf.HTTP | conf.Server, Default: "4 8k",
		Set: conf.BufferSet(func(s *Core) *conf.Buffers { return &s.LargeHeaderBuffers }),
		Doc: "Further room for a header. Each line must fit one buffer.",
	}, {
		Name: "max_headers", In: conf.HTTP | conf.Server, Default: "1000",
		Set: conf.Number(func(s *Core) *int { return &s.MaxHeaders }),
		Doc: "Most fields in a request's header.",
	}, {
		Name: "ignore_invalid_headers", In: conf.HTTP | conf.Server, Default: "on",
		Set: conf.Flag(func(s *Core) *bool { return &s.IgnoreInvalidHeaders }),
		Doc: "Drops fields whose names have more than letters, digits and hyphens.",
	}, {
		Name: "underscores_in_headers", In: conf.HTTP | conf.Server, Default: "off",
		Set: conf.Flag(func(s *Core) *bool { return &s.UnderscoresInHeaders }),
		Doc: "Counts names with underscores as valid.",
	}, {
		Name: "merge_slashes", In: conf.HTTP | conf.Server, Default: "on",
		Set: conf.Flag(func(s *Core) *bool { return &s.MergeSlashes }),
		Doc: "Makes one slash of several in a path.",
	}, {
		Name: "client_body_timeout", In: conf.AnyLevel, Default: "60s",
		Set: conf.Duration(func(s *Core) *time.Duration { return &s.BodyTimeout }),
		Doc: "Longest silence while a body is read.",
	}, {
		Name: "client_max_body_size", In: conf.AnyLevel, Default: "1m",
		Set: conf.Size(func(s *Core) *int64 { return &s.MaxBodySize }),
		Doc: "Larger bodies get 413. 0 lifts the limit.",
	}, {
		Name: "client_body_buffer_size", In: conf.AnyLevel, Default: "16k",
		Set: conf.Size(func(s *Core) *int64 { return &s.BodyBufferSize }),
		Doc: "Larger bodies go to a temporary file.",
	}, {
		Name: "client_body_temp_path", In: conf.AnyLevel,
		Set: TempDirSetter(b, func(s *Core) *TempDir { return &s.BodyTempDir }),
		Doc: "Folder for those files.",
	}, {
		Name: "client_body_in_file_only", In: conf.AnyLevel, Default: "off",
		Set: conf.Enum(func(s *Core) *bodyFileMode { return &s.BodyInFile },
			map[string]bodyFileMode{"off": bodyFileOff, "on": bodyFileKept, "clean": bodyFileClean}),
		Doc: "Puts every body in a named file, which `clean` removes afterwards.",
	}}
}

func connectionDirectives() []conf.Directive[Core] {
	return []conf.Directive[Core]{{
		Name: "keepalive_timeout", In: conf.AnyLevel, Default: "75s",
		Set: conf.Func("timeout [header_timeout]", 1, 2, setKeepaliveTimeout),
		Doc: "How long an idle client is kept; 0 keeps none. The second value is announced in `Keep-Alive`.",
	}, {
		Name: "keepalive_requests", In: conf.AnyLevel, Default: "1000",
		Set: conf.Number(func(s *Core) *int { return &s.KeepaliveRequests }),
		Doc: "Most requests on one client connection.",
	}, {
		Name: "keepalive_time", In: conf.AnyLevel, Default: "1h",
		Set: conf.Duration(func(s *Core) *time.Duration { return &s.KeepaliveTime }),
		Doc: "Age after which a client connection ends with its next response.",
	}, {
		Name: "keepalive_min_timeout", In: conf.AnyLevel, Default: "0",
		Set: conf.Duration(func(s *Core) *time.Duration { return &s.KeepaliveMinTimeout }),
		Doc: "Spares a just-used connection from a graceful stop or a shortage of connections.",
	}, {
		Name: "keepalive_disable", In: conf.AnyLevel, Default: "msie6",
		Set: conf.Bits(func(s *Core) *browsers { return &s.KeepaliveDisable },
			map[string]browsers{"none": 0, "msie6": BrowserMSIE6, "safari": BrowserSafari}),
		Doc: "Browsers whose connections are not kept.",
	}, {
		Name: "send_timeout", In: conf.AnyLevel, Default: "60s",
		Set: conf.Duration(func(s *Core) *time.Duration { return &s.SendTimeout }),
		Doc: "Longest wait for a client that takes nothing.",
	}, {
		Name: "lingering_close", In: conf.AnyLevel, Default: "on",
		Set: conf.Enum(func(s *Core) *lingerMode { return &s.LingeringClose },
			map[string]lingerMode{"off": LingerOff, "on": LingerOn, "always": LingerAlways}),
		Doc: "Reads what a client still sends before closing, so that it gets the whole response.",
	}, {
		Name: "lingering_time", In: conf.AnyLevel, Default: "30s",
		Set: conf.Duration(func(s *Core) *time.Duration { return &s.LingeringTime }),
		Doc: "Longest time spent on that.",
	}, {
		Name: "lingering_timeout", In: conf.AnyLevel, Default: "5s",
		Set: conf.Duration(func(s *Core) *time.Duration { return &s.LingeringTimeout }),
		Doc: "Longest silence during that.",
	}, {
		Name: "reset_timedout_connection", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *Core) *bool { return &s.ResetTimedOut }),
		Doc: "Closes with a reset after a timeout or status 444.",
	}, {
		Name: "tcp_nodelay", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *Core) *bool { return &s.TCPNoDelay }),
		Doc: "Sends small writes at once on kept connections.",
	}}
}

func (b *Builder) responseDirectives() []conf.Directive[Core] {
	return []conf.Directive[Core]{{
		Name: "root", In: conf.AnyLevel | conf.LocationIf, Group: "root",
		Set: conf.Func("path", 1, 1, b.setRoot),
		Doc: "Folder that the URI is appended to. The default is `html`.",
	}, {
		Name: "alias", In: conf.Location, Group: "root",
		Set: conf.Func("path", 1, 1, b.setRoot),
		Doc: "Path that replaces the location's part of the URI.",
	}, {
		Name: "types", In: conf.AnyLevel,
		Set: conf.Each("", 0, 0, setTypes).Block(),
		Doc: "Maps file extensions to content types.",
	}, {
		Name: "default_type", In: conf.AnyLevel, Default: "text/plain",
		Set: conf.String("mime-type", func(s *Core) *string { return &s.DefaultType }),
		Doc: "Content type where no extension matches.",
	}, {
		Name: "sendfile", In: conf.AnyLevel | conf.LocationIf, Default: "off",
		Set: conf.Flag(func(s *Core) *bool { return &s.Sendfile }),
		Doc: "Lets the kernel send files without copying them.",
	}, {
		Name: "log_not_found", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *Core) *bool { return &s.LogNotFound }),
		Doc: "Logs missing files as errors.",
	}, {
		Name: "log_subrequest", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *Core) *bool { return &s.LogSubrequest }),
		Doc: "Gives subrequests lines in the access log.",
	}, {
		Name: "subrequest_output_buffer_size", In: conf.AnyLevel, Default: "4k",
		Set: conf.Size(func(s *Core) *int64 { return &s.SubrequestBufferSize }),
		Doc: "Largest response that a subrequest may put in a variable.",
	}, {
		Name: "internal", In: conf.Location,
		Set: conf.Func("", 0, 0, func(s *Core, _ *conf.Call) error { s.Internal = true; return nil }),
		Doc: "Answers 404 unless the server itself chose the URI.",
	}, {
		Name: "satisfy", In: conf.AnyLevel, Default: "all",
		Set: conf.Enum(func(s *Core) *bool { return &s.SatisfyAny }, map[string]bool{"all": false, "any": true}),
		Doc: "Whether all access checks must pass, or one is enough.",
	}, {
		Name: "auth_delay", In: conf.AnyLevel, Default: "0s",
		Set: conf.Duration(func(s *Core) *time.Duration { return &s.AuthDelay }),
		Doc: "Delays a 401, against timing attacks.",
	}, {
		Name: "error_page", In: conf.AnyLevel | conf.LocationIf,
		Set: conf.Each("code ... [=[response]] uri", 2, conf.Many, b.setErrorPage),
		Doc: "Serves a URI or named location for these statuses, or redirects.",
	}, {
		Name: "recursive_error_pages", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *Core) *bool { return &s.RecursiveErrorPages }),
		Doc: "Lets an error page have error pages.",
	}, {
		Name: "limit_rate", In: conf.AnyLevel | conf.LocationIf,
		Set: conf.Value("rate", func(s *Core) *session.SizeValue { return &s.LimitRate }, b.SizeValue),
		Doc: "Bytes a second for each response. It may hold variables.",
	}, {
		Name: "limit_rate_after", In: conf.AnyLevel | conf.LocationIf,
		Set: conf.Value("size", func(s *Core) *session.SizeValue { return &s.LimitRateAfter }, b.SizeValue),
		Doc: "Bytes sent before that limit applies.",
	}, {
		Name: "chunked_transfer_encoding", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *Core) *bool { return &s.ChunkedEncoding }),
		Doc: "With `off`, a body of unknown length ends with the connection.",
	}, {
		Name: "absolute_redirect", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *Core) *bool { return &s.AbsoluteRedirect }),
		Doc: "Gives our redirects a scheme and host.",
	}, {
		Name: "server_name_in_redirect", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *Core) *bool { return &s.ServerNameInRedirect }),
		Doc: "Takes that host from `server_name`, not from the request.",
	}, {
		Name: "port_in_redirect", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *Core) *bool { return &s.PortInRedirect }),
		Doc: "Adds the port to it.",
	}, {
		Name: "server_tokens", In: conf.AnyLevel, Default: "on",
		Set: conf.Enum(func(s *Core) *bool { return &s.ServerTokens }, map[string]bool{"on": true, "build": true, "off": false}),
		Doc: "Shows the version in `Server` and on error pages.",
	}, {
		Name: "msie_padding", In: conf.AnyLevel, Default: "on",
		Set: conf.Flag(func(s *Core) *bool { return &s.MSIEPadding }),
		Doc: "Pads error pages so that browsers show them.",
	}, {
		Name: "msie_refresh", In: conf.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *Core) *bool { return &s.MSIERefresh }),
		Doc: "Redirects Internet Explorer with a page in place of a status.",
	}, {
		Name: "uninitialized_variable_warn", In: conf.AnyLevel | conf.ServerIf | conf.LocationIf, Default: "on",
		Set: conf.Flag(func(s *Core) *bool { return &s.WarnUninitialized }),
		Doc: "Logs the use of a variable before its `set`.",
	}}
}
