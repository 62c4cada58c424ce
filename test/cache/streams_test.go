package cache_test

import (
	"bytes"
	"io"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"warmline/test/scenario"
)

// stallStreams asks for a path on many streams that have no window, and returns once each has its header.
func stallStreams(t *testing.T, p *scenario.Proxy, path string, streams int) {
	conn := p.Dial().Conn
	scenario.Must(t, conn.SetDeadline(time.Now().Add(scenario.Patience)))
	_, _ = io.WriteString(conn, http2.ClientPreface)
	framer := http2.NewFramer(conn, conn)
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize})
	_ = framer.WriteSettingsAck()
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i := range streams {
		block.Reset()
		for _, f := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":path", path}, {":authority", "a"}} {
			_ = encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: uint32(2*i + 1), BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true})
	}
	for streams > 0 {
		frame, err := framer.ReadFrame()
		scenario.Must(t, err)
		if frame.Header().Type == http2.FrameHeaders {
			streams--
		}
	}
}

func TestStalledStreamsShareWhatTheyAreSent(t *testing.T) {
	t.Parallel()
	scenario.Differs(t, "its memory is its own")
	if scenario.Race {
		t.Skip("the race detector multiplies memory")
	}
	const connections, streams, mostEach = 10, 100, 30 << 10
	for name, path := range map[string]string{
		"small entry": "/a/31000", "entry in memory": "/a/120000", "entry on disk": "/a/1000000", "file": "/file",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := start(t, newOrigin(t, sized), "proxy_cache_valid 1h; location = /file { } } http2 on; location /unused {")
			p.WriteFile("file", contentAt("/1000000"))
			p.Get(path).WantStatus(200)
			before := p.WorkerMemory("VmRSS")
			for range connections {
				stallStreams(t, p, path, streams)
			}
			each := (p.WorkerMemory("VmRSS") - before) / (connections * streams)
			t.Logf("%d bytes for each stream", each)
			if each > mostEach {
				t.Errorf("want at most %d", mostEach)
			}
		})
	}
}
