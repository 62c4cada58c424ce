package loop

// An Errand runs a function on another loop, and then one back on its own. Once
// back it may be sent again, which allocates nothing.
type Errand struct{ run func() }

// Init sets the functions. back runs even if there panics.
func (e *Errand) Init(home *Loop, there, back func()) {
	e.run = func() {
		defer home.Post(back)
		there()
	}
}

// Send starts the errand.
func (e *Errand) Send(to *Loop) { to.Post(e.run) }

type visit struct {
	Errand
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
	for t.visit.Send(l); t.visit.work != nil; {
		t.Park(Never)
	}
}
