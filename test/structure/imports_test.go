// The layout of the packages, and the links and configurations of the manual.
package structure_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const internal = "warmline/internal/"

// readLayers returns the rows of the table of packages in the architecture page, from the top.
func readLayers(t *testing.T) (layers [][]string) {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Under `internal/` | Job |\n|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	for row := range strings.Lines(table) {
		layers = append(layers, regexp.MustCompile(`[\w/]+`).FindAllString(strings.Split(row, "|")[1], -1))
	}
	return layers
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", internal+folder+"/") }

// readImports returns what each package under internal/ imports.
func readImports(t *testing.T) map[string][]string {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, internal+"...").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		imports[paths[0]] = paths[1:]
	}
	return imports
}

func TestImportsPointDown(t *testing.T) {
	layers, imports := readLayers(t), readImports(t)
	depth := func(path string) int {
		for i, layer := range layers {
			if slices.ContainsFunc(layer, func(folder string) bool { return within(path, folder) }) {
				return i
			}
		}
		return len(layers)
	}
	for _, folder := range slices.Concat(layers...) {
		if _, err := os.Stat("../../internal/" + folder); err != nil {
			t.Errorf("the page lists %s: %v", folder, err)
		}
	}
	for path, imported := range imports {
		if within(path, "http") && depth(path) == len(layers) {
			t.Errorf("the page does not list %s", path)
		}
		for _, other := range imported {
			betweenBlocks := within(path, "stream") && within(other, "http") || within(path, "http") && within(other, "stream")
			if depth(other) < depth(path) || betweenBlocks || other == "unsafe" && path != internal+"loop" {
				t.Errorf("%s imports %s", path, other)
			}
		}
	}
}
