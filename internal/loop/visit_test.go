// The race detector allocates.

//go:build !race

package loop

import "testing"

func TestVisitingAnotherLoopAllocatesNothing(t *testing.T) {
	var loops [2]*Loop
	for i := range loops {
		var err error
		loops[i], err = New(i)
		if err != nil {
			t.Fatal(err)
		}
		go loops[i].Run()
		defer loops[i].Stop()
	}
	const runs = 10
	visits, allocations := 0, make(chan float64)
	count := func() { visits++ }
	loops[0].Post(func() {
		loops[0].Go(JobFunc(func(task *Task) {
			allocations <- testing.AllocsPerRun(runs, func() { task.Visit(loops[1], count) })
		}))
	})
	if n := <-allocations; n != 0 || visits != runs+1 {
		t.Errorf("%d visits of %d, with %v allocations each", visits, runs+1, n)
	}
}
