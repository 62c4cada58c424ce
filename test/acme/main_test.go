// Automatic certificates, against Pebble. The tests run in a network namespace that has only loopback.
package acme_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

// pebbleVariable names Pebble's binary, inside the namespace only.
const pebbleVariable = "WARMLINE_TEST_ISOLATED_PEBBLE"

func TestMain(m *testing.M) {
	if os.Getenv(pebbleVariable) != "" || scenario.Nginx != "" || os.Geteuid() != 0 {
		scenario.Main(m)
	}
	if err := runIsolated(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runIsolated fetches what has to be built, and then runs these tests again without a network.
func runIsolated() error {
	if out, err := exec.Command("go", "list", "-deps", "warmline/cmd/warmline").CombinedOutput(); err != nil {
		return fmt.Errorf("go list: %w\n%s", err, out)
	}
	build := exec.Command("go", "tool", "-C", "pebble", "-n", "pebble")
	build.Stderr = os.Stderr
	pebble, err := build.Output()
	if err != nil {
		return fmt.Errorf("building Pebble: %w", err)
	}
	cmd := exec.Command("sh", append([]string{"-c", `PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"`, "-"}, os.Args...)...)
	cmd.Env = append(os.Environ(), pebbleVariable+"="+strings.TrimSpace(string(pebble)))
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	return cmd.Run()
}

func begin(t *testing.T) {
	t.Helper()
	scenario.Differs(t, "its ACME module is not built in")
	if os.Getenv(pebbleVariable) == "" {
		scenario.Unavailable(t, "a network namespace needs root")
	}
	t.Parallel()
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
