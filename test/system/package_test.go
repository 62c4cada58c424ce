//go:build system

package system_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func TestTheDebInstallsUpgradesAndLeaves(t *testing.T) {
	root := scenario.Dir(t) + "/root"
	run(t, "cp", "-a", debianRoot(t), root)
	inside := func(script string) string {
		t.Helper()
		return run(t, "chroot", root, "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-ec", script)
	}
	const listing = "find / -xdev -iname '*warmline*' -o -iname '*nginx*' | grep -v ^/tmp/ || true"
	before := inside(listing)
	run(t, "mount", "-t", "proc", "proc", root+"/proc")
	t.Cleanup(func() { _ = syscall.Unmount(root+"/proc", syscall.MNT_DETACH) })
	run(t, "../../packaging/release", "1.0.0", root+"/tmp", runtime.GOARCH)
	run(t, "../../packaging/release", "1.0.1", root+"/tmp")
	wantText(t, inside("cd /tmp; sha256sum -c SHA256SUMS"), "arm64.deb: OK", "amd64.rpm: OK", "linux_arm64: OK")
	wantText(t, run(t, "rpm", "-qlp", root+"/tmp/warmline_1.0.1_arm64.rpm"), "/usr/sbin/warmline\n", "/THIRD-PARTY-NOTICES\n", "/usr/lib/systemd/system/warmline.service\n")

	inside("dpkg -i /tmp/warmline_1.0.0_" + runtime.GOARCH + ".deb")
	wantText(t, inside("warmline -v 2>&1; /usr/lib/warmline/nginx -v 2>&1"), "warmline/1.0.0", "nginx/1.31")
	wantText(t, inside("cat /usr/share/doc/warmline/THIRD-PARTY-NOTICES"), "The Go Authors", "uplot: LICENSE")
	wantText(t, inside("tar -tf /tmp/warmline_1.0.1_linux_arm64.tar.gz"), "/warmline\n", "/LICENSE\n", "/THIRD-PARTY-NOTICES\n")
	if files := inside("dpkg -L warmline"); strings.Contains(files, "/nginx/") || strings.Contains(files, "/sbin/nginx") {
		t.Fatalf("it touches nginx's files:\n%s", files)
	}
	if complaints := inside("systemd-analyze verify --man=no warmline.service 2>&1"); complaints != "" {
		t.Fatal(complaints)
	}
	wantText(t, run(t, "man", "--warnings", "-l", root+"/usr/share/man/man8/warmline.8.gz"), "upgrade")
	scenario.ServeAt(t, "127.0.0.1:3000", &http.Server{Handler: http.HandlerFunc(hello)})
	const warmline = "warmline -c /etc/warmline/nginx.conf"
	inside(warmline)
	t.Cleanup(func() { _ = exec.Command("chroot", root, "sh", "-c", warmline+" -s stop").Run() })
	scenario.Dial(t, "127.0.0.1:8080").Get("/").Want(200, "hello").WantHeader("Server", "warmline/1.0.0")

	inside("sed -i s/:8080/:8090/ /etc/warmline/nginx.conf; dpkg -i /tmp/warmline_1.0.1_" + runtime.GOARCH + ".deb")
	inside("warmline upgrade -c /etc/warmline/nginx.conf")
	scenario.Dial(t, "127.0.0.1:8090").Get("/").Want(200, "hello").WantHeader("Server", "warmline/1.0.1")

	inside(warmline + " -s quit")
	scenario.Eventually(t, "the server to stop", func() bool { return inside("ls /run | grep warmline || true") == "" })
	inside("dpkg -r warmline; test ! -e /usr/sbin/warmline; grep -q 8090 /etc/warmline/nginx.conf; dpkg -P warmline")
	if after := inside(listing); after != before {
		t.Fatalf("left behind:\n%s", after)
	}
}

func TestGoInstallNeedsNothingOfItsClone(t *testing.T) {
	project, err := filepath.Abs("../..")
	scenario.Must(t, err)
	clone, bin, addr := t.TempDir()+"/clone", scenario.Dir(t), scenario.FreeAddr(t)
	run(t, "git", "clone", "file://"+project, clone)
	install := exec.Command("go", "install", "./cmd/warmline")
	install.Dir, install.Env = clone, append(os.Environ(), "GOBIN="+bin)
	succeed(t, install)
	scenario.Must(t, os.RemoveAll(clone))
	proxy := exec.Command(bin+"/warmline", "proxy", scenario.Serve(t, hello).Addr, "--listen", addr)
	proxy.Dir = "/"
	scenario.Run(t, addr, proxy)
	scenario.Dial(t, addr).Get("/").Want(200, "hello")
}
