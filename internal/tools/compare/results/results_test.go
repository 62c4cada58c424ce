package results

import (
	"os"
	"strings"
	"testing"

	"warmline/internal/tools/compare/probe"
)

func TestEveryRulePointsAtAHeading(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/differences.md")
	if err != nil {
		t.Fatal(err)
	}
	anchors := strings.NewReplacer(" ", "-", ",", "").Replace(strings.ToLower(string(page)))
	for _, rule := range rules {
		if !strings.Contains(anchors, "##-"+rule.Section+"\n") {
			t.Errorf("there is no heading for %s", rule.Section)
		}
	}
}

func TestAChangeOfNginxIsDeliberateOnlyFromBeforeIt(t *testing.T) {
	over := func(protocol string) *probe.Result { return &probe.Result{Visits: []probe.Visit{{Protocol: protocol}}} }
	for version, want := range map[string]bool{"1.9.15": true, "1.29.6": true, "1.29.7": false, "1.29.10": false} {
		for _, programs := range []bool{true, false} {
			j := Judge{OldVersion: version, NewVersion: "1.31.1", Programs: programs}
			changes := j.Compare(&probe.Request{}, over("HTTP/1.0"), over("HTTP/1.1"))
			if len(changes) != 1 || (changes[0].Rule != nil) != (want && programs) {
				t.Errorf("%+v: got %+v", j, changes)
			}
		}
	}
}

func TestOnlyALoopExcuses502For500(t *testing.T) {
	j := Judge{OldVersion: "1.31.1", NewVersion: "1.31.1", Programs: true}
	for _, looped := range []bool{false, true} {
		changes := j.Compare(&probe.Request{}, &probe.Result{Status: "500 Internal Server Error", Looped: looped}, &probe.Result{Status: "502 Bad Gateway"})
		if len(changes) != 1 || (changes[0].Rule != nil) != looped {
			t.Errorf("looped %v: got %+v", looped, changes)
		}
	}
	for target, cached := range map[string]bool{"": true, "/other": false} {
		changes := j.Compare(&probe.Request{Target: target}, &probe.Result{Status: "500 Internal Server Error"}, &probe.Result{Status: "502 Bad Gateway"})
		if len(changes) != 1 || (changes[0].Rule != nil) != cached {
			t.Errorf("%q: got %+v", target, changes)
		}
	}
}
