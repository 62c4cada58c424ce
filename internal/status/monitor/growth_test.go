package monitor

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"
)

func collectorFigure(name string) int {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

func TestAllowedGrowthStartsNoCollection(t *testing.T) {
	const percent, cycles = "/gc/gogc:percent", "/gc/cycles/total:gc-cycles"
	const usual, step = 100, 16 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(usual))
	runtime.GC()
	before := collectorFigure(cycles)
	var kept [][]byte
	for range 3 {
		allowGrowth(step)
		for range step >> 10 {
			kept = append(kept, make([]byte, 1<<10))
		}
	}
	if ran := collectorFigure(cycles) - before; ran > 0 {
		t.Errorf("%d collections ran for %d kB", ran, len(kept))
	}
	runtime.GC()
	for deadline := time.Now().Add(time.Minute); collectorFigure(percent) != usual; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("GOGC stays at %d after a collection", collectorFigure(percent))
		}
	}
}

func TestGrowthLeavesACollectorThatIsOff(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	allowGrowth(16 << 20)
	if percent := debug.SetGCPercent(-1); percent >= 0 {
		t.Errorf("GOGC has become %d", percent)
	}
}
