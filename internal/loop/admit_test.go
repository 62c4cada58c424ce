package loop

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestBegunWorkComesBeforeTheLineWhichKeepsItsOrder(t *testing.T) {
	const queued, begun = 3 * admitPerTurn, -1
	l, err := New(0)
	if err != nil {
		t.Fatal(err)
	}
	var served, want []int
	attach := func(name int) {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			t.Fatal(err)
		}
		c := &Conn{BeginsWork: name != begun}
		t.Cleanup(func() { c.Close(); closeFD(pair[1]) })
		if err := c.Attach(l, pair[0], HandlerFunc(func() { served = append(served, name) })); err != nil {
			t.Fatal(err)
		}
	}
	for name := range queued {
		attach(name)
	}
	for turn := range queued / admitPerTurn {
		attach(begun)
		l.wait()
		l.dispatch()
		want = append(want, begun)
		for i := range admitPerTurn {
			want = append(want, turn*admitPerTurn+i)
		}
	}
	l.closePoller()
	if !slices.Equal(served, want) {
		t.Errorf("served %v\nwant   %v", served, want)
	}
}
