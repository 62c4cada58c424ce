package acme_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"warmline/test/certs"
	"warmline/test/scenario"
)

func storedFile(t *testing.T, p *scenario.Proxy, kind string) string {
	t.Helper()
	files, _ := filepath.Glob(p.Path("acme_pebble/" + kind + "-*.json"))
	if len(files) != 1 {
		t.Fatalf("want one %s: %v", kind, files)
	}
	return files[0]
}

func edit(t *testing.T, path, pattern, replacement string) {
	t.Helper()
	text, err := os.ReadFile(path)
	scenario.Must(t, err)
	scenario.Must(t, os.WriteFile(path, regexp.MustCompile(pattern).ReplaceAll(text, []byte(replacement)), 0o600))
}

func editRecord(t *testing.T, p *scenario.Proxy, pattern, replacement string) {
	t.Helper()
	edit(t, storedFile(t, p, "certificate"), pattern, replacement)
}

// makeDue stands for the months until a renewal.
func makeDue(t *testing.T, p *scenario.Proxy) {
	editRecord(t, p, `"at": "[^"]*"`, `"at": "2000-01-01T00:00:00Z"`)
}

func TestRestartsAndCrashesOrderNothing(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	p := scenario.Config[*authority]{HTTP: site("", oneName), Data: a, Alerts: true}.Start(t)
	awaitStatus(t, p, "a certificate", settled)
	first, asked := a.served("site.test"), a.requests.Load()
	crash := func() {
		worker := p.Worker()
		scenario.Must(t, syscall.Kill(worker, syscall.SIGKILL))
		scenario.Eventually(t, "a new worker", func() bool { return p.Worker() != worker })
	}
	for _, disturb := range []func(){p.ReloadFile, crash, p.Stop, p.Kill} {
		disturb()
		if p.Exited() {
			p.Launch()
		}
		if !a.served("site.test").Equal(first) { // from the first handshake on
			t.Error("another certificate is served")
		}
	}
	awaitStatus(t, p, "the stored certificate", settled)
	if more := a.requests.Load() - asked; more > 0 {
		t.Errorf("the authority got %d more requests", more)
	}
}

func TestNginxsCertificateServesUntilTheFirstOrderSucceeds(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	a.goDown()
	valid, expired := certs.SelfSigned("site.test"), certs.SelfSigned("site.test", certs.Expired)
	files := map[string]string{
		"acme_pebble/site.test-1.crt": expired.PEM(), "acme_pebble/site.test-1.key": expired.KeyPEM(),
		"acme_pebble/site.test-2.crt": valid.PEM(), "acme_pebble/site.test-2.key": valid.KeyPEM(),
		"acme_pebble/site.test-3.crt": valid.PEM(), "acme_pebble/site.test-3.key": expired.KeyPEM(),
	}
	p := scenario.Config[*authority]{HTTP: site("", oneName), Data: a, Files: files}.Start(t)
	leaf, err := handshake(a.TLS, &tls.Config{ServerName: "site.test", InsecureSkipVerify: true})
	if err != nil || !leaf.Equal(valid.Certificate) {
		t.Errorf("the first handshake did not get nginx's certificate: %v", err)
	}
	// A critical verdict would make "warmline switch" go back.
	wantText(t, fmt.Sprint(awaitStatus(t, p, "a failure", failing).Verdicts[0]), "acme_failing warning")

	a.recover()
	awaitIssues(t, p, 1)
	a.served("site.test")
	for name, content := range files {
		if p.File(name) != content {
			t.Errorf("%s has changed", name)
		}
	}
}

// awaitWrites returns as soon as the nth file has been created in a folder, and so while it is being written.
func awaitWrites(t *testing.T, dir string) func(n int) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	scenario.Must(t, err)
	events := os.NewFile(uintptr(fd), "inotify")
	t.Cleanup(func() { _ = events.Close() })
	_, err = unix.InotifyAddWatch(fd, dir, unix.IN_CREATE|unix.IN_MOVED_TO) // the kernel would merge equal events in a row
	scenario.Must(t, err)
	return func(n int) {
		scenario.Must(t, events.SetReadDeadline(time.Now().Add(scenario.Patience)))
		for room := make([]byte, 4096); n > 0; {
			size, err := events.Read(room)
			scenario.Must(t, err)
			n -= strings.Count(string(room[:size]), "draft.tmp")
		}
	}
}

func TestKillDuringEachWrite(t *testing.T) {
	begin(t)
	for i, written := range []string{"the try", "the account's key", "the account", "the order", "the challenges", "the certificate"} {
		t.Run(written, func(t *testing.T) {
			t.Parallel()
			a := startAuthority(t, nil)
			p := scenario.Config[*authority]{HTTP: site("", oneName), Data: a}.Write(t)
			scenario.Must(t, os.Mkdir(p.Path("acme_pebble"), 0o700))
			await := awaitWrites(t, p.Path("acme_pebble"))
			p.Process = scenario.Launch(t, p.Command())
			await(i + 1)
			p.Kill()
			p.WriteFile("acme_pebble/draft.tmp", `{"version": 1, "cont`) // in case the kill came late

			p.Launch()
			awaitStatus(t, p, "a certificate", settled)
			a.served("site.test")
			a.wantTotals(1, 1)
		})
	}
}

func TestIssuedCertificateIsFetchedAfterACrash(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	await, release := a.hold(download)
	p := scenario.Start(t, site("", oneName), a)
	await()
	p.Kill()
	release()
	p.Launch()
	awaitIssues(t, p, 1)
	a.served("site.test")
	a.wantTotals(1, 1)
	if a.orders() != 1 {
		t.Errorf("%d orders", a.orders())
	}
}

func TestCrashLoopBacksOff(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	await, _ := a.hold(newAccount)
	p := scenario.Start(t, site("", oneName), a)
	await()
	p.Kill()
	// The try was counted before it began, as would be nine more that end in a crash.
	text, err := os.ReadFile(storedFile(t, p, "certificate"))
	scenario.Must(t, err)
	wantText(t, string(text), `"tries": 1,`)
	editRecord(t, p, `"tries": 1,`, `"tries": 10,`)
	await, _ = a.hold(newAccount)
	p.Launch()
	await()
	p.Kill()
	p.Launch()
	if c := awaitStatus(t, p, "the tries", func(r report) bool { return r.Certificates[0].Tries == 11 }).Certificates[0]; time.Until(c.NextOrder) < 10*time.Minute {
		t.Errorf("the next try is at %v", c.NextOrder)
	}
}

func TestTwoWorkersOrderOnce(t *testing.T) {
	begin(t)
	for _, kind := range []string{"http-01", "tls-alpn-01"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			a := startAuthority(t, nil)
			await, release := a.hold(challenge)
			p := scenario.Start(t, site("challenge "+kind+";", oneName)+"server { listen {{listen}}; return 200 $pid; }", a)
			await()
			// A request that has begun keeps the old worker alive. Only the new one accepts the authority's checks.
			old := p.Worker()
			lingering := p.Dial()
			lingering.Get("/").Want(200, strconv.Itoa(old))
			lingering.Send("GET / HTTP/1.1\r\n")
			p.WriteFile("nginx.conf", "worker_processes 2;"+p.File("nginx.conf"))
			p.ReloadFile()
			p.WaitFor("error.log", "gracefully shutting down")
			release()

			awaitIssues(t, p, 1)
			wantText(t, p.File("error.log"), fmt.Sprintf(`%d#0: acme issuer "pebble": got a certificate`, old))
			awaitStatus(t, p, "the new worker to have it", settled)
			a.served("site.test")
			a.wantTotals(1, 1)
			if a.orders() != 1 {
				t.Errorf("%d orders", a.orders())
			}
			lingering.Close()
		})
	}
}

func TestDamagedFilesAreSetAsideAndNewerOnesLeftAlone(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	p := scenario.Start(t, site("", oneName), a)
	awaitStatus(t, p, "a certificate", settled)
	p.Stop()
	editRecord(t, p, `"version": 1`, `"version": 2`)
	p.Launch()
	wantText(t, awaitStatus(t, p, "a failure", failing).Certificates[0].Problem, "has format 2, from a newer warmline")
	a.wantTotals(1, 1)

	p.Stop()
	editRecord(t, p, `(?s)"version".*`, "")
	edit(t, storedFile(t, p, "account"), "PRIVATE KEY", "")
	p.Launch()
	awaitStatus(t, p, "a new certificate", settled)
	a.wantTotals(2, 2)
	if aside, _ := filepath.Glob(p.Path("acme_pebble/*.damaged")); len(aside) != 2 {
		t.Errorf("set aside: %v", aside)
	}
}

func TestForgottenAccountIsRegisteredAgain(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	p := scenario.Start(t, site("", oneName), a)
	awaitStatus(t, p, "a certificate", settled)
	p.Stop()
	makeDue(t, p)
	edit(t, storedFile(t, p, "account"), "/my-account/", "/my-account/0")
	p.Launch()
	awaitIssues(t, p, 2)
}

func TestNothingIsOrderedThatCannotBeStored(t *testing.T) {
	begin(t)
	a := startAuthority(t, nil)
	disk := scenario.SmallDisk(t, 64<<10)
	scenario.Must(t, os.Chmod(disk, 0o755))
	_ = os.WriteFile(disk+"/filler", make([]byte, 1<<20), 0o600)
	p := scenario.Start(t, site("state_path "+disk+"/state;", oneName), a)
	wantText(t, awaitStatus(t, p, "a failure", failing).Certificates[0].Problem, "no space left on device")
	if n := a.requests.Load(); n > 0 {
		t.Errorf("the authority got %d requests", n)
	}
	scenario.Must(t, os.Remove(disk+"/filler"))
	awaitIssues(t, p, 1)
}
