package loop

// A RoundTrip runs a function on another loop, and then one back on its own. Once
// back it may be sent again, which allocates nothing.
type RoundTrip struct{ run func() }

// Init sets the functions. back runs even if there panics.
func (r *RoundTrip) Init(home *Loop, there, back func()) {
	r.run = func() {
		defer home.Post(back)
		there()
	}
}

// Send starts the trip.
func (r *RoundTrip) Send(to *Loop) { to.Post(r.run) }

type visit struct {
	RoundTrip
	work func() // nil once it has run
}

// Visit runs f on another loop, or on the task's own, and parks until it has run.
func (t *Task) Visit(l *Loop, f func()) {
	if l == t.Loop {
		f()
		return
	}
	if t.visit == nil {
		v := new(visit)
		v.Init(t.Loop, func() { v.work() }, func() {
			v.work = nil
			t.Wake()
		})
		t.visit = v
	}
	t.visit.work = f
	t.visit.Send(l)
	for t.visit.work != nil {
		t.Park(Never)
	}
}
