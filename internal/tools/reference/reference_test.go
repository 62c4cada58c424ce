package reference

import (
	"flag"
	"os"
	"testing"

	"warmline/internal/engine"
	"warmline/internal/process"
)

var update = flag.Bool("update", false, "rewrite docs/directives.md")

func TestPageIsCurrent(t *testing.T) {
	const path = "../../../docs/directives.md"
	if *update {
		if err := os.WriteFile(path, []byte(Page()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if committed, err := os.ReadFile(path); err != nil || string(committed) != Page() {
		t.Fatalf("%s is out of date (%v); run: go test ./internal/tools/reference -update", path, err)
	}
}

func TestEveryDirectiveIsDescribedAndDeclaredOnce(t *testing.T) {
	entries := process.NewBuilder(engine.NewRuntime(nil), engine.Env{}).Schema.Entries()
	for i, e := range entries {
		if e.Doc == "" || e.Module == "" {
			t.Errorf("%s has no description or module", e.Name)
		}
		for _, earlier := range entries[:i] {
			if earlier.Name == e.Name && earlier.In&e.In != 0 {
				t.Errorf("%s is declared twice for %s", e.Name, earlier.In&e.In)
			}
		}
	}
}

func TestEveryVariableIsDescribed(t *testing.T) {
	blocks := variableBlocks(process.NewBuilder(engine.NewRuntime(nil), engine.Env{}))
	for name := range blocks {
		if variableMeanings[name] == "" {
			t.Errorf("$%s has no entry in variables.go", name)
		}
	}
	for name := range variableMeanings {
		if blocks[name] == nil {
			t.Errorf("$%s is described, but does not exist", name)
		}
	}
}
