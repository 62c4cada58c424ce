package http2_test

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"warmline/test/scenario"
)

// startGuarded returns a proxy, and a check that it still serves and has not grown.
func startGuarded(t *testing.T) (p *scenario.Proxy, unharmed func()) {
	scenario.Differs(t, "its limits are its own")
	p = scenario.Config[struct{}]{Files: map[string]string{"big": strings.Repeat("x", 8<<20)}, HTTP: `
		http2 on; keepalive_requests 10000000; lingering_time 1s;
		server { listen {{listen}}; location = /ok { return 200 ok; } location /held { proxy_pass http://{{listen}}/ok; } }
		server { listen {{listen "short-timeout"}}; send_timeout 200ms; }
		server { listen {{listen "brief"}}; client_header_timeout 1s; keepalive_timeout 200ms; }`}.Start(t)
	before := p.WorkerMemory("VmHWM")
	return p, func() {
		t.Helper()
		fetch(t, newClient(t), "http://"+p.Addr()+"/ok", nil)
		if grown := p.WorkerMemory("VmHWM") - before; grown > 24<<20 && !scenario.Race {
			t.Errorf("the worker has grown by %d MB", grown>>20)
		}
	}
}

// inBulk sends what f writes in few packets, as fast as a flood would come.
func (w *wire) inBulk(f func()) {
	framer, buffer := w.Framer, bufio.NewWriterSize(w.conn, 1<<20)
	w.Framer = http2.NewFramer(buffer, nil)
	f()
	w.Framer, _ = framer, buffer.Flush()
}

func TestFloodsEndTheConnection(t *testing.T) {
	t.Parallel()
	p, unharmed := startGuarded(t)
	open := func(w *wire) { w.head(1, false, request("POST", "/held")...) }
	unfinished := func(w *wire) { _ = w.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte{0x82}}) }
	for name, flood := range map[string]struct {
		first func(*wire)
		each  func(w *wire, id uint32)
	}{
		"resets":             {nil, func(w *wire, id uint32) { w.get(id, "/held"); _ = w.WriteRSTStream(id, http2.ErrCodeCancel) }},
		"provoked resets":    {nil, func(w *wire, id uint32) { w.get(id, "/held"); _ = w.WriteWindowUpdate(id, 1<<31-1) }},
		"too many streams":   {nil, func(w *wire, id uint32) { w.head(id, false, request("POST", "/held")...) }},
		"PING":               {nil, func(w *wire, _ uint32) { _ = w.WritePing(false, [8]byte{}) }},
		"SETTINGS":           {nil, func(w *wire, _ uint32) { _ = w.WriteSettings() }},
		"PRIORITY":           {nil, func(w *wire, id uint32) { _ = w.WritePriority(id+2, http2.PriorityParam{StreamDep: id}) }},
		"WINDOW_UPDATE":      {nil, func(w *wire, _ uint32) { _ = w.WriteWindowUpdate(0, 1) }},
		"unknown frames":     {nil, func(w *wire, _ uint32) { _ = w.WriteRawFrame(0xee, 0, 0, nil) }},
		"empty DATA":         {open, func(w *wire, _ uint32) { _ = w.WriteData(1, false, nil) }},
		"empty CONTINUATION": {unfinished, func(w *wire, _ uint32) { _ = w.WriteContinuation(1, false, nil) }},
		"long CONTINUATION":  {unfinished, func(w *wire, _ uint32) { _ = w.WriteContinuation(1, false, make([]byte, 100)) }},
	} {
		t.Run(name, func(t *testing.T) {
			w := dial(t, p.Addr())
			w.inBulk(func() {
				if flood.first != nil {
					flood.first(w)
				}
				for i := range uint32(10000) {
					flood.each(w, 2*i+1)
				}
			})
			w.wantGoAway(http2.ErrCodeEnhanceYourCalm)
		})
	}
	unharmed()
	p.WaitFor("error.log", "http2 flood detected")
}

func TestHPACKBombEndsTheConnection(t *testing.T) {
	t.Parallel()
	p, unharmed := startGuarded(t)
	w := dial(t, p.Addr())
	block := append(w.encode(request("GET", "/ok", "x="+strings.Repeat("a", 3900))...), bytes.Repeat([]byte{0xbe}, 12000)...)
	_ = w.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block, EndHeaders: true, EndStream: true})
	w.wantGoAway(http2.ErrCodeEnhanceYourCalm)
	unharmed()
}

func TestWindowsHeldShutCostLittleAndTimeOut(t *testing.T) {
	t.Parallel()
	p, unharmed := startGuarded(t)
	shut := http2.Setting{ID: http2.SettingInitialWindowSize}
	held, timed := dial(t, p.Addr(), shut), dial(t, p.AddrOf("short-timeout"), shut)
	for i := range uint32(128) {
		held.get(2*i+1, "/big")
		held.wantStatus("200")
	}
	timed.get(1, "/big")
	if next[*http2.RSTStreamFrame](timed) == nil {
		t.Fatal("the stream was not reset")
	}
	unharmed()
}

func TestClientThatDoesNotReadIsCutOff(t *testing.T) {
	t.Parallel()
	p, unharmed := startGuarded(t)
	w := dial(t, p.AddrOf("short-timeout"), http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	_ = w.WriteWindowUpdate(0, 1<<30)
	for i := range uint32(8) {
		w.get(2*i+1, "/big")
	}
	p.WaitFor("error.log", "timed out .* while processing HTTP/2 connection")
	unharmed()
}

func TestUnfinishedHeaderTimesOut(t *testing.T) {
	t.Parallel()
	p, _ := startGuarded(t)
	w := dial(t, p.AddrOf("brief"))
	_ = w.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte{0x82}})
	w.wantGoAway(http2.ErrCodeNo)
}

func TestHonestCancellationsAreNoFlood(t *testing.T) {
	t.Parallel()
	p, _ := startGuarded(t)
	w := dial(t, p.Addr())
	for id := uint32(1); id < 4000; id += 4 {
		w.inBulk(func() {
			w.get(id, "/none")
			_ = w.WriteRSTStream(id, http2.ErrCodeCancel)
			w.get(id+2, "/ok")
		})
		w.wantStatus("200")
	}
}

func TestLateWindowUpdatesAreNoFlood(t *testing.T) {
	t.Parallel()
	p, _ := startGuarded(t)
	w := dial(t, p.Addr(), http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	_ = w.WriteWindowUpdate(0, 1<<30)
	w.get(1, "/big")
	size := 0
	for f := next[*http2.DataFrame](w); f != nil && !f.StreamEnded(); f = next[*http2.DataFrame](w) {
		size += int(f.Length)
	}
	w.inBulk(func() {
		for range size / 1024 {
			_ = w.WriteWindowUpdate(0, 1024)
		}
		w.get(3, "/ok")
	})
	w.wantStatus("200")
}
