//go:build system

package system_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"warmline/test/scenario"
)

// asNginx starts a configuration as a daemon under the name nginx, and returns that command.
func asNginx(t *testing.T, p *scenario.Proxy) (command string) {
	command = p.Path("nginx")
	scenario.Must(t, os.Symlink(scenario.Binary(t), command))
	// The tools pass no -p.
	p.WriteFile("nginx.conf", strings.NewReplacer("daemon off;", "", "pid nginx.pid", "pid "+p.Path("nginx.pid"),
		"error_log error.log", "error_log "+p.Path("error.log"), "_temp_path ", "_temp_path "+p.Dir+"/").Replace(p.File("nginx.conf")))
	run(t, command, "-c", p.Path("nginx.conf"))
	t.Cleanup(func() { run(t, command, "-c", p.Path("nginx.conf"), "-s", "stop") })
	return command
}

func TestCertbotInstallsAndRenews(t *testing.T) {
	keys, acme := selfSigned(t), scenario.FreeAddr(t)
	p := scenario.Config[struct{}]{HTTP: `server { listen 80; server_name site.test; location / { return 200 "over $scheme"; } }`}.Write(t)
	nginx := asNginx(t, p)
	p.WriteFile("pebble.json", fmt.Sprintf(`{"pebble": {"listenAddress": %q, "certificate": %q, "privateKey": %q, "httpPort": 80}}`,
		acme, keys+"/cert.pem", keys+"/key.pem"))
	pebble := exec.Command(scenario.Need(t, "pebble"), "-config", p.Path("pebble.json"), "-dnsserver", nameServer(t, "site.test,127.0.0.1"))
	pebble.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0"}
	scenario.Run(t, acme, pebble)

	certbot := func(args ...string) (serial string) {
		cmd := exec.Command(scenario.Need(t, "certbot"), append(args, "--non-interactive", "--server", "https://"+acme+"/dir",
			"--nginx-ctl", nginx, "--nginx-server-root", p.Dir,
			"--config-dir", p.Path("certbot"), "--work-dir", p.Path("certbot"), "--logs-dir", p.Path("certbot"))...)
		cmd.Env = []string{"PATH=/usr/bin:/usr/sbin", "REQUESTS_CA_BUNDLE=" + keys + "/cert.pem"}
		succeed(t, cmd)
		conn, err := tls.Dial("tcp", "127.0.0.1:443", &tls.Config{ServerName: "site.test", InsecureSkipVerify: true})
		scenario.Must(t, err)
		scenario.NewClient(t, conn).Get("/", "Host: site.test").Want(200, "over https")
		served := conn.ConnectionState().PeerCertificates[0]
		wantText(t, served.Issuer.CommonName, "Pebble")
		return served.SerialNumber.String()
	}
	first := certbot("--nginx", "-d", "site.test", "--redirect", "--agree-tos", "--register-unsafely-without-email")
	scenario.Dial(t, "127.0.0.1:80").Get("/", "Host: site.test").WantStatus(301).WantHeader("Location", "https://site.test/")
	if certbot("renew", "--force-renewal", "--no-random-sleep-on-renew") == first {
		t.Fatal("the old certificate is still served")
	}
}

func TestLogrotateLosesAndSplitsNoLine(t *testing.T) {
	p := scenario.Config[struct{}]{Main: "worker_processes 2;", HTTP: `log_format l "<$args>";
		server { listen {{listen}}; access_log {{dir}}/logs/a.log l; return 200; }`, Files: map[string]string{"logs/a.log": ""}}.Write(t)
	asNginx(t, p)
	shipped, err := os.ReadFile("../../packaging/linux/logrotate")
	scenario.Must(t, err)
	p.WriteFile("ours", strings.NewReplacer("/var/log/warmline", p.Path("logs"), "/run/warmline.pid", p.Path("nginx.pid")).Replace(string(shipped)))
	// Debian's nginx package finds the process by its name.
	p.WriteFile("theirs", strings.Replace(p.File("ours"), `kill -USR1 "$(cat `+p.Path("nginx.pid")+`)"`,
		"start-stop-daemon --stop --signal USR1 --name nginx --pidfile "+p.Path("nginx.pid"), 1))
	text := strings.Repeat("x", 200)
	load := scenario.StartLoad(t, p.Addr(), 16, scenario.Getting("/?"+text))
	for i := range 10 {
		load.Advance(5000)
		p.WaitFor("logs/a.log", "^<")
		run(t, "logrotate", "--force", "--state", p.Path("state"), p.Path([]string{"ours", "theirs"}[i%2]))
	}
	load.Stop()
	logs, _ := filepath.Glob(p.Path("logs/*"))
	scenario.Eventually(t, "every line", func() bool {
		return run(t, "zcat", append([]string{"-f"}, logs...)...) == strings.Repeat("<"+text+">\n", int(load.Done.Load()))
	})
	if len(logs) != 11 {
		t.Fatalf("logs: %v", logs)
	}
}

func TestTheExporterReadsStubStatus(t *testing.T) {
	p := scenario.Config[struct{}]{HTTP: `server { listen {{listen}}; stub_status; }`}.Write(t)
	asNginx(t, p)
	addr := scenario.FreeAddr(t)
	scenario.Run(t, addr, exec.Command(scenario.Need(t, "prometheus-nginx-exporter"),
		"-nginx.scrape-uri", "http://"+p.Addr(), "-web.listen-address", addr))
	wantText(t, scenario.Dial(t, addr).Get("/metrics").Body, "\nnginx_up 1\n", "\nnginx_connections_writing 1\n", "\nnginx_http_requests_total 2\n")
}

func TestCompletions(t *testing.T) {
	binary := scenario.Binary(t)
	bash := func(words string) string {
		return run(t, "bash", "-c", `. ../../packaging/completions/warmline.bash; COMP_WORDS=("$0" `+words+`)
			COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _warmline "$0"; echo "${COMPREPLY[@]}"`, binary)
	}
	wantText(t, bash("up"), "upgrade\n")
	wantText(t, bash("status --w"), "--watch\n")
	wantText(t, bash("-s re"), "reload reopen\n")
	fish := exec.Command(scenario.Need(t, "fish"), "-c", `source ../../packaging/completions/warmline.fish; complete -C 'warmline status --w'`)
	fish.Env = append(os.Environ(), "PATH="+filepath.Dir(binary)+":/usr/bin", "HOME="+t.TempDir())
	wantText(t, succeed(t, fish), "--watch")
	wantText(t, run(t, "zsh", "-c", `compadd() { echo $@ }; words=($0 status --w); CURRENT=3; . ../../packaging/completions/warmline.zsh`, binary), "--watch")
}

func TestAutoFollowsACPULimit(t *testing.T) {
	group, limit, quota := "/sys/fs/cgroup/warmline-test", "cpu.max", "100000 100000"
	if _, err := os.Stat("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"); err == nil {
		group = "/sys/fs/cgroup/cpu/warmline-test"
		limit = "cpu.cfs_quota_us"
		quota = "100000"
	}
	scenario.Must(t, os.Mkdir(group, 0o755))
	t.Cleanup(func() { scenario.Eventually(t, "the group to empty", func() bool { return os.Remove(group) == nil }) })
	scenario.Must(t, os.WriteFile(group+"/"+limit, []byte(quota), 0))
	p := scenario.Config[struct{}]{Main: "worker_processes auto;", HTTP: `server { listen {{listen}}; location / { warmline_status; } }`}.Write(t)
	process := scenario.Run(t, p.Addr(), exec.Command("sh", append([]string{"-c", `echo $$ >$0/cgroup.procs && exec "$@"`, group}, p.Command().Args...)...))
	wantText(t, p.Get("/?format=json").Body, `"loops":1,`)
	process.Signal(syscall.SIGTERM)
}
