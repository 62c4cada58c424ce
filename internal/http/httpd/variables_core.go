package httpd

import (
	"encoding/base64"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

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
}

func (b *Builder) declareRequestVariables() {
	uri, args := Always(func(r *Request) string { return r.URI }), Optional(func(r *Request) string { return r.Args })
	b.Variable("uri", uri)
	b.Variable("document_uri", uri)
	b.Variable("query_string", args)
	b.Variable("args", args).OnAssign(func(s *session.Session, text string) {
		r := RequestOf(s)

		r.Args = text
		r.TargetValid = false
	})
	b.Variable("is_args", Always(func(r *Request) string { return when(r.Args != "", "?") }))
	b.Variable("request", Always(func(r *Request) string { return r.Line }))
	b.Variable("request_uri", Optional(func(r *Request) string { return r.Target }))
	b.Variable("request_method", Optional(func(r *Request) string { return r.Main.Method }))
	b.Variable("request_port", Always(func(r *Request) string { return r.Port }))
	b.Variable("is_request_port", Always(func(r *Request) string { return when(r.Port != "", ":") }))
	b.Variable("server_protocol", Optional(func(r *Request) string { return r.Protocol }))
	b.Variable("host", session.Always(host))
	b.Variable("request_length", Counter(func(r *Request) int64 { return r.Received }))
	b.Variable("request_time", Always(func(r *Request) string { return r.Seconds(r.Loop.Now() - r.Started) }))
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
	rootOf := func(s *session.Session) *session.Template { return RequestOf(s).Core().Root.Dir }
	b.Variable("document_root", Always((*Request).DocumentRoot)).MadeFrom(rootOf)
	b.Variable("request_filename", Optional(func(r *Request) string {
		path, _ := r.MapPath()
		return path
	})).MadeFrom(rootOf)
	b.Variable("realpath_root", Optional(func(r *Request) (path string) {
		root := r.DocumentRoot()
		if err := r.Task.OnDisk(root, func(*loop.Disk) { path, _ = filepath.EvalSymlinks(root) }); err != nil {
			r.NotRun(err, "the disk of "+root)
			r.Fail()
		}
		return strings.Clone(path)
	}))
	b.VariablePrefix("arg_", func(name string) session.Getter {
		return OfRequest(func(r *Request) (string, bool) { return r.Arg(name) })
	})
}

// host also serves a TLS handshake, which has no request.
func host(s *session.Session) string {
	if r := RequestOf(s); r != nil && r.Host != "" {
		return r.Host
	}
	return s.Owner.ServerName()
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

func (b *Builder) declareResponseVariables() {
	b.Variable("status", Always(func(r *Request) string {
		return r.Arena.End(session.AppendThreeDigits(r.Arena.Begin(3), r.Status()))
	}))
	b.Variable("bytes_sent", Counter(func(r *Request) int64 { return r.Outbox.sent }))
	b.Variable("body_bytes_sent", Counter(func(r *Request) int64 { return max(r.Outbox.sent-r.Outbox.HeadBytes, 0) }))
	b.Variable("request_completion", Always(func(r *Request) string { return when(r.delivered(), "OK") }))
	b.Variable("limit_rate", Counter(func(r *Request) int64 { return r.Outbox.rate.bytes })).
		OnAssign(func(s *session.Session, text string) {
			if size, ok := conf.ParseSize(text); ok {
				RequestOf(s).SetRate(size)
			}
		})
}

func (b *Builder) declareConnectionVariables() {
	b.Variable("scheme", session.Always(scheme))
	b.Variable("https", session.Always(func(s *session.Session) string { return when(s.Client.Secure(), "on") }))
	b.Variable("connection_requests", Counter(func(r *Request) int64 { return int64(r.Client.Requests) }))
	b.Variable("connection_time", Always(func(r *Request) string { return r.Seconds(r.Loop.Now() - r.Client.Opened) }))
	for name, field := range map[string]func(*unix.TCPInfo) uint32{
		"rtt":       func(i *unix.TCPInfo) uint32 { return i.Rtt },
		"rttvar":    func(i *unix.TCPInfo) uint32 { return i.Rttvar },
		"snd_cwnd":  func(i *unix.TCPInfo) uint32 { return i.Snd_cwnd },
		"rcv_space": func(i *unix.TCPInfo) uint32 { return i.Rcv_space },
	} {
		b.Variable("tcpinfo_"+name, Optional(func(r *Request) string {
			info, err := unix.GetsockoptTCPInfo(r.Client.FD(), unix.IPPROTO_TCP, unix.TCP_INFO)
			if err != nil {
				return ""
			}
			return r.Arena.Int(int64(field(info)))
		}))
	}
}
