package standin

import (
	"strings"
	"testing"
)

func FuzzParameters(f *testing.F) {
	f.Add([]byte("\x01\x80\x00\x00\x02abc"))
	f.Add([]byte("\x01\x00a\xff\xffb"))
	f.Fuzz(func(t *testing.T, block []byte) {
		for _, list := range [][]string{splitFastCGI(block), splitUwsgi(block)} {
			if len(strings.Join(list, "")) > len(block) {
				t.Errorf("%q is more than there was", list)
			}
		}
	})
}
