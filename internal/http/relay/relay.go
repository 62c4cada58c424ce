// Package relay passes HTTP requests to backends, whatever those speak. It owns
// the connection of each attempt: timeouts, what may be sent twice, buffering and
// tunnels. An [Exchange] is one request's state, and belongs to that request's loop.
//
// A protocol only encodes a request and decodes a response, as a [Codec]. Which
// server is tried, and whether another follows, is left to [upstreams.Attempts].
package relay

import (
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/shared/ssl"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
)

// A Protocol is one location's way of speaking to its backend.
type Protocol interface {
	// Begin returns the request's codec. With an address from variables it calls
	// [Exchange.Locate] first. On failure it logs, and returns a status.
	Begin(x *Exchange) (Codec, httpd.Result)
}

// A Codec encodes one request and decodes its response. It never touches a socket.
type Codec interface {
	// AppendRequest appends all that precedes the body, and adjusts x.Upload. It
	// is called once, after the body was read. On failure it logs, and calls x.R.Fail.
	AppendRequest(dst []byte) []byte
	// AppendBody frames a part of the body, which may be empty if last is set.
	// It is called only under Upload.Framed.
	AppendBody(dst, p []byte, last bool) []byte
	// Rewind prepares for the response to a new attempt.
	Rewind()
	// ParseHead is given all that has arrived and was not consumed. Once it
	// returns done, x.Response is filled in, with strings from the arena.
	ParseHead(data []byte) (consumed int, done bool, err error)
	// Decode is called under the Decoded framing, likewise. It may reuse data for the payload.
	Decode(data []byte) (payload []byte, consumed int, done bool, err error)
}

// A HeaderRewriter is a Protocol that changes fields such as Location on their way to the client.
type HeaderRewriter interface {
	RewriteHeader(r *httpd.Request)
}

// An Interceptor stands between a location and its backend, as a cache does.
type Interceptor interface {
	// Intercept answers the request, using [Exchange.Fetch] and [Exchange.Deliver] as it sees fit.
	Intercept(x *Exchange) httpd.Result
}

// A Relay is the content handler of a location that passes requests on.
type Relay struct {
	*Settings
	Protocol Protocol
	// Block is the destination, or nil if that comes from variables.
	Block *upstreams.Block
	// Key is what the location's connections have in common.
	Key pool.Key
	// Handshake, if set, prepares each new connection.
	Handshake pool.Handshaker
	// Reuse is the most that the protocol and its settings allow.
	Reuse pool.Reuse
	// ConnectOnly is set where nothing is sent or awaited: being connected is the answer.
	ConnectOnly bool
	// Scheme begins the upstream's URL in error logs.
	Scheme      string
	Interceptor Interceptor
	Loc         *httpd.Location

	hub       *Hub
	connector *ssl.Connector
	// failureReader is the Protocol, if it is one.
	failureReader FailureReader
	// tlsHost is set if the TLS name or certificate must be settled for each request.
	tlsHost string
	hidden  header.Set
	// leftToBackend has Date and Server where *_pass_header leaves them to the backend.
	leftToBackend header.Mask
	readAhead     httpd.ReadAhead
	earlyHints    []*session.Template
	location      string
	// lastWasLarge predicts that the next body is worth splicing.
	lastWasLarge atomic.Bool
}

// A Hub is what the protocols of one configuration share.
type Hub struct {
	Upstreams *upstreams.Set

	owners *owners
	relays map[*httpd.Location]*Relay
	common *conf.Section[common]
}

type common struct{ earlyHints []*session.Template }

// Declare adds what the protocols share to a load.
func Declare(b *httpd.Builder, set *upstreams.Set) *Hub {
	h := &Hub{relays: map[*httpd.Location]*Relay{}, Upstreams: set}
	h.owners = engine.Keep(b, "relay owners", func() *owners { return newOwners(len(b.Runtime.Loops)) })
	h.common = conf.Declare(b.Schema, httpd.CoreModule, []conf.Directive[common]{{
		Name: "early_hints", In: conf.AnyLevel,
		Set: conf.Each("string ...", 1, conf.Many, func(s *common, c *conf.Call) error {
			conditions, err := b.Templates(c, c.Args)
			conf.Append(c, &s.earlyHints, conditions...)
			return err
		}),
		Doc: "Passes a backend's 103 responses on if any value is neither empty nor 0.",
	}})
	declareVariables(b)
	return h
}

// A Family is one protocol's prefix and its shared settings.
type Family struct {
	*conf.Section[Settings]
	Prefix string
	// Relays lists the locations that use the protocol. It is complete by [httpd.Builder.Finish].
	Relays []*Relay

	hub    *Hub
	tls    *ssl.Backends
	hidden func(*Settings) header.Set
	// usuallyHidden is what the protocol hides by default.
	usuallyHidden header.Set
}

// Hop-by-hop fields, and those that the response has a place of its own for.
var neverCopied = []string{"Connection", "Keep-Alive", "Transfer-Encoding", "Content-Length"}

var accelFields = []string{"X-Accel-Expires", "X-Accel-Redirect", "X-Accel-Limit-Rate", "X-Accel-Buffering", "X-Accel-Charset"}

// Family declares a protocol's table from [Directives]. hidden names the
// fields that its responses keep from the client, beside X-Accel-*.
func (h *Hub) Family(b *httpd.Builder, prefix string, table []conf.Directive[Settings], hidden ...string) *Family {
	f := &Family{Section: conf.Declare(b.Schema, "ngx_http_"+prefix+"_module", table), Prefix: prefix, hub: h}
	f.usuallyHidden = header.NewSet(hidden...)
	f.hidden = conf.Memo(func(s *Settings) header.Set {
		names := slices.DeleteFunc(slices.Concat(hidden, accelFields, s.Hide), func(name string) bool {
			return slices.ContainsFunc(s.Pass, func(passed string) bool { return strings.EqualFold(passed, name) })
		})
		return header.NewSet(append(names, neverCopied...)...)
	})
	return f
}

// New returns the relay for a location. block is nil for an address from variables.
func (f *Family) New(b *httpd.Builder, loc *httpd.Location, protocol Protocol, block *upstreams.Block) (*Relay, error) {
	s := f.At(loc.Scope)
	rl := &Relay{
		Settings: s, Protocol: protocol, Block: block, Scheme: f.Prefix + "://", Loc: loc,
		Key: pool.Key{Protocol: f.Prefix}, hub: f.hub, hidden: f.hidden(s),
		earlyHints: f.hub.common.At(loc.Scope).earlyHints, location: loc.Scope.Pos().String() + " " + loc.Name,
	}
	rl.failureReader, _ = protocol.(FailureReader)
	for _, id := range []header.ID{header.Date, header.Server} {
		if own := (header.Field{ID: id}); f.usuallyHidden.Has(&own) && !rl.hidden.Has(&own) {
			rl.leftToBackend |= header.MaskOf(id)
		}
	}
	rl.Key.Dial.KeepAlive = s.SocketKeepalive
	rl.Key.Dial.SendBuffer = int32(min(s.SocketSendBuffer, math.MaxInt32))
	rl.Key.Dial.ReceiveBuffer = int32(min(s.SocketReceiveBuffer, math.MaxInt32))
	s.Bind.Fixed(&rl.Key.Dial)
	rl.readAhead = httpd.ReadAhead{Memory: int64(s.Buffers.Count) * s.Buffers.Size, File: s.MaxTempFile}
	if s.MaxTempFile > 0 {
		rl.readAhead.Dir = b.UseTempDir(s.TempDir, f.Prefix+"_temp")
	}
	loc.AutoRedirect = strings.HasSuffix(loc.Name, "/")
	f.Relays = append(f.Relays, rl)
	f.hub.relays[loc] = rl
	b.Config().HasBackends = true
	if block != nil && block.Policy.Min > 0 {
		b.Finish(func() error {
			if rl.Reuse != pool.ReuseNever && rl.tlsHost == "" {
				block.WarmWith(rl.Key, rl.Handshake)
			}
			return nil
		})
	}
	return rl, s.checkBuffers(f.Prefix)
}

// Serve is the location's content handler.
func (rl *Relay) Serve(r *httpd.Request) httpd.Result {
	if rl.IgnoreAbort {
		r.Task.Client = nil // a body must reach the backend even if it waits for a disk after its client has left
	}
	x := exchanges.Get(r)
	res := x.begin(rl, r)
	if res != httpd.Next {
		return res
	}
	if rl.Interceptor != nil {
		res = rl.Interceptor.Intercept(x)
	} else {
		res = x.Pass()
	}
	if x.receiver.state != tunnelling {
		x.Close()
	}
	return res
}
