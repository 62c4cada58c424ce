// Package scenario runs the real program on loopback, for black-box tests.
//
// A scenario shows its whole configuration, and talks to it through real
// sockets. With WARMLINE_TEST_NGINX set to an nginx binary the same scenarios
// run against that, except those marked [Differs].
package scenario

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long anything may take before a test fails. It is generous: tests do not measure time.
// It stays below the default timeouts of a minute, which would end waits that only a fault causes.
const Patience = 50 * time.Second

// Nginx is the nginx binary that stands in for warmline, or "".
var Nginx = os.Getenv("WARMLINE_TEST_NGINX")

var buildDir string

// Main is TestMain for packages of scenarios.
func Main(m *testing.M) {
	var err error
	buildDir, err = os.MkdirTemp("", "warmline-build")
	if err != nil {
		panic(err)
	}
	_ = flag.Set("test.parallel", "8") // scenarios mostly wait; the command line, read later, overrides this
	status := m.Run()
	_ = os.RemoveAll(buildDir)
	os.Exit(status)
}

var build = sync.OnceValues(func() (string, error) {
	if err := touchSources(); err != nil {
		return "", err
	}
	if given := os.Getenv("WARMLINE_TEST_BINARY"); given != "" {
		return given, nil
	}
	path := filepath.Join(buildDir, "warmline")
	args := []string{"build", "-buildvcs=false", "-o", path}
	if Race {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, "warmline/cmd/warmline")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, os.Chmod(buildDir, 0o755)
})

// touchSources lists the program's folders, so that "go test" does not reuse a result once they have changed.
func touchSources() error {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "warmline").Output()
	for _, top := range []string{"cmd", "internal"} {
		if err == nil {
			err = filepath.WalkDir(filepath.Join(strings.TrimSpace(string(root)), top), func(_ string, _ fs.DirEntry, err error) error { return err })
		}
	}
	return err
}

// Binary returns the program under test, building it first unless WARMLINE_TEST_BINARY names it.
func Binary(t testing.TB) string {
	t.Helper()
	if Nginx != "" {
		return Nginx
	}
	path, err := build()
	Must(t, err)
	return path
}

// Reference returns the nginx 1.31 that some scenarios compare the program with.
func Reference(t testing.TB) string {
	t.Helper()
	Differs(t, "it is the reference")
	path := os.Getenv("WARMLINE_TEST_REFERENCE")
	if path == "" {
		Unavailable(t, "WARMLINE_TEST_REFERENCE does not name an nginx")
	}
	return path
}

// Launch starts a program that ends with the test, and does not wait for it.
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	return launch(t, cmd)
}

// Differs marks a scenario in which warmline deliberately does not do what nginx does.
func Differs(t testing.TB, why string) {
	t.Helper()
	if Nginx != "" {
		t.Skip("differs from nginx: " + why)
	}
}

// Need returns the path of the first of the programs that is installed; a
// name may be a mask. Without any, the test is skipped, or in CI fails.
func Need(t testing.TB, programs ...string) string {
	t.Helper()
	for _, name := range programs {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
		for _, mask := range []string{name, filepath.Join("/usr/sbin", name)} {
			if paths, _ := filepath.Glob(mask); len(paths) > 0 && filepath.IsAbs(mask) {
				return paths[0]
			}
		}
	}
	Unavailable(t, "%s is not installed", programs[0])
	return ""
}

// Unavailable skips a test that this machine cannot run, or in CI fails it.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Dir returns a temporary folder that a worker running as nobody can enter.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "wl") // short, for Unix sockets
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	Must(t, os.Chmod(dir, 0o755))
	return dir
}

// FreeAddr returns a loopback address that nothing listens on, and that no
// other test will be given. The port is below the range for outgoing connections.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(20000))
		claim, err := net.Listen("unix", "@warmline-test-"+addr)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		// A trial listener could be inherited, for a moment, by a process that another test starts.
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return addr
		}
		_ = conn.Close()
	}
	t.Fatal("no free port")
	return ""
}

// Run starts another server, such as a real backend, and waits until it listens on addr.
func Run(t testing.TB, addr string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := launch(t, cmd)
	Eventually(t, cmd.Path+" to listen", func() bool {
		if p.Exited() {
			t.Fatalf("%s has exited:\n%s", cmd.Path, p.Output())
		}
		conn, err := Connect(addr)
		if err == nil {
			_ = conn.Close()
		}
		return err == nil
	})
	return p
}

// Connect dials "unix:path" or "host:port".
func Connect(addr string) (net.Conn, error) {
	network, address := split(addr)
	return net.Dial(network, address)
}

func split(addr string) (network, address string) {
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		return "unix", path
	}
	return "tcp", addr
}
