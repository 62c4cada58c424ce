package loop

import (
	"slices"
	"testing"
	"unsafe"
)

type settings struct{ _ [cacheLine]byte }

// lessonFrom returns what a loop learns from a task that uses the given pointers.
func lessonFrom(t *testing.T, used []*settings) (lines []uintptr) {
	l, err := New(0)
	if err != nil {
		t.Fatal(err)
	}
	l.wakeSet.outdated = true
	l.Go(JobFunc(func(task *Task) {
		UsesAll(task, used)
		task.Yield()
		lines = slices.Clone(l.wakeSet.lines[:l.wakeSet.count])
		l.Stop()
	}))
	l.Run()
	return lines
}

func TestWakeSetHasWhatATaskPointsTo(t *testing.T) {
	site := new(settings)
	lines := lessonFrom(t, []*settings{site, nil, site})
	if !slices.Contains(lines, uintptr(unsafe.Pointer(site))&^(cacheLine-1)) {
		t.Errorf("%p is not in %x", site, lines)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(lines))); len(distinct) != len(lines) || distinct[0] == 0 {
		t.Errorf("the set has nil, or a line twice: %x", lines)
	}
}

func TestWakeSetIsBounded(t *testing.T) {
	most := len(wakeSet{}.lines)
	sites := make([]*settings, 2*most)
	for i := range sites {
		sites[i] = new(settings)
	}
	if lines := lessonFrom(t, sites); len(lines) != most {
		t.Errorf("the set has %d lines, want %d", len(lines), most)
	}
}
