package slice

import (
	"fmt"
	"testing"
)

func FuzzContentRange(f *testing.F) {
	for _, seed := range []string{"bytes 0-99/1000", "bytes 5-4/9", "bytes 0-1/*", "bytes", "bytes 0-9223372036854775807/1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		span, whole, ok := parseContentRange(value)
		if !ok {
			return
		}
		again, _, _ := parseContentRange(fmt.Sprintf("bytes %d-%d/%d", span.Start, span.End-1, whole))
		if span.Start < 0 || span.Start >= span.End || span.End > whole || again != span {
			t.Fatalf("%q is read as %v of %d", value, span, whole)
		}
	})
}
