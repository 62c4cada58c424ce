package compare_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"warmline/internal/tools/compare"
	"warmline/test/scenario"
)

// describeFiles lists all that could change about the files in a folder.
func describeFiles(t *testing.T, dir string) (list string) {
	scenario.Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		content, _ := os.ReadFile(path) // folders and sockets have none
		list += fmt.Sprintln(path, info.Mode(), stat.Ino, stat.Ctim, stat.Mtim, sha256.Sum256(content))
		return nil
	}))
	return list
}

func TestNothingRealIsTouched(t *testing.T) {
	p := newPrefix(t, "")
	backend := scenario.Origin(t)
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: p.path("app.sock")})
	scenario.Must(t, err)
	defer socket.Close()
	// The live server has the port, the pid file and the log.
	live := scenario.Config[string]{Data: backend.Addr, Main: "user root;", HTTP: `
		access_log access.log;
		proxy_cache_path cache levels=1 keys_zone=cache:1m;
		server {
			listen {{listen}};
			location = /alive { return 200; }
			location /tcp { proxy_pass http://{{.}}; proxy_cache cache; proxy_cache_valid 1h; }
			location /unix { proxy_pass http://unix:` + p.path("app.sock") + `; }
			location /stored { proxy_pass http://{{.}}; proxy_store on; }
			location /files { dav_methods PUT DELETE; }
		}`, Files: map[string]string{"files/x": "precious", "cache/a/entry": "old"}}.Start(t)
	live.Get("/alive")
	live.WaitFor("access.log", "/alive")
	live.WriteFile("new.conf", strings.NewReplacer("proxy_pass ", "proxy_method GET; proxy_pass ", "PUT DELETE", "PUT").Replace(live.File("nginx.conf")))
	before := describeFiles(t, live.Dir) + describeFiles(t, p.dir)

	cmd := exec.Command(scenario.Binary(t), "compare", "-p", live.Dir, "-c", "nginx.conf", "--with", live.Path("new.conf"))
	// These show that backends were asked, and that a file was deleted.
	wantText(t, wantExit(t, cmd, compare.Different), "new: GET /tcp/x", "new: GET /unix/x", "old: 204 No Content")

	if after := describeFiles(t, live.Dir) + describeFiles(t, p.dir); after != before {
		t.Errorf("the files were:\n%s\nand are:\n%s", before, after)
	}
	backend.WantConnections(0)
	// Connections are accepted in order, so the first must be this one.
	own, err := net.Dial("unix", p.path("app.sock"))
	scenario.Must(t, err)
	_, err = io.WriteString(own, "first")
	scenario.Must(t, cmp.Or(err, own.Close()))
	first, err := socket.Accept()
	scenario.Must(t, err)
	defer first.Close()
	if text, _ := io.ReadAll(first); string(text) != "first" {
		t.Errorf("the socket received %q", text)
	}
	if got := live.Get("/alive"); got.Status != 200 {
		t.Errorf("the live server answers %d", got.Status)
	}
}

func TestItRefusesWhereItCannotIsolate(t *testing.T) {
	p := newPrefix(t, "server { listen 127.0.0.1:80; }")
	before := describeFiles(t, p.dir)
	// These limits belong to the new user namespace. One network each lets the sides start, but not finish their set-up.
	for _, limit := range []string{"0 > max_mnt_namespaces", "0 > max_net_namespaces", "2 > max_net_namespaces"} {
		script := "cd /proc/sys/user && echo " + limit + ` && exec "$@"`
		cmd := exec.Command("unshare", append([]string{"-Urn", "sh", "-c", script, "-"}, p.command("--with", p.path("nginx.conf")).Args...)...)
		wantText(t, wantExit(t, cmd, compare.Failed), "cannot be isolated")
	}
	wantText(t, wantExit(t, exec.Command("unshare", "-mn", scenario.Binary(t), "--compare-side"), compare.Failed), "no namespaces of its own")
	if after := describeFiles(t, p.dir); after != before {
		t.Errorf("the files were:\n%s\nand are:\n%s", before, after)
	}
}

func TestItWorksWithoutRoot(t *testing.T) {
	const site, nobody = "\nserver { listen 80; location / {\nproxy_pass http://app.test; } }", 65534
	p := newPrefix(t, site)
	p.configure("new.conf", strings.Replace(site, "app.test", "other.test", 1))
	// A file that this process wrote could stay open in one that another test starts, and then not be run.
	scenario.Must(t, exec.Command("install", scenario.Binary(t), p.path("warmline")).Run())
	scenario.Must(t, filepath.Walk(p.dir, func(path string, _ fs.FileInfo, _ error) error { return os.Chown(path, nobody, nobody) }))
	cmd := p.command("--with", "new.conf")
	cmd.Path = p.path("warmline")
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	wantText(t, wantExit(t, cmd, compare.Different), "old: app.test:80", "new: other.test:80")
}
