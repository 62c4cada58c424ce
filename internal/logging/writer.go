package logging

import "sync"

// A writer is the one goroutine of a log. It runs only while there is something to write.
type writer struct {
	// pass writes all that was waiting when it was called.
	pass func()
	// These count requests for a pass. The goroutine runs while they differ.
	asked, done uint64
}

// writers guards every writer's counts. It is taken once for a batch, and never held during a write.
var writers struct {
	sync.Mutex
	running int
}

var passEnded = sync.NewCond(&writers)

// start has a pass begin soon, and returns its number.
func (w *writer) start() uint64 {
	writers.Lock()
	defer writers.Unlock()
	if w.asked == w.done {
		writers.running++
		go w.run()
	}
	w.asked++
	return w.asked
}

func (w *writer) run() {
	writers.Lock()
	defer writers.Unlock()
	for w.done != w.asked {
		asked := w.asked
		writers.Unlock()
		w.pass()
		writers.Lock()
		w.done = asked
		passEnded.Broadcast()
	}
	writers.running--
}

// Flush implements [Sink].
func (w *writer) Flush() {
	pass := w.start()
	writers.Lock()
	defer writers.Unlock()
	for w.done < pass {
		passEnded.Wait()
	}
}

// Finish waits until no log is being written, closed ones included. A process calls it before it exits.
func Finish() {
	writers.Lock()
	defer writers.Unlock()
	for writers.running > 0 {
		passEnded.Wait()
	}
}
