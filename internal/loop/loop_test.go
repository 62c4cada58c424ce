package loop

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTimersFireOnceAtTheirLastDeadline(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := &Loop{now: 1}
		timers, due := make([]Timer, 5), make([]Instant, 5)
		for i := range timers {
			timers[i].Init(l, HandlerFunc(func() {
				if due[i] == Never || due[i] > l.now {
					t.Fatalf("timer %d fired at %d, but is due at %d", i, l.now, due[i])
				}
				due[i] = Never
			}))
		}
		for range 60 {
			i := rapid.IntRange(0, len(timers)-1).Draw(t, "timer")
			switch rapid.IntRange(0, 5).Draw(t, "action") {
			case 0:
				due[i] = Never
				timers[i].Cancel()
			case 1:
				due[i] = Never
				timers[i].Set(Never)
			case 2:
				l.now += Instant(rapid.IntRange(1, 10).Draw(t, "step"))
				l.fireTimers()
				if slices.ContainsFunc(due, func(at Instant) bool { return at != Never && at <= l.now }) {
					t.Fatalf("at %d, timers are overdue: %v", l.now, due)
				}
			case 3:
				l.correctEarliest()
				if at := l.timers.earliest(); at != Never && !slices.Contains(due, at) {
					t.Fatalf("the loop would wake at %d for none of %v", at, due)
				}
			default:
				due[i] = l.After(Instant(rapid.IntRange(1, 20).Draw(t, "delay")))
				timers[i].Set(due[i])
			}
		}
	})
}

func quietLoop() *Loop {
	l := &Loop{now: 1}
	l.tidy.Init(l, HandlerFunc(l.releaseSurplus))
	return l
}

func TestBufferIsAQueue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := quietLoop()
		var b Buffer
		var want []byte
		for i := range 40 {
			p := bytes.Repeat([]byte{byte(i)}, rapid.IntRange(0, 3000).Draw(t, "size"))
			switch rapid.IntRange(0, 3).Draw(t, "action") {
			case 0:
				b.Append(l, p)
				want = append(want, p...)
			case 1:
				b.End(l, append(b.Begin(l, 100), p...))
				want = append(want, p...)
			case 2:
				n := min(len(p), len(want))
				b.Consume(n)
				want = want[n:]
			default:
				b.Shrink(l)
			}
			if !bytes.Equal(b.Bytes(), want) {
				t.Fatalf("step %d: the content differs", i)
			}
		}
	})
}

func TestArenaStringsDoNotOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var a Arena
		a.Init(quietLoop())
		var got, want []string
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, 3000), 1, 20).Draw(t, "sizes") {
			text := strings.Repeat(string(rune('a'+i)), size)
			outer := append(a.Begin(10), text...)
			inner := a.Join("<", text[:size/2], ">")
			got = append(got, inner, a.End(append(outer, '!')))
			want = append(want, "<"+text[:size/2]+">", text+"!")
		}
		if !slices.Equal(got, want) {
			t.Fatal("a string has changed")
		}
	})
}

func TestAPanicEndsOnlyItsTask(t *testing.T) {
	l, err := New(0)
	if err != nil {
		t.Fatal(err)
	}
	events := make(chan string, 4)
	l.Report = func(err error) { events <- strings.SplitN(err.Error(), "\n", 2)[0] }
	go l.Run()
	defer l.Stop()
	l.Post(func() { panic("in a handler") })
	l.Post(func() {
		l.Go(JobFunc(func(t *Task) { Computing.RunAlways(t, func() { panic("offloaded") }) }))
		l.Go(JobFunc(func(t *Task) {
			t.Sleep(l.After(time.Millisecond))
			t.Yield()
			events <- "still running"
		}))
	})
	got := []string{<-events, <-events, <-events}
	slices.Sort(got)
	if !slices.Equal(got, []string{"panic: in a handler", "panic: panic: offloaded", "still running"}) {
		t.Fatalf("got %q", got)
	}
}
