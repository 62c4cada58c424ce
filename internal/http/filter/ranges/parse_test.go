package ranges

import "testing"

func FuzzParse(f *testing.F) {
	for _, list := range []string{"0-0", "-5", "3-,1-2", " 1 - 2 ,", "9223372036854775807-", "0-9223372036854775807", "-", "5-4"} {
		f.Add(list, int64(10), 3)
	}
	f.Fuzz(func(t *testing.T, list string, size int64, limit int) {
		if size < 0 || limit < 1 {
			return
		}
		spans, v := parse(nil, list, size, limit)
		if v != partial {
			return
		}
		left := size
		for _, s := range spans {
			left -= s.End - s.Start
			if s.Start < 0 || s.Start >= s.End || s.End > size || left < 0 {
				t.Fatalf("%v does not fit %d bytes", spans, size)
			}
		}
		if len(spans) == 0 || len(spans) > limit {
			t.Fatalf("got %d spans, with a limit of %d", len(spans), limit)
		}
	})
}
