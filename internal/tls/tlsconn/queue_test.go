package tlsconn

import (
	"io"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/test/scenario"
)

// A crowd is clients in a queue whose threads are all taken, until the test frees them.
type crowd struct {
	t     *testing.T
	loop  *loop.Loop
	queue *Queue
	free  chan struct{}
	ends  chan ending
	peers []int
}

type ending struct {
	client int
	err    error
}

func newCrowd(t *testing.T, connections int) *crowd {
	l, err := loop.New(0)
	scenario.Must(t, err)
	l.Budget = connections
	go l.Run()
	t.Cleanup(l.Stop)
	c := &crowd{t: t, loop: l, queue: &NewQueues(1)[0], free: make(chan struct{}), ends: make(chan ending, 100)}
	l.Call(func() {
		for range offloadsPerLoop {
			l.Go(loop.JobFunc(func(task *loop.Task) { _ = c.queue.Compute(task, func() { <-c.free }) }))
		}
	})
	return c
}

func (c *crowd) arrive(s stage, timeout time.Duration) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	scenario.Must(c.t, err)
	c.t.Cleanup(func() { _ = unix.Close(fds[1]) })
	client := len(c.peers)
	c.peers = append(c.peers, fds[1])
	c.loop.Call(func() {
		c.loop.Go(loop.JobFunc(func(task *loop.Task) {
			var socket loop.Conn
			defer socket.Close()
			err := socket.Attach(c.loop, fds[0], task)
			if err == nil {
				err = c.queue.wait(task, &socket, s, c.loop.After(timeout))
			}
			c.ends <- ending{client, err}
		}))
	})
}

func (c *crowd) want(err error, clients ...int) {
	c.t.Helper()
	for _, client := range clients {
		select {
		case got := <-c.ends:
			if got != (ending{client, err}) {
				c.t.Fatalf("got %v, want client %d with %v", got, client, err)
			}
		case <-time.After(scenario.Patience):
			c.t.Fatalf("client %d still waits", client)
		}
	}
}

func (c *crowd) wantUnserved(want metric.Outcomes) {
	c.t.Helper()
	var got metric.Summary
	c.loop.Call(func() { got.Add(&c.queue.Unserved, c.loop.Now()) })
	if got.Total != want {
		c.t.Fatalf("the unserved are %v, want %v", got.Total, want)
	}
}

// setWait makes the hellos seem to have waited so long, whatever the machine's load.
func (c *crowd) setWait(wait time.Duration) {
	c.loop.Call(func() {
		c.queue.backlog = false
		for w := range c.queue.waiting[unanswered].All {
			w.since = c.loop.Now() - wait
		}
	})
}

func TestQueueServesInOrderAndDropsClientsThatLeave(t *testing.T) {
	c := newCrowd(t, 0)
	for range 4 {
		c.arrive(unanswered, time.Hour)
	}
	c.setWait(metric.Patience)
	scenario.Must(t, unix.Shutdown(c.peers[1], unix.SHUT_WR))
	c.want(io.EOF, 1)
	c.wantUnserved(metric.Outcomes{metric.GaveUp: 1})
	c.arrive(begun, time.Hour)
	c.want(nil, 4)
	c.arrive(unanswered, time.Millisecond)
	c.want(loop.ErrTimeout, 5)
	c.setWait(-time.Hour)
	close(c.free)
	c.want(nil, 0, 2, 3)
}

func TestBacklogIsServedNewestFirstAndBounded(t *testing.T) {
	c := newCrowd(t, 8)
	for range 7 {
		c.arrive(unanswered, time.Hour)
		c.setWait(-time.Hour)
	}
	c.setWait(2 * backlogAge)
	for range 3 {
		c.arrive(unanswered, time.Hour)
	}
	c.want(ErrOverload, 0, 1, 2, 3, 4)
	c.wantUnserved(metric.Outcomes{metric.Dropped: 5})
	close(c.free)
	c.want(nil, 9, 8, 7, 6, 5)
}

func FuzzScanHello(f *testing.F) {
	start := slices.Concat(make([]byte, 43), []byte{0, 0, 2, 0x13, 1, 1, 0})
	f.Add(append(start, 0, 5, 0, 1, 0, 1, 2))
	f.Fuzz(func(t *testing.T, record []byte) {
		if got := scanHello(record).maxFragment; !slices.Contains([]int32{0, 512, 1024, 2048, 4096}, got) {
			t.Errorf("got records of %d bytes", got)
		}
	})
}
