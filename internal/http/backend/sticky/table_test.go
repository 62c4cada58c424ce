package sticky

import (
	"fmt"
	"testing"
	"time"
)

func TestSessionsExpireAndGiveWay(t *testing.T) {
	s := newTable()
	s.Resize(1024)
	s.Create("busy", "a", 0, time.Minute)
	s.Create("idle", "b", 0, time.Minute)
	s.Prolong("unknown", "b", 0, time.Minute)
	if s.Route("idle", time.Minute-1) != "b" || s.Route("idle", time.Minute) != "" || s.Route("unknown", 0) != "" {
		t.Fatal("a session must last from its creation to its timeout")
	}
	kept := 0
	for i := range 10000 {
		s.Create(fmt.Sprint(i), "c", 0, time.Minute)
		s.Prolong("busy", "a", 0, time.Minute)
	}
	for i := range s.shards {
		kept += s.shards[i].sessions.Len()
	}
	if kept != 1024 || s.Route("busy", 0) != "a" || s.Route("idle", 0) != "" || s.Route("9999", 0) != "c" {
		t.Fatalf("%d sessions are kept, or the wrong ones", kept)
	}
}
