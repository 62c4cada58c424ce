package allocations_test

import (
	"bufio"
	"io"
	"math"
	"runtime"
	"testing"

	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
	"warmline/test/scenario"
)

// The server is its own HTTP/2 backend here.
func TestWarmHTTP2RequestsAllocateNothing(t *testing.T) {
	scenario.Differs(t, "it looks inside the program")
	if scenario.Race {
		t.Skip("the race detector allocates, and empties pools")
	}
	for _, path := range []string{"/to-http1", "/to-http2", "/to-grpc"} {
		t.Run(path[1:], func(t *testing.T) {
			conn := serve(t, `access_log off; keepalive_requests 1000000; http2 on;
				upstream old { server `+backend(t, "\r\n\r\n", scenario.Answer(200, "0123456789abcdef"))+`; keepalive_requests 1000000; }
				upstream self { server LISTEN; keepalive_requests 1000000; }
				server {
					listen LISTEN;
					location /to-http1 { proxy_pass http://old; }
					location /to-http2 { proxy_pass http://self/end; proxy_http_version 2; }
					location /to-grpc { rewrite .* /end break; grpc_pass self; }
					location /end { add_trailer Grpc-Status 0; return 200 0123456789abcdef; }
				}`)
			block := http2.AppendPseudo(http2.AppendPseudo(nil, http2.Method, "GET"), http2.Scheme, "http")
			block = http2.AppendPseudo(http2.AppendPseudo(block, http2.Path, path), http2.Authority, "example.com")
			block = http2.AppendField(block, header.New("cookie", "a=b"))
			block = http2.AppendField(block, header.New("cookie", "c=d"))
			out, scratch, in := http2.AppendSettings([]byte(http2.Preface)), make([]byte, 1024), bufio.NewReader(conn)
			out = http2.AppendWords(out, http2.WindowUpdate, 0, 1<<30)
			const together, statusOK = 4, 0x88
			id, fewest := uint32(1), uint64(math.MaxUint64)
			var before, after runtime.MemStats
			for try := 0; try < 40 && fewest > 0; try++ {
				runtime.ReadMemStats(&before)
				for range batch / together {
					for range together {
						f := http2.Frame{Length: len(block), Type: http2.Headers, Flags: http2.EndHeaders | http2.EndStream, Stream: id}
						out = append(f.Append(out), block...)
						id += 2
					}
					_, _ = conn.Write(out)
					out = out[:0]
					for ended := 0; ended < together; {
						_, _ = io.ReadFull(in, scratch[:http2.HeaderSize])
						f := http2.ParseFrame(scratch)
						_, err := io.ReadFull(in, scratch[:f.Length])
						switch {
						case err != nil || f.Type == http2.Reset || f.Type == http2.Headers && !f.Has(http2.EndStream) && scratch[0] != statusOK:
							t.Fatalf("%+v, %v", f, err)
						case f.Stream != 0 && f.Has(http2.EndStream):
							ended++
						}
					}
				}
				runtime.ReadMemStats(&after)
				fewest = min(fewest, after.Mallocs-before.Mallocs)
			}
			if fewest != 0 {
				t.Fatalf("%d allocations in %d requests, want none", fewest, batch)
			}
		})
	}
}
