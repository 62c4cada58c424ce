package metric

// A Spec describes a counter.
type Spec struct {
	// Name follows "warmline_". It ends in "_total", unless the number may also fall, which makes it a gauge.
	Name, Help string
	// Label, if set, divides the counter among Values.
	Label  string
	Values []string
}

// A Counter is a module's own metric, with separate numbers for each loop.
type Counter struct {
	Spec
	loops [][]int64
}

// NewCounter returns a counter for a number of loops.
func NewCounter(spec Spec, loops int) *Counter {
	const cacheLine = 8 // numbers
	c := &Counter{Spec: spec, loops: make([][]int64, loops)}
	for i := range c.loops {
		c.loops[i] = make([]int64, c.Len(), c.Len()+cacheLine)
	}
	return c
}

// Len returns how many numbers the counter has.
func (c *Counter) Len() int { return max(len(c.Values), 1) }

// Add is called on a loop, with that loop's ID. value indexes Values, and is 0 without a label.
func (c *Counter) Add(loopID, value int, n int64) { c.loops[loopID][value] += n }

// On returns a loop's numbers, which only that loop may read.
func (c *Counter) On(loopID int) []int64 { return c.loops[loopID] }

// Close does nothing. It lets a counter be kept across reloads.
func (c *Counter) Close() {}
