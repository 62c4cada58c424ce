// Package check tests "warmline check", above all against what real proxies do.
package check

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"warmline/internal/tools/check"
	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func begin(t *testing.T) {
	t.Helper()
	scenario.Differs(t, "nginx has no such command")
	t.Parallel()
}

// run returns what the command prints, and its exit status.
func run(t *testing.T, input string, args ...string) (string, int) {
	t.Helper()
	cmd := exec.Command(scenario.Binary(t), append([]string{"check"}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func report(t *testing.T, input string, args ...string) (r check.Report) {
	t.Helper()
	out, exit := run(t, input, append(args, "--json")...)
	if err := json.NewDecoder(bytes.NewBufferString(out)).Decode(&r); err != nil || (exit == 1) != (r.Defeated || r.Refused()) || exit > 1 {
		t.Fatalf("check exits %d and prints:\n%s", exit, out)
	}
	return r
}

func kinds(findings []check.Finding) string {
	var names []string
	for _, f := range findings {
		names = append(names, string(f.Kind))
	}
	return strings.Join(names, " ")
}
