package httpd

import (
	"cmp"
	"encoding/base64"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/wire/header"
)

// Always makes a Getter of a function that always has a value.
func Always(get func(*Request) string) Getter {
	return func(r *Request) (string, bool) { return get(r), true }
}

// Optional makes a Getter of a function whose empty result means "not found".
func Optional(get func(*Request) string) Getter {
	return func(r *Request) (string, bool) {
		text := get(r)
		return text, text != ""
	}
}

// Counter makes a Getter of a function that returns a number.
func Counter(get func(*Request) int64) Getter {
	return func(r *Request) (string, bool) { return r.Arena.Int(get(r)), true }
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (b *Builder) declareVariables() {
	b.declareRequestVariables()
	b.declareConnectionVariables()
	b.declareResponseVariables()
	b.declareHeaderVariables()
	pid, version := strconv.Itoa(os.Getpid()), b.Identity.NginxVersion
	hostname, _ := os.Hostname()
	b.Variable("pid", Always(func(*Request) string { return pid }))
	b.Variable("hostname", Always(func(*Request) string { return strings.ToLower(hostname) }))
	b.Variable("nginx_version", Always(func(*Request) string { return version }))
	b.Variable("time_local", Always(func(r *Request) string { return r.Worker.currentClock().local }))
	b.Variable("time_iso8601", Always(func(r *Request) string { return r.Worker.currentClock().iso8601 }))
	b.Variable("msec", Always(func(r *Request) string { return r.Seconds(time.Duration(r.Worker.Wall().UnixNano())) }))
}

func (b *Builder) declareRequestVariables() {
	uri, args := Always(func(r *Request) string { return r.URI }), Optional(func(r *Request) string { return r.Args })
	b.Variable("uri", uri)
	b.Variable("document_uri", uri)
	b.Variable("query_string", args)
	b.Variable("args", args).allowSet(func(r *Request, text string) { r.Args, r.TargetValid = text, false })
	b.Variable("is_args", Always(func(r *Request) string { return when(r.Args != "", "?") }))
	b.Variable("request", Always(func(r *Request) string { return r.Line }))
	b.Variable("request_uri", Optional(func(r *Request) string { return r.Target }))
	b.Variable("request_method", Optional(func(r *Request) string { return r.Main.Method }))
	b.Variable("request_port", Always(func(r *Request) string { return r.Port }))
	b.Variable("is_request_port", Always(func(r *Request) string { return when(r.Port != "", ":") }))
	b.Variable("server_protocol", Optional(func(r *Request) string { return r.Protocol }))
	b.Variable("server_name", Always(func(r *Request) string { return r.Server.Name }))
	b.Variable("host", Always(func(r *Request) string { return cmp.Or(r.Host, r.Server.Name) }))
	b.Variable("request_length", Counter(func(r *Request) int64 { return r.Received }))
	b.Variable("request_time", Always(func(r *Request) string { return r.Seconds(r.Worker.Now() - r.Started) }))
	b.Variable("pipe", Always(func(r *Request) string { return cmp.Or(when(r.Pipelined, "p"), ".") }))
	b.Variable("remote_user", Optional(func(r *Request) string {
		user, _ := r.BasicCredentials()
		return user
	}))
	b.Variable("content_length", Optional(func(r *Request) string {
		if r.Body.Length() < 0 {
			return when(r.Body.withheld > 0, r.Arena.Int(r.Body.withheld))
		}
		return r.Arena.Int(r.Body.Length())
	}))
	b.Variable("request_body", Optional(func(r *Request) string {
		return when(r.Body.state == bodyStored, loop.View(r.Body.Memory()))
	}))
	b.Variable("request_body_file", Optional(func(r *Request) string { return r.Body.File.Path }))
	b.Variable("document_root", Always((*Request).DocumentRoot))
	b.Variable("request_filename", Optional(func(r *Request) string {
		path, _ := r.MapPath()
		return path
	}))
	b.Variable("realpath_root", Optional(func(r *Request) (path string) {
		root := r.DocumentRoot()
		r.Task.Offload(func() { path, _ = filepath.EvalSymlinks(root) })
		return strings.Clone(path)
	}))
	b.VariablePrefix("arg_", func(name string) Getter {
		return func(r *Request) (string, bool) { return r.Arg(name) }
	})
}

func (v *Variable) allowSet(set func(*Request, string)) { v.set, v.changeable = set, true }

// Seconds formats a duration for a variable.
func (r *Request) Seconds(d time.Duration) string {
	return r.Arena.End(AppendSeconds(r.Arena.Begin(24), d))
}

// Arg returns a query argument, still encoded.
func (r *Request) Arg(name string) (string, bool) {
	for pair := range strings.SplitSeq(r.Args, "&") {
		if key, value, ok := strings.Cut(pair, "="); ok && name != "" && header.EqualFold(key, name) {
			return value, true
		}
	}
	return "", false
}

// BasicCredentials decodes Basic authentication. The user is empty if there is none.
func (r *Request) BasicCredentials() (user, password string) {
	id := header.Authorization
	if r.Main.Method == "CONNECT" {
		id = header.ProxyAuthorization
	}
	if !r.Has(id) || !header.HasPrefixFold(r.In.Get(id), "Basic ") {
		return "", ""
	}
	encoded := strings.Trim(r.In.Get(id)[len("Basic "):], " =")
	decoded, err := base64.RawStdEncoding.AppendDecode(r.Arena.Begin(len(encoded)), loop.Bytes(encoded))
	user, password, ok := strings.Cut(r.Arena.End(decoded), ":")
	if err != nil || !ok {
		return "", ""
	}
	return user, password
}

// HostText returns an address without its port.
func (r *Request) HostText(a netaddr.Addr) string {
	return r.Arena.End(a.AppendHost(r.Arena.Begin(48)))
}

// PortText returns an address's port, or "" if it has none.
func (r *Request) PortText(a netaddr.Addr) string {
	if a.IP.Port() == 0 {
		return ""
	}
	return r.Arena.Int(int64(a.IP.Port()))
}

func (b *Builder) declareConnectionVariables() {
	b.Variable("remote_addr", Always(func(r *Request) string { return r.HostText(r.Remote) }))
	b.Variable("remote_port", Always(func(r *Request) string { return r.PortText(r.Remote) }))
	b.Variable("server_addr", Always(func(r *Request) string { return r.HostText(r.Conn.Local()) }))
	b.Variable("server_port", Always(func(r *Request) string { return r.PortText(r.Conn.Local()) }))
	b.Variable("binary_remote_addr", Always(func(r *Request) string {
		if r.Remote.IsUnix() {
			return "unix:"
		}
		binary, _ := r.Remote.IP.Addr().AppendBinary(r.Arena.Begin(16)) // it never fails
		return r.Arena.End(binary)
	}))
	b.Variable("scheme", Always((*Request).Scheme))
	b.Variable("https", Always(func(r *Request) string { return when(r.Scheme() == "https", "on") }))
	b.Variable("connection", Counter(func(r *Request) int64 { return int64(r.Conn.ID) }))
	b.Variable("connection_requests", Counter(func(r *Request) int64 { return int64(r.Conn.Requests) }))
	b.Variable("connection_time", Always(func(r *Request) string { return r.Seconds(r.Worker.Now() - r.Conn.Opened) }))
	for name, field := range map[string]func(*unix.TCPInfo) uint32{
		"rtt":       func(i *unix.TCPInfo) uint32 { return i.Rtt },
		"rttvar":    func(i *unix.TCPInfo) uint32 { return i.Rttvar },
		"snd_cwnd":  func(i *unix.TCPInfo) uint32 { return i.Snd_cwnd },
		"rcv_space": func(i *unix.TCPInfo) uint32 { return i.Rcv_space },
	} {
		b.Variable("tcpinfo_"+name, Optional(func(r *Request) string {
			info, err := unix.GetsockoptTCPInfo(r.Conn.FD(), unix.IPPROTO_TCP, unix.TCP_INFO)
			if err != nil {
				return ""
			}
			return r.Arena.Int(int64(field(info)))
		}))
	}
}

func (b *Builder) declareResponseVariables() {
	b.Variable("status", Always(func(r *Request) string {
		return r.Arena.End(appendThreeDigits(r.Arena.Begin(3), r.Status()))
	}))
	b.Variable("bytes_sent", Counter(func(r *Request) int64 { return r.Outbox.sent }))
	b.Variable("body_bytes_sent", Counter(func(r *Request) int64 { return max(r.Outbox.sent-r.HeadBytes, 0) }))
	b.Variable("request_completion", Always(func(r *Request) string { return when(r.ended && r.Outbox.err == nil, "OK") }))
	b.Variable("limit_rate", Counter(func(r *Request) int64 { return r.rate.bytes })).
		allowSet(func(r *Request, text string) {
			if size, ok := conf.ParseSize(text); ok {
				r.SetRate(size)
			}
		})
}

// A rateOverride replaces limit_rate for one request.
type rateOverride struct {
	bytes int64
	set   bool
}

// SetRate overrides limit_rate. 0 lifts the limit.
func (r *Request) SetRate(bytesPerSecond int64) { r.rate = rateOverride{bytesPerSecond, true} }

func (r *Request) limitRate() {
	if !r.rate.set {
		r.rate.bytes = r.Core().LimitRate.Eval(r)
	}
	if r.rate.bytes > 0 {
		r.Outbox.pace = pace{r.rate.bytes, r.Core().LimitRateAfter.Eval(r)}
	}
}
