package quick

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

type connection struct {
	number   int64
	requests atomic.Int64
}

type connectionKey struct{}

// DemoBackend serves, until the process ends, a backend that says which
// connection each request came on. It returns its loopback address.
func DemoBackend(name string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	var accepted atomic.Int64
	server := &http.Server{
		ReadHeaderTimeout: time.Minute,
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, &connection{number: accepted.Add(1)})
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c := r.Context().Value(connectionKey{}).(*connection)
			fmt.Fprintf(w, "backend %s: request %d on connection %d\n", name, c.requests.Add(1), c.number)
		}),
	}
	go func() { _ = server.Serve(listener) }() // a failure shows as a 502
	return listener.Addr().String(), nil
}
