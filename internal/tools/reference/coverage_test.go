package reference

import (
	"os"
	"strings"
	"testing"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/process"
)

// The list has the names in nginx's manual of its core and HTTP modules.
func TestEveryNginxDirectiveIsEitherAcceptedOrRefusedByName(t *testing.T) {
	names, err := os.ReadFile("testdata/nginx-directives.txt")
	if err != nil {
		t.Fatal(err)
	}
	accepted, refused := map[string]bool{}, map[string]bool{}
	for _, e := range process.NewBuilder(engine.NewRuntime(nil), engine.Env{}).Schema.Entries() {
		if e.Support == conf.Unsupported {
			refused[e.Name] = true
		} else {
			accepted[e.Name] = true
		}
	}
	for name := range strings.FieldsSeq(string(names)) {
		if accepted[name] == refused[name] {
			t.Errorf("%s: accepted %v, refused %v", name, accepted[name], refused[name])
		}
	}
}
