package tlsconn

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"warmline/internal/loop"
	"warmline/test/certs"
	"warmline/test/scenario"
)

var serverConfig = &tls.Config{Certificates: []tls.Certificate{certs.SelfSigned("test").TLS()}, DynamicRecordSizingDisabled: true}

// A tap lets a test hold back what a client has encrypted.
type tap struct {
	net.Conn
	held *bytes.Buffer
}

func (t *tap) Write(p []byte) (int, error) {
	if t.held != nil {
		return t.held.Write(p)
	}
	return t.Conn.Write(p)
}

// A pair is our side on a loop, and a client on an ordinary socket.
type pair struct {
	loop   *loop.Loop
	socket loop.Conn
	client *tls.Conn
	tap    tap
}

func newPair(t *testing.T, version uint16) *pair {
	l, err := loop.New(0)
	fds, socketErr := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil || socketErr != nil {
		t.Fatal(err, socketErr)
	}
	go l.Run()
	far := os.NewFile(uintptr(fds[1]), "client")
	defer far.Close()
	p, done := &pair{loop: l}, make(chan error)
	p.tap.Conn, err = net.FileConn(far)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = p.tap.Close()
		l.Call(p.socket.Close)
		l.Stop()
	})
	l.Post(func() {
		l.Go(loop.JobFunc(func(task *loop.Task) {
			c := new(Conn)
			err := p.socket.Attach(l, fds[0], task)
			if err == nil {
				err = c.Accept(task, &p.socket, serverConfig, &NewQueues(1)[0], l.After(time.Minute))
			}
			p.socket.Layer = c
			p.socket.Handler = nil
			done <- err
		}))
	})
	p.client = tls.Client(&p.tap, &tls.Config{InsecureSkipVerify: true, MaxVersion: version})
	if err, ours := p.client.Handshake(), <-done; err != nil || ours != nil {
		t.Fatal(err, ours)
	}
	return p
}

// drain reads as an event handler does: for as long as the socket says that there may be more.
func (p *pair) drain(size int) (got []byte, err error) {
	p.loop.Call(func() {
		p.socket.Poll()
		for room := make([]byte, size); err == nil && p.socket.Readable(); {
			var n int
			n, err = p.socket.TryRead(room)
			got = append(got, room[:n]...)
		}
	})
	return got, err
}

// crypto/tls does not promise to carry on after a temporary error, and everything here rests on it.
func TestReadResumesWhereverTheStreamIsCut(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		p := newPair(t, version)
		p.tap.held = new(bytes.Buffer)
		rapid.Check(t, func(t *rapid.T) {
			var sent, got []byte
			for i, size := range rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 9), rapid.IntRange(1, 40000)), 1, 4).Draw(t, "writes") {
				sent = append(sent, bytes.Repeat([]byte{byte(i)}, size)...)
				_, _ = p.client.Write(sent[len(sent)-size:])
			}
			for p.tap.held.Len() > 0 {
				_, _ = p.tap.Conn.Write(p.tap.held.Next(rapid.SampledFrom([]int{1, 4, 5, 23, 9000, 50000}).Draw(t, "piece")))
				more, err := p.drain(rapid.SampledFrom([]int{3, 4096, MaxRecord, 70000}).Draw(t, "room"))
				got = append(got, more...)
				if err != nil && err != loop.ErrAgain {
					t.Fatal(err)
				}
			}
			if !bytes.Equal(got, sent) {
				t.Fatalf("read %d bytes of %d, or the wrong ones", len(got), len(sent))
			}
		})
	}
}

func TestIdleConnectionHoldsNoCoroutineOrBuffer(t *testing.T) {
	p := newPair(t, tls.VersionTLS13)
	_, _ = io.WriteString(p.client, "request")
	if got, _ := p.drain(4096); string(got) != "request" {
		t.Fatalf("read %q", got)
	}
	p.loop.Call(func() {
		if c := p.socket.Layer.(*Conn); c.in.Bytes() != nil || c.out.Bytes() != nil {
			t.Error("an idle connection holds a buffer")
		}
	})
	stacks := make([]byte, 1<<20)
	if text := string(stacks[:runtime.Stack(stacks, true)]); strings.Contains(text, "crypto/tls.") {
		t.Errorf("something still waits in crypto/tls:\n%s", text)
	}
}

func TestWriteStopsAtAFullSocketAndLosesNothing(t *testing.T) {
	p := newPair(t, tls.VersionTLS13)
	head, body := []byte("head"), bytes.Repeat([]byte("0123456789"), 1<<19)
	var taken int
	p.loop.Call(func() {
		taken, _ = p.socket.TryWrite(head, body, false)
		if n, err := p.socket.TryWrite(head, nil, false); n != 0 || err != loop.ErrAgain || p.socket.Writable() {
			t.Errorf("a second write took %d bytes, with %v", n, err)
		}
	})
	got := make([]byte, taken)
	if _, err := io.ReadFull(p.client, got); err != nil || taken >= len(body) || !bytes.Equal(got, append(head, body...)[:taken]) {
		t.Errorf("%d bytes were taken, and reading them gave %v or other bytes", taken, err)
	}
}

func TestAllocationsOfAnExchange(t *testing.T) {
	p := newPair(t, tls.VersionTLS13)
	message, room := make([]byte, 2048), make([]byte, 4096)
	p.loop.Call(func() {
		got := testing.AllocsPerRun(200, func() {
			_, _ = p.client.Write(message[:100])
			p.socket.Poll()
			_, _ = p.socket.TryRead(room)
			_, _ = p.socket.TryWrite(message[:200], message[200:], false)
			_, _ = io.ReadFull(p.client, message)
		})
		// crypto/tls allocates once for each record that it reads, here on both sides.
		if got > 2 && !scenario.Race {
			t.Errorf("%v allocations, want 2", got)
		}
	})
}
