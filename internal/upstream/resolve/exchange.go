package resolve

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"warmline/internal/conf"
)

// resendAfter is the longest wait for one server before the next is asked too.
const resendAfter = 3 * time.Second

// ErrTimeout means that no server has answered in time.
var ErrTimeout = errors.New("110: Operation timed out")

type outcome struct {
	replies []reply
	err     error
}

// ask puts one question of each kind to the servers in turn, until one of them answers all.
// A server that is slow may still answer after the next was asked.
func (r *Resolver) ask(ctx context.Context, name string, kinds ...dnsmessage.Type) ([]reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queries := make([]query, len(kinds))
	for i, kind := range kinds {
		var err error
		queries[i], err = newQuery(name, kind)
		if err != nil {
			return nil, ErrNotFound // no such name can exist
		}
	}
	pause := resendAfter
	if deadline, ok := ctx.Deadline(); ok {
		pause = min(pause, max(time.Until(deadline)/time.Duration(len(r.Servers)), 100*time.Millisecond))
	}
	outcomes, next := make(chan outcome), time.NewTimer(0)
	failure, turn := ErrTimeout, int(r.turn.Add(1)-1)
	for asked := 0; ; {
		select {
		case <-next.C:
			go func(server netip.AddrPort) {
				replies, err := askServer(ctx, server, queries)
				if err != nil {
					err = fmt.Errorf("%w; %s: %s", ErrTimeout, server, conf.Cause(err))
				}
				select {
				case outcomes <- outcome{replies, err}:
				case <-ctx.Done():
				}
			}(r.Servers[(turn+asked)%len(r.Servers)])
			asked++
			next.Reset(pause)
		case o := <-outcomes:
			if o.err == nil {
				return o.replies, nil
			} else if ctx.Err() == nil {
				failure = o.err
			}
			if asked < len(r.Servers) {
				next.Reset(0)
			}
		case <-ctx.Done():
			return nil, failure
		}
	}
}

// dial returns a connection that ends with ctx. A socket for each exchange
// gives it a port that the kernel chose at random, and hears only that server.
func dial(ctx context.Context, network string, server netip.AddrPort) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, server.String())
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

func askServer(ctx context.Context, server netip.AddrPort, queries []query) ([]reply, error) {
	// An exchange is given up some time after it was repeated, so that a lookup holds few sockets.
	ctx, cancel := context.WithTimeout(ctx, 3*resendAfter)
	defer cancel()
	conn, err := dial(ctx, "udp", server)
	for i := 0; err == nil && i < len(queries); i++ {
		_, err = conn.Write(queries[i].packet)
	}
	replies, answered, buffer := make([]reply, len(queries)), make([]bool, len(queries)), make([]byte, 4096)
	for left := len(queries); err == nil && left > 0; {
		var n int
		n, err = conn.Read(buffer)
		for i := 0; err == nil && i < len(queries); i++ {
			if answered[i] {
				continue
			}
			replies[i], err = queries[i].parse(buffer[:n])
			if err == errUnrelated {
				err = nil
				continue
			} else if err == errTruncated {
				replies[i], err = askOverTCP(ctx, server, &queries[i])
			}
			answered[i] = true
			left--
		}
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("no answer")
	}
	return replies, err
}

func askOverTCP(ctx context.Context, server netip.AddrPort, q *query) (reply, error) {
	conn, err := dial(ctx, "tcp", server)
	if err != nil {
		return reply{}, err
	}
	_, err = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(q.packet))), q.packet...))
	if err != nil {
		return reply{}, err
	}
	var size uint16
	err = binary.Read(conn, binary.BigEndian, &size)
	if err != nil {
		return reply{}, err
	}
	packet := make([]byte, size)
	_, err = io.ReadFull(conn, packet)
	if err != nil {
		return reply{}, err
	}
	return q.parse(packet)
}
