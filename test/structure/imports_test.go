package structure_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages under internal/ from the top. The rest are leaves.
var layers = [][]string{
	{"tools"},
	{"process"},
	{"status"},
	{"compat"},
	{"http", "stream", "shared"},
	{"session"},
	{"engine"},
	{"upstream", "h2conn"},
}

func depth(path string) int {
	for i, layer := range layers {
		if slices.ContainsFunc(layer, func(name string) bool { return strings.HasPrefix(path+"/", "warmline/internal/"+name+"/") }) {
			return i
		}
	}
	return len(layers)
}

func TestImportsPointDown(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "warmline/internal/...").Output()
	if err != nil || !strings.Contains(string(out), "warmline/internal/loop") {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if depth(imported) < depth(paths[0]) || imported == "unsafe" && paths[0] != "warmline/internal/loop" {
				t.Errorf("%s imports %s", paths[0], imported)
			}
		}
	}
}
