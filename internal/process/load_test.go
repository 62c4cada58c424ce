package process

import (
	"net/netip"
	"strings"
	"testing"

	"warmline/internal/engine"
)

type panickingHost struct{ recorder }

func (panickingHost) LookupHost(string) ([]netip.Addr, error) { panic("a fault in a module") }

func TestAPanicRefusesTheConfiguration(t *testing.T) {
	s := newSnapshot(&Options{Prefix: t.TempDir(), ConfText: `pid /run/elsewhere.pid; events {}
		http { access_log a.log; server { location / { proxy_pass http://app.test; } } }`})
	rt := engine.NewRuntime(nil)
	l, errs := load(rt, s, panickingHost{recorder{s}}, nil)
	if len(errs) != 1 || !strings.Contains(errs.Error(), "internal error while loading the configuration: panic: a fault in a module") {
		t.Errorf("got the errors %q", errs)
	}
	if l.pidFile != "/run/elsewhere.pid" {
		t.Errorf("-s stop would look in %s", l.pidFile)
	}
	if logs := rt.Logs(); len(logs) > 0 {
		t.Errorf("the refused configuration still holds %s", logs[0].Path)
	}
}
