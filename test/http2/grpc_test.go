package http2_test

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"warmline/test/scenario"
)

type message = wrapperspb.BytesValue

// A service answers by the method's name. It reports how each call of Wait ended.
type service struct {
	Addr  string
	waits chan error
}

func (s *service) Wait(stream grpc.ServerStream) error {
	_, limited := stream.Context().Deadline()
	if err := stream.SendMsg(&message{Value: []byte(map[bool]string{true: "deadline"}[limited])}); err != nil {
		return err
	}
	<-stream.Context().Done()
	s.waits <- stream.Context().Err()
	return status.FromContextError(stream.Context().Err()).Err()
}

func (s *service) serve(stream grpc.ServerStream) (err error) {
	method, _ := grpc.MethodFromServerStream(stream)
	incoming, _ := metadata.FromIncomingContext(stream.Context())
	var in, all message
	switch method {
	case "/test/Wait":
		return s.Wait(stream)
	case "/test/Refuse":
		return status.Error(codes.PermissionDenied, "not today")
	}
	stream.SetTrailer(metadata.MD{"x-seen": incoming.Get("x-set")})
	for err = stream.RecvMsg(&in); err == nil; err = stream.RecvMsg(&in) {
		switch method {
		case "/test/Echo":
			_ = stream.SendMsg(&in)
		case "/test/Spell":
			for _, b := range in.Value {
				_ = stream.SendMsg(&message{Value: []byte{b}})
			}
			return status.Error(codes.DataLoss, "no more")
		default:
			all.Value = append(all.Value, in.Value...)
		}
	}
	if method == "/test/Join" {
		return stream.SendMsg(&all)
	}
	return nil
}

func startGRPC(t *testing.T) (*grpc.ClientConn, *service) {
	t.Parallel()
	s := &service{Addr: scenario.FreeAddr(t), waits: make(chan error, 1)}
	listener, err := net.Listen("tcp", s.Addr)
	scenario.Must(t, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return s.serve(stream) }))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	p := scenario.Start(t, `upstream app { server {{.Addr}}; }
		server {
			listen {{listen}}; http2 on; client_max_body_size 0;
			location / { grpc_pass grpc://app; grpc_set_header X-Set $request_method; }
			location /down { grpc_pass {{listen "nothing"}}; }
		}`, s)
	conn, err := grpc.NewClient("passthrough:///"+p.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	scenario.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn, s
}

func call(ctx context.Context, t *testing.T, conn *grpc.ClientConn, method string, parts ...string) grpc.ClientStream {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/test/"+method)
	scenario.Must(t, err)
	for _, part := range parts {
		scenario.Must(t, stream.SendMsg(&message{Value: []byte(part)}))
	}
	return stream
}

func wantMessage(t *testing.T, stream grpc.ClientStream, want string) {
	t.Helper()
	var got message
	if err := stream.RecvMsg(&got); err != nil || string(got.Value) != want {
		t.Fatalf("%.20q, %v; want %.20q", got.Value, err, want)
	}
}

func wantCode(t *testing.T, err error, want codes.Code, text string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != want || !strings.Contains(s.Message(), text) {
		t.Fatalf("%v, want %v: %s", err, want, text)
	}
}

func TestGRPCUnary(t *testing.T) {
	conn, _ := startGRPC(t)
	together(22, func(i int) {
		var reply message
		var trailer metadata.MD
		sent := noise(i, 1<<i)
		err := conn.Invoke(t.Context(), "/test/Echo", &message{Value: []byte(sent)}, &reply, grpc.Trailer(&trailer))
		if err != nil || string(reply.Value) != sent || strings.Join(trailer["x-seen"], "") != "POST" {
			t.Errorf("%d bytes: %v, trailer %v", len(sent), err, trailer)
		}
	})
}

func TestGRPCErrorStatuses(t *testing.T) {
	conn, _ := startGRPC(t)
	wantCode(t, conn.Invoke(t.Context(), "/test/Refuse", &message{}, &message{}), codes.PermissionDenied, "not today")
	wantCode(t, conn.Invoke(t.Context(), "/down/Echo", &message{}, &message{}), codes.Unavailable, "502")
}

func TestGRPCServerStreamEndsWithItsStatus(t *testing.T) {
	conn, _ := startGRPC(t)
	stream := call(t.Context(), t, conn, "Spell", "abc")
	scenario.Must(t, stream.CloseSend())
	for _, letter := range "abc" {
		wantMessage(t, stream, string(letter))
	}
	wantCode(t, stream.RecvMsg(&message{}), codes.DataLoss, "no more")
}

func TestGRPCClientStream(t *testing.T) {
	conn, _ := startGRPC(t)
	stream := call(t.Context(), t, conn, "Join", "a", noise(1, 1<<20), "c")
	scenario.Must(t, stream.CloseSend())
	wantMessage(t, stream, "a"+noise(1, 1<<20)+"c")
}

func TestGRPCBidirectionalStream(t *testing.T) {
	conn, _ := startGRPC(t)
	stream := call(t.Context(), t, conn, "Echo")
	for i := range 20 { // each message waits for the answer to the last
		scenario.Must(t, stream.SendMsg(&message{Value: []byte(noise(i, 1<<i))}))
		wantMessage(t, stream, noise(i, 1<<i))
	}
	go func() { // and then both ways at once
		for i := range 100 {
			_ = stream.SendMsg(&message{Value: []byte(noise(i, 50000))})
		}
		_ = stream.CloseSend()
	}()
	for i := range 100 {
		wantMessage(t, stream, noise(i, 50000))
	}
	if err := stream.RecvMsg(&message{}); err != io.EOF {
		t.Fatal(err)
	}
}

func TestGRPCCancellationReachesTheServer(t *testing.T) {
	conn, s := startGRPC(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	wantMessage(t, call(ctx, t, conn, "Wait"), "deadline")
	cancel()
	if <-s.waits != context.Canceled {
		t.Fatal("the server's call was not cancelled")
	}
	scenario.Must(t, conn.Invoke(t.Context(), "/test/Echo", &message{}, &message{}))
}

func TestGRPCDeadlineEndsTheCall(t *testing.T) {
	scenario.Differs(t, "if the server's timer is first, its CANCEL becomes INTERNAL_ERROR")
	conn, _ := startGRPC(t)
	scenario.Must(t, conn.Invoke(t.Context(), "/test/Echo", &message{}, &message{}))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	wantCode(t, conn.Invoke(ctx, "/test/Wait", &message{}, &message{}), codes.DeadlineExceeded, "")
}

func TestGRPCServersCancelReachesTheClient(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "it answers 502, or INTERNAL_ERROR once the response has begun")
	origin := scripted(t, func(w *wire, _ int) {
		for f := next[*http2.MetaHeadersFrame](w); f != nil; f = next[*http2.MetaHeadersFrame](w) {
			if f.PseudoValue("path") == "/begun" {
				w.head(f.StreamID, false, ":status=200")
			}
			_ = w.WriteRSTStream(f.StreamID, http2.ErrCodeCancel)
		}
	})
	p := scenario.Start(t, `server { listen {{listen}}; http2 on; location / { grpc_pass {{.Addr}}; } }`, origin)
	for _, path := range []string{"/unanswered", "/begun"} {
		client := dial(t, p.Addr())
		client.get(1, path)
		if f := next[*http2.RSTStreamFrame](client); f == nil || f.ErrCode != http2.ErrCodeCancel {
			t.Fatalf("%s ended with %+v, want CANCEL", path, f)
		}
	}
}
