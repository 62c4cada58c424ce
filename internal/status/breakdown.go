package status

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// A Breakdown is counts by name, which JSON has as an object. It only points
// to them: a map for each of thousands of servers would be garbage after each report.
type Breakdown struct {
	// names has "" for a count that is left out. The others need no escapes.
	names  []string
	counts []int64
}

// An enumeration numbers the counts of a [Breakdown].
type enumeration interface {
	~uint8
	fmt.Stringer
}

func namesOfAll[E enumeration](n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = E(i).String()
	}
	return names
}

func namesOfSome[E enumeration](values ...E) []string {
	names := make([]string, slices.Max(values)+1)
	for _, value := range values {
		names[value] = value.String()
	}
	return names
}

// All yields each name with its count.
func (b Breakdown) All(yield func(string, int64) bool) {
	for i, name := range b.names {
		if name != "" && !yield(name, b.counts[i]) {
			return
		}
	}
}

// Of returns the count with a name, or 0.
func (b Breakdown) Of(name string) int64 {
	if i := slices.Index(b.names, name); i >= 0 {
		return b.counts[i]
	}
	return 0
}

// MarshalJSON writes an object with a member for each name.
func (b Breakdown) MarshalJSON() ([]byte, error) {
	var room [512]byte
	text := append(room[:0], '{')
	for name, n := range b.All {
		if len(text) > 1 {
			text = append(text, ',')
		}
		text = append(append(append(text, '"'), name...), `":`...)
		text = strconv.AppendInt(text, n, 10)
	}
	text = append(text, '}')
	return append(make([]byte, 0, len(text)), text...), nil
}

// UnmarshalJSON undoes MarshalJSON, but for the order.
func (b *Breakdown) UnmarshalJSON(text []byte) error {
	var named map[string]int64
	err := json.Unmarshal(text, &named)
	*b = Breakdown{names: slices.Sorted(maps.Keys(named))}
	for _, name := range b.names {
		b.counts = append(b.counts, named[name])
	}
	return err
}
