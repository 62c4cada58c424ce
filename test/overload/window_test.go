package overload_test

import (
	"testing"

	"golang.org/x/net/http2"

	"warmline/internal/h2conn"
	"warmline/test/scenario"
)

const baseWindow = 64 << 10

// An uploader uses up its streams' windows, and then waits for more, as a distant client must.
type uploader struct {
	*h2Client
	// windows has the connection's under 0.
	windows map[uint32]int
}

func newUploader(t *testing.T, addr string) *uploader {
	return &uploader{dialHTTP2(t, addr), map[uint32]int{0: baseWindow - 1}}
}

// widen sends a body until its window has become that wide, or has had ample time to.
func (u *uploader) widen(id uint32, wanted int) {
	u.request(id, "POST", "/")
	u.windows[id] = baseWindow - 1
	for sent := 0; sent < 2*wanted && u.windows[id] < wanted*3/4; {
		for u.windows[id] > 0 && u.windows[0] > 0 {
			n := min(u.windows[id], u.windows[0], 16<<10)
			scenario.Must(u.t, u.WriteData(id, false, []byte(noise[:n])))
			u.windows[id] -= n
			u.windows[0] -= n
			sent += n
		}
		for u.windows[id] == 0 || u.windows[0] == 0 {
			if update, ok := u.next().(*http2.WindowUpdateFrame); ok {
				u.windows[update.StreamID] += int(update.Increment)
			}
		}
	}
}

func TestUploadWindowsGrowWithinABound(t *testing.T) {
	scenario.Differs(t, "nginx's window is client_body_buffer_size")
	t.Parallel()
	for _, buffering := range []string{"on", "off"} {
		t.Run(buffering, func(t *testing.T) {
			p := start(t, config{HTTP: `server { listen {{listen}}; http2 on; client_max_body_size 0;
				location / { proxy_pass http://{{.Addr}}; proxy_request_buffering ` + buffering + `; } }`}, scenario.Serve(t, answerLength))
			const streams = 8
			u := newUploader(t, p.Addr())
			for i := range uint32(streams) {
				u.widen(2*i+1, 1<<20)
			}
			total := 0
			for i := range uint32(streams) {
				total += u.windows[2*i+1]
			}
			if total < 1<<20 || total > h2conn.SessionGrowth+streams*2*baseWindow {
				t.Errorf("the windows are %v", u.windows)
			}
		})
	}
}
