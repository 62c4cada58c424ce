package otel

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/wire/otlp"
)

const (
	// fullBatch ends a batch whatever batch_size says. Collectors take 4 MB by default.
	fullBatch = 1 << 20
	// maxCalls limits the exports that are under way at once.
	maxCalls = 8
	// lastCalls is how long the spans that are left may hold up the worker's exit.
	lastCalls = 2 * time.Second
	// complaintInterval is the least time between two lines of the error log.
	complaintInterval = time.Minute
)

// What becomes of a span. These index the metric's values.
const (
	exported = iota
	failed
	dropped
)

// An exporter gathers spans into batches on the loops, and sends them from goroutines of its own.
// It outlives a reload that leaves its settings alone.
type exporter struct {
	*exportSettings
	rt      *engine.Runtime
	results *metric.Counter
	lanes   []*lane
	// ready has room for every batch that the lanes may have pending, so a loop never waits for it.
	ready chan batch

	starting sync.Once
	// stop is nil until the exporter has started.
	stop func()
	// quietUntil is when the next complaint may be logged, in seconds since 1970.
	quietUntil atomic.Int64
}

// A lane is one loop's batches. Others lock it only to take a batch or to give one back.
type lane struct {
	loop *loop.Loop

	mu sync.Mutex
	// spans holds count spans, for the next batch.
	spans []byte
	count int
	// pending counts the batches that wait or are being sent.
	pending int
	spare   [][]byte
	// overflowed tells that a span was dropped since the last interval.
	overflowed bool
	closed     bool
}

type batch struct {
	from  *lane
	spans []byte
	count int
}

func keepExporter(b *engine.Builder, s *exportSettings) *exporter {
	results := b.Metric(metric.Spec{
		Name: "otel_spans_total", Help: "Spans, by whether the collector got them.",
		Label: "result", Values: []string{exported: "exported", failed: "failed", dropped: "dropped"},
	})
	e := engine.Keep(b, fmt.Sprintf("%#v", *s), func() *exporter { return &exporter{exportSettings: s, rt: b.Runtime, results: results} })
	b.OnStart(func() { e.starting.Do(e.start) })
	return e
}

func (e *exporter) start() {
	for _, l := range e.rt.Loops {
		e.lanes = append(e.lanes, &lane{loop: l})
	}
	e.ready = make(chan batch, len(e.lanes)*e.batchCount)
	to := newCollector(e.exportSettings)
	calls, abandonCalls := context.WithCancel(context.Background())
	var senders sync.WaitGroup
	for range min(cap(e.ready), maxCalls) {
		senders.Go(func() {
			for b := range e.ready {
				e.send(calls, to, b)
			}
		})
	}
	closing := make(chan struct{})
	go e.sendPeriodically(closing)
	e.stop = func() {
		close(closing)
		deadline := time.AfterFunc(lastCalls, abandonCalls)
		senders.Wait()
		deadline.Stop()
		abandonCalls()
		to.close()
	}
}

// Close implements [engine.Kept]. It sends what is left.
func (e *exporter) Close() {
	if e.stop != nil {
		e.stop()
	}
}

// add is called on a loop. It drops the span if the collector is behind.
func (e *exporter) add(on *loop.Loop, span *otlp.Span) {
	l := e.lanes[on.ID]
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending == e.batchCount || l.closed {
		l.overflowed = true
		e.results.Add(on.ID, dropped, 1)
		return
	}
	l.spans = span.AppendTo(l.spans)
	l.count++
	if l.count == e.batchSize || len(l.spans) >= fullBatch {
		e.ready <- l.takeBatch()
	}
}

// takeBatch needs the lock.
func (l *lane) takeBatch() batch {
	b := batch{l, l.spans, l.count}
	l.pending++
	l.count = 0
	l.spans = nil
	if last := len(l.spare) - 1; last >= 0 {
		l.spans = l.spare[last]
		l.spare = l.spare[:last]
	}
	return b
}

func (e *exporter) sendPeriodically(closing <-chan struct{}) {
	ticker := time.NewTicker(e.interval)
	defer ticker.Stop()
	defer close(e.ready)
	for last := false; !last; {
		select {
		case <-ticker.C:
		case <-closing:
			last = true
		}
		for _, l := range e.lanes {
			e.flush(l, last)
		}
	}
}

func (e *exporter) flush(l *lane, last bool) {
	l.mu.Lock()
	if l.count > 0 {
		e.ready <- l.takeBatch()
	}
	overflowed := l.overflowed
	l.overflowed = false
	l.closed = last
	l.mu.Unlock()
	if overflowed {
		e.complain("it does not keep up; if it is well, raise batch_count")
	}
}

func (e *exporter) send(ctx context.Context, to *collector, b batch) {
	result := exported
	err := to.export(ctx, e.source.Request(b.spans))
	if err != nil {
		result = failed
		e.complain(err.Error())
	}
	l := b.from
	l.mu.Lock()
	l.pending--
	l.spare = append(l.spare, b.spans[:0])
	l.mu.Unlock()
	l.loop.Post(func() { e.results.Add(l.loop.ID, result, int64(b.count)) })
}

func (e *exporter) complain(why string) {
	now, quietUntil := time.Now(), e.quietUntil.Load()
	if now.Unix() < quietUntil {
		return
	}
	if first := e.quietUntil.CompareAndSwap(quietUntil, now.Add(complaintInterval).Unix()); first {
		e.rt.ErrorLog().Printf(logging.Error, "spans for the OTel collector at %s are being lost: %s", e.endpoint, why)
	}
}
