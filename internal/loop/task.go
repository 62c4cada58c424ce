package loop

import "iter"

// A Job is straight-line code that a task runs.
type Job interface{ Run(*Task) }

// JobFunc makes a function a Job.
type JobFunc func(*Task)

// Run calls f.
func (f JobFunc) Run(t *Task) { f(t) }

// A Task is a pooled coroutine. It may be woken for no reason, so every wait
// is a loop that checks its own condition and then calls Park.
type Task struct {
	Loop *Loop
	// Client, unless nil, is whom the task works for. Its offloaded work is dropped
	// from a queue once that has left, and may be refused. Without one, all of it is done.
	Client Canceller

	job     Job
	resume  func() (struct{}, bool)
	stop    func()
	yield   func(struct{}) bool
	timer   Timer
	queued  bool
	work    int // bytes handled since it last waited
	visit   *visit
	offload *offload

	workingSet workingSet
}

type scheduler struct {
	idle  Spares[Task]
	ready []*Task
	next  int
	// yielded are the tasks that gave way in this turn; due, those that did in the last.
	yielded, due []*Task
	// atEnd are the handlers for the end of this turn, of which ended have run.
	atEnd []Handler
	ended int
	// jobs counts the tasks that have one, and mostJobs is its peak in the waiter's window.
	jobs, mostJobs int
	// cached tells that the tasks' working sets are not worth fetching.
	cached bool
}

// Go starts a job on a task as soon as the current handler or task gives way.
func (l *Loop) Go(job Job) *Task {
	t := l.tasks.idle.Take()
	if t == nil {
		t = &Task{Loop: l}
		t.timer.Init(l, t)
		t.resume, t.stop = iter.Pull(t.serve)
		l.ExpectSurplus()
	}
	t.job = job
	l.tasks.jobs++
	l.tasks.mostJobs = max(l.tasks.mostJobs, l.tasks.jobs)
	t.Wake()
	return t
}

func (t *Task) serve(yield func(struct{}) bool) {
	t.yield = yield
	for more := true; more; more = yield(struct{}{}) {
		t.workingSet.restart()
		t.runJob()
		if t.Loop.wakeSet.outdated {
			t.renewWakeSet()
		}
		t.job = nil
		t.Loop.tasks.jobs--
		t.work = 0
		t.Client = nil
		t.timer.Set(Never)
		t.Loop.tasks.idle.Put(t)
	}
}

func (t *Task) runJob() {
	returned := false // saves the call of recover
	defer func() {
		if returned {
			return
		}
		if cause := recover(); cause != nil {
			t.Loop.Report(Panic(cause))
		}
	}()
	t.job.Run(t)
	returned = true
}

// OnEvent wakes the task, which makes it a Handler.
func (t *Task) OnEvent() { t.Wake() }

// Wake makes a parked task run again, once the caller gives way.
func (t *Task) Wake() {
	if !t.queued {
		t.queued = true
		if !t.Loop.tasks.cached {
			t.fetchSelf()
		}
		t.Loop.tasks.ready = append(t.Loop.tasks.ready, t)
	}
}

// Park suspends the task until it is woken or the deadline comes. It returns
// false, without waiting, if the deadline has passed, so a caller always gets
// one more look at its condition.
func (t *Task) Park(deadline Instant) bool {
	if deadline != Never && deadline <= t.Loop.now {
		return false
	}
	t.timer.Set(deadline)
	t.work = 0
	t.workingSet.stackEnd = stackPointer()
	if t.Loop.wakeSet.outdated {
		t.renewWakeSet()
	}
	t.yield(struct{}{})
	return true
}

// Sleep parks the task until the deadline, whatever wakes it.
func (t *Task) Sleep(deadline Instant) {
	for t.Park(deadline) {
	}
}

// fairShare is how many bytes a task may handle before others get a turn.
const fairShare = 1 << 20

// Spend accounts for work done without waiting, and gives way after too much of it.
func (t *Task) Spend(bytes int) {
	t.work += bytes
	if t.work >= longWork && hasOtherLoops() {
		t.Loop.replacePoller()
	}
	if t.work >= fairShare {
		t.Yield()
	}
}

// Yield lets the loop look at its other sockets before the task goes on.
func (t *Task) Yield() {
	t.WakeSoon()
	t.Park(Never)
}

// WakeSoon wakes the task after the loop has looked at its other sockets.
func (t *Task) WakeSoon() { t.Loop.tasks.yielded = append(t.Loop.tasks.yielded, t) }

func (l *Loop) runReady() {
	if len(l.tasks.ready) > 0 {
		l.tasks.runReady()
	}
}

func (s *scheduler) runReady() {
	for s.next < len(s.ready) {
		t := s.ready[s.next]
		s.ready[s.next] = nil
		s.next++
		if !s.cached && s.next == 1 {
			t.fetchWorkingSet()
		}
		if !s.cached && s.next < len(s.ready) {
			s.ready[s.next].fetchWorkingSet()
		}
		t.queued = false
		if t.job != nil {
			t.resume()
		}
	}
	s.ready = s.ready[:0]
	s.next = 0
}

// anyDeferred tells that runYielded has something to do.
func (s *scheduler) anyDeferred() bool {
	return len(s.ready)+len(s.due)+len(s.yielded)+len(s.atEnd) > 0
}

func (l *Loop) runYielded() {
	s := &l.tasks
	for _, t := range s.due {
		t.Wake()
	}
	clear(s.due)
	l.runReady()
	l.endTurn()
	s.due, s.yielded = s.yielded, s.due[:0]
}

func (t *Task) end() {
	t.timer.Cancel()
	t.stop()
}

func (s *scheduler) stopIdle() {
	for t := s.idle.Take(); t != nil; t = s.idle.Take() {
		t.end()
	}
}
