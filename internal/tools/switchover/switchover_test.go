package switchover

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"warmline/internal/process"
	"warmline/internal/status"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTitlesGiveTheFlags(t *testing.T) {
	for line, want := range map[string]flags{
		"/usr/sbin/nginx": {},
		"/usr/sbin/nginx -g daemon on; master_process on;":              {globals: "daemon on; master_process on;"},
		"/usr/sbin/nginx -g worker_priority -5; -q -c /my sites/a.conf": {globals: "worker_priority -5;", confFile: "/my sites/a.conf"},
		"/usr/sbin/nginx -p/srv -qca.conf -e stderr":                    {prefix: "/srv", confFile: "a.conf", errorLog: "stderr"},
	} {
		if command, got := parseCommandLine(line); command != "/usr/sbin/nginx" || got != want {
			t.Errorf("%q gave %q, %+v", line, command, got)
		}
	}
}

func FuzzCommandLine(f *testing.F) {
	f.Add("nginx -g daemon on; -qc a b")
	f.Fuzz(func(t *testing.T, line string) {
		_, got := parseCommandLine(line)
		for _, word := range strings.Split(got.confFile, " ") {
			if !strings.Contains(line, word) {
				t.Errorf("%q gave %+v", line, got)
			}
		}
	})
}

func TestPathsAreThoseThatNginxWasBuiltWith(t *testing.T) {
	const packaged = " --with-cc-opt='-g -O2' --prefix=/etc/nginx --conf-path=/etc/nginx/nginx.conf --pid-path=/run/nginx.pid"
	for _, c := range []struct {
		arguments        string
		given            process.Options
		prefix, confFile string
		underPrefix      bool
	}{
		{"", process.Options{}, "/usr/local/nginx", "/usr/local/nginx/conf/nginx.conf", true},
		{" --prefix='/opt/my nginx/'", process.Options{}, "/opt/my nginx", "/opt/my nginx/conf/nginx.conf", true},
		{"", process.Options{Prefix: "/srv"}, "/srv", "/srv/conf/nginx.conf", true},
		{packaged, process.Options{}, "/etc/nginx", "/etc/nginx/nginx.conf", false},
		{packaged, process.Options{ConfFile: "b.conf"}, "/etc/nginx", "/etc/nginx/b.conf", false},
	} {
		parseLayout("configure arguments:" + c.arguments).apply(&c.given)
		if p := c.given.Paths(); p.Prefix != c.prefix || p.ConfFile != c.confFile || (p.RunDir == p.Prefix+"/logs") != c.underPrefix {
			t.Errorf("%q gave %+v", c.arguments, p)
		}
	}
}

func TestRecords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "switch.json")
	want := record{1, "/usr/sbin/nginx", "/usr/sbin/warmline", true, layout{"/usr/share/nginx", "/etc/nginx/nginx.conf", false}}
	const first = `{"version": 1, "program": "/usr/sbin/nginx", "warmline": "/usr/sbin/warmline", "diverted": true,
		"layout": {"prefix": "/usr/share/nginx", "conf_file": "/etc/nginx/nginx.conf", "under_prefix": false}}`
	must(t, os.WriteFile(path, []byte(first), 0o600))
	for range 2 {
		got, err := readRecord(path)
		if err != nil || *got != want {
			t.Fatalf("got %+v, %v", got, err)
		}
		must(t, got.write(path))
	}
	for text, complaint := range map[string]string{`{"version": 2, "program": []}`: "has format 2", first[:40]: "damaged", "{}": "damaged"} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := readRecord(path); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestStepsAreTakenBackUntilSettled(t *testing.T) {
	for _, c := range []struct{ fails, interrupted, want string }{
		{"", "", "abcd"}, {"b", "", "abBA"}, {"", "b", "abBA"}, {"", "c", "abcd"},
	} {
		ctx, interrupt := context.WithCancel(t.Context())
		var p plan
		done := ""
		for _, name := range []string{"a", "b", "c", "d"} {
			do := func(context.Context) error {
				done += name
				switch name {
				case c.fails:
					return errors.New("no")
				case c.interrupted:
					interrupt()
				}
				return nil
			}
			undo := func() error {
				done += strings.ToUpper(name)
				return nil
			}
			p.add(step{do: do, undo: undo, settles: name == "c"})
		}
		must(t, p.run(ctx, io.Discard, true))
		err := p.run(ctx, io.Discard, false)
		interrupt()
		if done != c.want || (err == nil) != (c.want == "abcd") {
			t.Errorf("%+v: did %s, with %v", c, done, err)
		}
	}
}

func TestACrashOrACriticalVerdictIsUnhealthy(t *testing.T) {
	must(t, judge(&status.Report{Verdicts: []status.Verdict{{Severity: status.Warning}}}))
	for _, r := range []*status.Report{{Verdicts: []status.Verdict{{Severity: status.Critical}}}, {Supervision: status.Supervision{Crashes: 1}}} {
		if judge(r) == nil {
			t.Errorf("healthy: %+v", r)
		}
	}
}
