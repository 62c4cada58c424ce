package geo

import (
	"fmt"
	"io/fs"
	"net/netip"
	"testing"

	"warmline/internal/conf"
)

type oneFile []byte

func (f oneFile) ReadFile(string) ([]byte, error) { return f, nil }
func (f oneFile) Glob(string) ([]string, error)   { return nil, fs.ErrNotExist }

func blockOf(lines int) oneFile {
	text := []byte("geo $country {\n")
	for i := range lines {
		text = fmt.Appendf(text, "%d.%d.%d.0/24 C%d;\n", 1+i>>16, i>>8&255, i&255, i%250)
	}
	return append(text, '}')
}

func load(t testing.TB, file oneFile) *geo {
	tree, errs := conf.Parse(file, "nginx.conf", "")
	d := newDraft(&errs)
	d.read(tree.Nodes[0], &errs)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return d.geo
}

func TestLoadingDoesNotAllocateForEachLine(t *testing.T) {
	file := blockOf(20_000)
	var g *geo
	if allocations := testing.AllocsPerRun(1, func() { g = load(t, file) }); allocations > 1000 {
		t.Errorf("%v allocations", allocations)
	}
	if got := g.values[g.table.Find(netip.MustParseAddr("1.1.1.1"))]; got != "C7" {
		t.Errorf("got %q", got)
	}
}

func BenchmarkLoadAMillionLines(b *testing.B) {
	file := blockOf(1_000_000)
	for b.Loop() {
		load(b, file)
	}
}
