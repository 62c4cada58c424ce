package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	slowClients          = 2000 // of each kind
	streamsPerConnection = 100
	memoryCap            = 256 << 20
	slowBody             = 256 << 10
	defaultBuffers       = "proxy_buffer_size 4k; proxy_buffers 8 4k; proxy_busy_buffers_size 8k;"
	// The slow clients arrive over slowRamp, and all stay for slowStay.
	slowRamp, slowStay = 8 * time.Second, 6 * time.Second
)

var anonymousMemory = regexp.MustCompile(`RssAnon:\s+(\d+)`)

// slowCrowd has slow uploaders, slow readers and stalled HTTP/2 streams on a proxy whose memory is capped.
func (l *lab) slowCrowd() error {
	if !l.wanted.MatchString("overload/memory") {
		return nil
	}
	body := page(slowBody)
	backend, err := serveHere(func(w http.ResponseWriter, r *http.Request) {
		answer := body
		if r.URL.Path == "/16" {
			answer = page(16)
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
		_, _ = w.Write(answer)
	})
	t := &table{
		title: fmt.Sprintf("%d slow uploaders, slow readers and stalled streams each, in %d MB", slowClients, memoryCap>>20),
		head:  "`proxy_buffering`|Slow clients lost|Processes' MB at most|Others' p50 ms|Others' p99 ms|p99 ms while they arrive|The same without the proxy",
	}
	for _, buffering := range []string{"on", "off"} {
		if err == nil {
			progress("overload/memory: buffering %s", buffering)
			err = l.bearSlowCrowd(t, buffering, backend)
		}
	}
	return err
}

func (l *lab) bearSlowCrowd(t *table, buffering, backend string) error {
	group, err := newMemoryGroup(memoryCap)
	if err != nil {
		return err
	}
	defer group.remove()
	proxy, err := l.startProxy("warmline", setup{
		Backend: backend, Pool: "keepalive 64;", Connections: 16384, Enter: group.enter(),
		Server: "http2 on; proxy_buffering " + buffering + ";" + defaultBuffers + pass,
	})
	if err != nil {
		return err
	}
	defer proxy.stop()
	others := askMeanwhile(proxy.addr)
	// The backend and the clients share a core. These requests show the delay that comes from that alone.
	direct := askMeanwhile(backend)
	crowd := &crowd{addr: proxy.addr, began: time.Now()}
	defer crowd.leave()
	most := 0.0
	for time.Since(crowd.began) < slowRamp+slowStay && err == nil {
		err = crowd.step()
		most = max(most, proxy.sum("status", anonymousMemory)*1024)
		time.Sleep(crowdStep)
	}
	visits := <-others
	ms := func(visits []visit, from, to time.Duration, quantile float64) float64 {
		return latency(visits, from, to, quantile).Seconds() * 1000
	}
	end := slowRamp + slowStay
	l.report.add(t, "%s|%d|%.0f|%.1f|%.1f|%.1f|%.1f", buffering, crowd.lost.Load(), most/(1<<20),
		ms(visits, slowRamp, end, 0.5), ms(visits, slowRamp, end, 0.99), ms(visits, 0, slowRamp, 0.99), ms(<-direct, 0, slowRamp, 0.99))
	return err
}

// askMeanwhile makes small requests for as long as the slow clients are there.
func askMeanwhile(addr string) <-chan []visit {
	visits := make(chan []visit, 1)
	go func() {
		visits <- (&rush{addr: addr, request: plainRequest, reuse: true}).run(phase{200, slowRamp + slowStay})
	}()
	return visits
}

// A crowd's uploaders and readers each move slowPiece bytes a second.
type crowd struct {
	addr    string
	began   time.Time
	conns   []net.Conn
	arrived int
	lost    atomic.Int64
}

const (
	crowdStep = 50 * time.Millisecond
	slowPiece = 8 << 10
)

// step adds the clients that are due.
func (c *crowd) step() (err error) {
	for due := min(int(slowClients*time.Since(c.began)/slowRamp), slowClients); c.arrived < due && err == nil; c.arrived++ {
		err = errors.Join(
			c.add("POST / HTTP/1.1\r\nHost: bench\r\nContent-Length: 1000000\r\n\r\n", c.upload),
			c.add("GET / HTTP/1.1\r\nHost: bench\r\n\r\n", c.download))
		if err == nil && c.arrived%streamsPerConnection == 0 {
			err = c.add(stalledStreams(), c.watchStreams)
		}
	}
	return err
}

// add connects with a real network's segments. Loopback's would give each socket megabytes of buffer.
func (c *crowd) add(opening string, behave func(net.Conn)) error {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400)
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, slowPiece)
		})
	}}
	conn, err := dialer.Dial("tcp", c.addr)
	if err != nil {
		return err
	}
	c.conns = append(c.conns, conn)
	_, err = io.WriteString(conn, opening)
	go behave(conn)
	return err
}

func (c *crowd) upload(conn net.Conn) {
	c.trickle(conn.Write)
}

func (c *crowd) download(conn net.Conn) {
	status := make([]byte, len("HTTP/1.1 200"))
	if _, err := io.ReadFull(conn, status); err != nil || string(status) != "HTTP/1.1 200" {
		c.lost.Add(1)
		return
	}
	c.trickle(func(piece []byte) (int, error) { return io.ReadFull(conn, piece) })
}

func (c *crowd) trickle(move func(piece []byte) (int, error)) {
	for piece := make([]byte, slowPiece); ; time.Sleep(time.Second) {
		if _, err := move(piece); err != nil {
			c.lost.Add(1)
			return
		}
	}
}

// stalledStreams opens a connection whose streams' windows never open.
func stalledStreams() string {
	out := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(out, nil)
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize})
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i := range uint32(streamsPerConnection) {
		block.Reset()
		for _, field := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":path", "/"}, {":authority", "bench"}} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true})
	}
	return out.String()
}

// watchStreams counts each stream as lost, except from its 200 until it is reset or the connection ends.
func (c *crowd) watchStreams(conn net.Conn) {
	framer := http2.NewFramer(nil, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	c.lost.Add(streamsPerConnection)
	for {
		frame, err := framer.ReadFrame()
		switch f := frame.(type) {
		case *http2.MetaHeadersFrame:
			if f.PseudoValue("status") == "200" {
				c.lost.Add(-1)
			}
		case *http2.RSTStreamFrame:
			c.lost.Add(1)
		}
		if err != nil {
			c.lost.Add(streamsPerConnection)
			return
		}
	}
}

func (c *crowd) leave() {
	for _, conn := range c.conns {
		_ = conn.Close()
	}
}
