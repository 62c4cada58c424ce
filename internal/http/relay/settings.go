package relay

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/wire/header"
)

// Settings are the directives that every protocol has, under its own prefix.
type Settings struct {
	ConnectTimeout, SendTimeout, ReadTimeout time.Duration
	NextUpstream                             upstreams.RetryPolicy
	Bind                                     upstreams.Binding
	SocketKeepalive                          bool
	SocketSendBuffer, SocketReceiveBuffer    int64

	Buffering, RequestBuffering             bool
	BufferSize                              int64
	Buffers                                 conf.Buffers
	BusySize, TempWriteSize, MaxTempFile    int64
	TempDir                                 httpd.TempDir
	LimitRate                               session.SizeValue
	PassRequestHeaders, PassRequestBody     bool
	InterceptErrors, IgnoreAbort, AllRanges bool
	Hide, Pass                              []string
	Ignored                                 header.Mask
}

// A Condition is a way for an attempt to fail, or a set of them.
type Condition = upstreams.Condition

// The cases of *_next_upstream that every protocol has.
const (
	OnError   = upstreams.OnError
	OnTimeout = upstreams.OnTimeout
	Off       = upstreams.Off
)

// The cases that HTTP adds.
const (
	OnInvalidHeader = upstreams.FirstOwnCondition << iota
	On500
	On502
	On503
	On504
	On403
	On404
	On429
	NonIdempotent
)

// Conditions has the name of each case that is a failure.
var Conditions = map[string]Condition{
	"error": OnError, "timeout": OnTimeout, "invalid_header": OnInvalidHeader,
	"http_500": On500, "http_502": On502, "http_503": On503, "http_504": On504,
	"http_403": On403, "http_404": On404, "http_429": On429,
}

func nameOf(c Condition) string {
	for name, condition := range Conditions {
		if condition == c {
			return name
		}
	}
	return ""
}

// ConditionOf returns the case that a response's status is, or 0.
func ConditionOf(status int) Condition {
	switch status {
	case 500:
		return On500
	case 502, 503, 504:
		return On502 << (status - 502)
	case 403, 404:
		return On403 << (status - 403)
	case 429:
		return On429
	}
	return 0
}

type directive = conf.Directive[Settings]

// Directives returns the shared directives under a prefix such as "proxy". A
// protocol that lacks some names them, without the prefix, in except.
func Directives(b *httpd.Builder, prefix string, except ...string) []conf.Directive[Settings] {
	table := slices.DeleteFunc(slices.Concat(connectionDirectives(b), bufferDirectives(b), headerDirectives()),
		func(d directive) bool { return slices.Contains(except, d.Name) })
	for i := range table {
		table[i].Name = prefix + "_" + table[i].Name
		table[i].In = conf.AnyLevel
	}
	return table
}

func connectionDirectives(b *httpd.Builder) []directive {
	cases := maps.Clone(Conditions)
	cases["non_idempotent"], cases["off"] = NonIdempotent, Off
	return []directive{{
		Name: "connect_timeout", Default: "60s",
		Set: conf.Duration(func(s *Settings) *time.Duration { return &s.ConnectTimeout }),
		Doc: "Longest wait for a connection.",
	}, {
		Name: "send_timeout", Default: "60s",
		Set: conf.Duration(func(s *Settings) *time.Duration { return &s.SendTimeout }),
		Doc: "Longest wait for the backend to take more of the request.",
	}, {
		Name: "read_timeout", Default: "60s",
		Set: conf.Duration(func(s *Settings) *time.Duration { return &s.ReadTimeout }),
		Doc: "Longest silence between two reads from the backend.",
	}, {
		Name: "next_upstream", Default: "error timeout",
		Set: conf.Bits(func(s *Settings) *Condition { return &s.NextUpstream.On }, cases),
		Doc: "When to try another server. A POST, PATCH or LOCK that was sent needs `non_idempotent`.",
	}, {
		Name: "next_upstream_tries", Default: "0",
		Set: conf.Number(func(s *Settings) *int { return &s.NextUpstream.Tries }),
		Doc: "Most servers tried; 0 is all.",
	}, {
		Name: "next_upstream_timeout", Default: "0",
		Set: conf.Duration(func(s *Settings) *time.Duration { return &s.NextUpstream.Timeout }),
		Doc: "Time after which no further server is tried; 0 is no limit.",
	}, {
		Name: "bind",
		Set:  conf.Func("address [transparent] | off", 1, 2, func(s *Settings, c *conf.Call) error { return s.Bind.Parse(b.Builder, c) }),
		Doc:  "Local address of connections to the backend. It may hold variables.",
	}, {
		Name: "socket_sndbuf",
		Set:  conf.Size(func(s *Settings) *int64 { return &s.SocketSendBuffer }),
		Doc:  "Fixes the kernel's buffer for sending to the backend; with 0 the kernel adapts it.",
	}, {
		Name: "socket_rcvbuf",
		Set:  conf.Size(func(s *Settings) *int64 { return &s.SocketReceiveBuffer }),
		Doc:  "The same for receiving.",
	}, {
		Name: "socket_keepalive", Default: "off",
		Set: conf.Flag(func(s *Settings) *bool { return &s.SocketKeepalive }),
		Doc: "Turns on TCP probes with the system's timings, also while a connection is busy.",
	}, {
		Name: "ignore_client_abort", Default: "off",
		Set: conf.Flag(func(s *Settings) *bool { return &s.IgnoreAbort }),
		Doc: "Goes on waiting for the backend when the client has left.",
	}}
}

func bufferDirectives(b *httpd.Builder) []directive {
	return []directive{{
		Name: "buffering", Default: "on",
		Set: conf.Flag(func(s *Settings) *bool { return &s.Buffering }),
		Doc: "Reads the response ahead of a slow client, to free the backend. Either way the client gets bytes as they come.",
	}, {
		Name: "request_buffering", Default: "on",
		Set: conf.Flag(func(s *Settings) *bool { return &s.RequestBuffering }),
		Doc: "Reads the whole request body before taking a connection.",
	}, {
		Name: "buffer_size", Default: "4k",
		Set: conf.Size(func(s *Settings) *int64 { return &s.BufferSize }),
		Doc: "Largest response header.",
	}, {
		Name: "buffers", Default: "8 4k",
		Set: conf.BufferSet(func(s *Settings) *conf.Buffers { return &s.Buffers }),
		Doc: "How much of a response may wait in memory. None is used while the client keeps up.",
	}, {
		Name: "busy_buffers_size",
		Set:  conf.Size(func(s *Settings) *int64 { return &s.BusySize }),
		Doc:  "Checked as in nginx. Nothing else follows from it: sending never keeps buffers from reading.",
	}, {
		Name: "max_temp_file_size", Default: "1024m",
		Set: conf.Size(func(s *Settings) *int64 { return &s.MaxTempFile }),
		Doc: "How much more may wait in a temporary file; 0 allows none.",
	}, {
		Name: "temp_file_write_size",
		Set:  conf.Size(func(s *Settings) *int64 { return &s.TempWriteSize }),
		Doc:  "Checked as in nginx. The file is written off the loop, all buffers at once.",
	}, {
		Name: "temp_path",
		Set:  httpd.TempDirSetter(b, func(s *Settings) *httpd.TempDir { return &s.TempDir }),
		Doc:  "Folder for that file.",
	}, {
		Name: "limit_rate",
		Set:  conf.Value("rate", func(s *Settings) *session.SizeValue { return &s.LimitRate }, b.SizeValue),
		Doc:  "Bytes a second read from the backend, under buffering. It may hold variables.",
	}}
}

var ignorable = header.MaskOf(header.XAccelRedirect, header.XAccelExpires, header.XAccelLimitRate, header.XAccelBuffering,
	header.XAccelCharset, header.Expires, header.CacheControl, header.SetCookie, header.Vary)

func headerDirectives() []directive {
	name := func(c *conf.Call) (string, error) { return c.Args[0], nil }
	return []directive{{
		Name: "pass_request_headers", Default: "on",
		Set: conf.Flag(func(s *Settings) *bool { return &s.PassRequestHeaders }),
		Doc: "Sends the client's header fields on.",
	}, {
		Name: "pass_request_body", Default: "on",
		Set: conf.Flag(func(s *Settings) *bool { return &s.PassRequestBody }),
		Doc: "Sends the client's body on.",
	}, {
		Name: "hide_header",
		Set:  conf.List("field", 1, 1, func(s *Settings) *[]string { return &s.Hide }, name),
		Doc:  "Keeps a response field from the client, as `Date`, `Server` and `X-Accel-*` are.",
	}, {
		Name: "pass_header",
		Set:  conf.List("field", 1, 1, func(s *Settings) *[]string { return &s.Pass }, name),
		Doc:  "Lets a hidden field through.",
	}, {
		Name: "ignore_headers",
		Set:  conf.Each("field ...", 1, conf.Many, (*Settings).ignore),
		Doc:  "Does not act on `X-Accel-*`, `Expires`, `Cache-Control`, `Set-Cookie` or `Vary`.",
	}, {
		Name: "intercept_errors", Default: "off",
		Set: conf.Flag(func(s *Settings) *bool { return &s.InterceptErrors }),
		Doc: "Applies `error_page` to the backend's statuses from 300 up.",
	}, {
		Name: "force_ranges", Default: "off",
		Set: conf.Flag(func(s *Settings) *bool { return &s.AllRanges }),
		Doc: "Serves byte ranges whether or not the backend does.",
	}}
}

func (s *Settings) ignore(c *conf.Call) error {
	if c.First {
		s.Ignored = 0
	}
	for _, name := range c.Args {
		id := header.Identify(name)
		if !ignorable.Has(id) {
			return c.Errorf(`invalid value "%s"`, name).Hint("to keep a field from the client, use the hide_header directive")
		}
		s.Ignored |= header.MaskOf(id)
	}
	return nil
}

// checkBuffers applies nginx's rules, so that a file that loads here loads there.
func (s *Settings) checkBuffers(prefix string) error {
	largest := max(s.BufferSize, s.Buffers.Size)
	atLeast := func(name string) error {
		return conf.Pos{}.Errorf(`"%[1]s_%[2]s" must be equal to or greater than the maximum of the value of `+
			`"%[1]s_buffer_size" and one of the "%[1]s_buffers"`, prefix, name).Hint("make it at least %d", largest)
	}
	switch busy := cmp.Or(s.BusySize, 2*largest); {
	case s.Buffers.Count == 0: // the protocol has no buffering directives
	case s.Buffers.Count < 2:
		return conf.Pos{}.Errorf(`there must be at least 2 "%s_buffers"`, prefix).Hint("raise the count")
	case busy < largest:
		return atLeast("busy_buffers_size")
	case busy > int64(s.Buffers.Count-1)*s.Buffers.Size:
		return conf.Pos{}.Errorf(`"%[1]s_busy_buffers_size" must be less than the size of all "%[1]s_buffers" minus one buffer`, prefix).
			Hint("it is %d; raise %s_buffers", busy, prefix)
	case s.TempWriteSize != 0 && s.TempWriteSize < largest:
		return atLeast("temp_file_write_size")
	case s.MaxTempFile != 0 && s.MaxTempFile < largest:
		return atLeast("max_temp_file_size")
	}
	return nil
}
