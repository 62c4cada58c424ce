package front

import (
	"fmt"
	"math"
	"testing"
)

func TestAppendLength(t *testing.T) {
	for _, length := range []int64{0, 1, 9, 10, 2048, 1_000_000, math.MaxInt64} {
		if got, want := string(appendLength([]byte("x"), length)), fmt.Sprintf("xContent-Length: %d\r\n", length); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
