package h3

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"

	"warmline/internal/carry"
	"warmline/internal/engine"
	"warmline/internal/http/front/h3/steer"
	"warmline/internal/netaddr"
)

const (
	// From retryFrom handshakes at once, a client must first prove its address, which takes no memory here.
	retryFrom      = 64
	mostHandshakes = 512
	// longestSilence ends a connection whose client no longer answers. One that does is bound by keepalive_timeout.
	longestSilence = time.Minute
	// shrinkAfter is how many connections, beyond half of all, must have ended for a collection to be worth it.
	shrinkAfter = 32
	// mostSideStreams leaves room beside the control stream and QPACK's two.
	mostSideStreams = 8
	// uploadWindow is what the window of a stream that is being read may grow to, and growthPerConn all of them together.
	uploadWindow, growthPerConn = 1 << 20, 4 << 20
)

var errRefused = errors.New("the client cannot be served")

// A receiver runs QUIC on one UDP socket, from one configuration to the next.
type receiver struct {
	socket    *engine.DatagramSocket
	packets   *steer.Conn
	transport quic.Transport
	// first serves when the current configuration no longer has the socket.
	first      settings
	handshakes atomic.Int32
	// nextShard is used only by quic-go's goroutine for new connections.
	nextShard int

	mu    sync.Mutex
	conns int
	// mostConns is the most there have been since memory was last given back.
	mostConns int
	stopped   bool
}

// NewReceiver implements [engine.DatagramService].
func (s *service) NewReceiver(socket *engine.DatagramSocket, fd int) (engine.Receiver, error) {
	// quic-go would say on the standard error that the kernel limits its buffers.
	_ = os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true") // the name is valid
	packets, err := steer.Open(fd)
	if err != nil {
		return nil, err
	}
	r := &receiver{socket: socket, packets: packets, first: *s.settings[s.Default]}
	key := s.hostKey()
	r.transport = quic.Transport{
		Conn: packets, ConnectionIDGenerator: idGenerator{packets},
		// A reset from one address must not end a connection to another.
		StatelessResetKey: new(quic.StatelessResetKey(derive(key, "reset "+socket.Addr.String()))),
		TokenGeneratorKey: new(quic.TokenGeneratorKey(derive(key, "token"))),
		ConnContext:       r.admit,
		VerifySourceAddress: func(net.Addr) bool {
			return r.handshakes.Load() >= retryFrom || r.settings().retry
		},
	}
	// This yields a connection before its handshake has ended. It accepts no early data.
	listener, err := r.transport.ListenEarly(
		&tls.Config{GetConfigForClient: configureTLS, GetEncryptedClientHelloKeys: r.offerECH, SessionTicketsDisabled: true},
		&quic.Config{Versions: []quic.Version{quic.Version1}, GetConfigForClient: r.configure})
	if err != nil {
		r.close()
		return nil, err
	}
	go r.accept(listener)
	return r, nil
}

// hostKey is the same in the next worker, which can then tell the clients of a crashed one to connect again.
func (s *service) hostKey() secret {
	const name = "quic host key"
	if written := s.settings[s.Default].hostKey; written != nil {
		return *written
	}
	madeKey.Do(func() {
		var found bool
		madeKey.secret, found = carry.Take[secret](s.carried, name)
		if !found {
			_, _ = rand.Read(madeKey.secret[:]) // it never fails
			carry.Put(s.carried, name, madeKey.secret)
			s.carried.Save()
		}
	})
	return madeKey.secret
}

var madeKey struct {
	sync.Once
	secret secret
}

func derive(key secret, purpose string) secret {
	mac := hmac.New(sha256.New, key[:])
	mac.Write([]byte(purpose))
	return secret(mac.Sum(nil))
}

type idGenerator struct{ packets *steer.Conn }

func (g idGenerator) ConnectionIDLen() int { return steer.IDSize }

func (g idGenerator) GenerateConnectionID() (quic.ConnectionID, error) {
	id := g.packets.NewID()
	return quic.ConnectionIDFromBytes(id[:]), nil
}

// service returns nil if the current configuration does not have the socket.
func (r *receiver) service() *service {
	for _, socket := range r.socket.Runtime.Config().Sockets {
		if s, ours := socket.Service.(*service); ours && socket.SocketID == r.socket.SocketID {
			return s
		}
	}
	return nil
}

// settings returns those of the socket's default server. QUIC needs them before a client has named another.
func (r *receiver) settings() *settings {
	if s := r.service(); s != nil {
		return s.settings[s.Default]
	}
	return &r.first
}

func (r *receiver) configure(*quic.ClientInfo) (*quic.Config, error) {
	s := r.settings()
	// Streams that nobody reads cannot use up the connection's window.
	window := uint64(s.streams+mostSideStreams) * uint64(s.streamBuffer)
	return &quic.Config{
		MaxIncomingStreams: int64(s.streams), MaxIncomingUniStreams: mostSideStreams,
		// A stream that was reset counts until its work has stopped.
		RequireStreamCreditRelease: true,
		InitialStreamReceiveWindow: uint64(s.streamBuffer), MaxStreamReceiveWindow: uint64(max(s.streamBuffer, uploadWindow)),
		InitialConnectionReceiveWindow: window, MaxConnectionReceiveWindow: window + growthPerConn,
		// Without pings, a slow backend or a quiet WebSocket would look like a client that has gone.
		MaxIdleTimeout: longestSilence, KeepAlivePeriod: longestSilence,
	}, nil
}

type connKey struct{}

func connOf(ctx context.Context) *conn { return ctx.Value(connKey{}).(*conn) }

func addrOf(a net.Addr) netaddr.Addr { return netaddr.Addr{IP: steer.AddrPort(a)} }

// admit is called with a client's first packet. ctx ends with its connection.
func (r *receiver) admit(ctx context.Context, info *quic.ClientInfo) (context.Context, error) {
	if r.handshakes.Load() >= mostHandshakes {
		return nil, errRefused
	}
	shards := r.socket.Runtime.Shards
	r.nextShard = (r.nextShard + 1) % len(shards)
	shard := shards[r.nextShard]
	c := &conn{home: shard.Loop, greeted: make(chan struct{})}
	admitted := false
	r.addConns(1)
	shard.Call(func() {
		admitted = r.socket.Admit(shard, c, addrOf(info.RemoteAddr), r.socket.Addr)
		if r.socket.Closed(shard) {
			r.packets.Leave()
		}
	})
	if !admitted {
		r.addConns(-1)
		return nil, errRefused
	}
	r.handshakes.Add(1)
	c.endHandshake = sync.OnceFunc(func() { r.handshakes.Add(-1) })
	context.AfterFunc(ctx, func() {
		c.endHandshake()
		c.home.Post(func() { c.fail(context.Cause(ctx)) })
		r.addConns(-1)
	})
	return context.WithValue(ctx, connKey{}, c), nil
}

func (r *receiver) accept(listener *quic.EarlyListener) {
	for {
		transport, err := listener.Accept(context.Background())
		if err != nil {
			return // the receiver has closed
		}
		go connOf(transport.Context()).run(transport, r.settings().streams)
	}
}

// Stop implements [engine.Receiver].
func (r *receiver) Stop() {
	r.packets.Leave()
	r.mu.Lock()
	r.stopped = true
	r.mu.Unlock()
	r.addConns(0)
}

func (r *receiver) addConns(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns += n
	r.mostConns = max(r.mostConns, r.conns)
	if shrink := r.socket.Runtime.Loops[0].OnShrink; r.conns < r.mostConns/2-shrinkAfter && shrink != nil {
		r.mostConns = r.conns
		shrink()
	}
	if r.stopped && r.conns == 0 {
		go r.close() // it waits for quic-go's goroutines, of which this may be one
	}
}

// close may be called again.
func (r *receiver) close() {
	_ = r.packets.Close() // nobody is left to tell
	_ = r.transport.Close()
}
