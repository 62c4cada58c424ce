package metric

import (
	"encoding/json"
	"slices"
	"strconv"
)

// OtherCodes stands for the statuses that a [Codes] has no room for.
const OtherCodes = 1000

const (
	codeBits = 10
	codeMask = 1<<codeBits - 1
)

// Codes counts responses by status: the first 31 that it meets, and all others together.
// Each entry is a count above a status, or 0 while it is free.
type Codes [32]int64

// Count adds n responses with a status.
func (c *Codes) Count(status int, n int64) {
	if status >= 0 && status < OtherCodes {
		for i, entry := range c[:len(c)-1] {
			if entry == 0 || entry&codeMask == int64(status) {
				c[i] = (entry | int64(status)) + n<<codeBits
				return
			}
		}
	}
	last := &c[len(c)-1]
	*last = (*last | OtherCodes) + n<<codeBits
}

// All yields each status that has been counted, and its count.
func (c *Codes) All(yield func(status int, n int64) bool) {
	for _, entry := range c {
		if n := entry >> codeBits; n != 0 && !yield(int(entry&codeMask), n) {
			return
		}
	}
}

// Add adds other counts, times a factor such as 1 or -1.
func (c *Codes) Add(other *Codes, factor int64) {
	for status, n := range other.All {
		c.Count(status, factor*n)
	}
}

var codeNames = func() (names [OtherCodes + 1]string) {
	for status := range OtherCodes {
		names[status] = strconv.Itoa(OtherCodes + status)[1:]
	}
	names[OtherCodes] = "other"
	return names
}()

// CodeName writes a status that [Codes.All] gave as an access log does.
func CodeName(status int) string { return codeNames[status] }

// MarshalJSON writes an object with a member for each status.
func (c Codes) MarshalJSON() ([]byte, error) {
	b := append(make([]byte, 0, 32), '{')
	for status, n := range c.All {
		if len(b) > 1 {
			b = append(b, ',')
		}
		b = append(append(append(b, '"'), CodeName(status)...), `":`...)
		b = strconv.AppendInt(b, n, 10)
	}
	return append(b, '}'), nil
}

// UnmarshalJSON undoes MarshalJSON.
func (c *Codes) UnmarshalJSON(text []byte) error {
	var named map[string]int64
	err := json.Unmarshal(text, &named)
	*c = Codes{}
	for name, n := range named {
		c.Count(slices.Index(codeNames[:], name), n)
	}
	return err
}
