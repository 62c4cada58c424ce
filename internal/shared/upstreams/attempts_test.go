package upstreams

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/session"
	"warmline/internal/upstream/balance"
	"warmline/internal/upstream/pool"
)

// A bareOwner is a session that is no HTTP request, and logs nothing.
type bareOwner struct{ session.Owner }

func (bareOwner) ErrorLog() logging.ErrorLog { return nil }

// A eventList observes attempts, and notes each event, with its server's port.
type eventList []string

func (e *eventList) Accepted(a *Attempts) {
	*e = append(*e, fmt.Sprint("accepted ", a.Server().Addr.IP.Port()))
}

func (e *eventList) Ended(a *Attempts) {
	*e = append(*e, strings.TrimSpace(fmt.Sprint("ended ", a.Server().Addr.IP.Port(), " ", a.Current().Failure.Name)))
}

func TestAttemptsServeASessionOfAnyProtocol(t *testing.T) {
	const onBusy = FirstOwnCondition
	var (
		refused = Failure{Condition: OnError, Name: "error", Fault: pool.FaultError}
		local   = Failure{Condition: OnError, Name: "error", Fault: pool.FaultLocal}
		busy    = Failure{Condition: onBusy, Name: "busy", Fault: pool.FaultStatus}
		missing = Failure{Condition: onBusy, Name: "missing", Fault: pool.FaultStatus, Harmless: true}
		usual   = RetryPolicy{On: OnError | onBusy}
	)
	for name, c := range map[string]struct {
		policy     RetryPolicy
		outcomes   []Failure
		sentOnce   bool
		want, down string
	}{
		"success":             {usual, []Failure{{}}, false, "accepted 1, ended 1", ""},
		"the next server":     {usual, []Failure{refused, {}}, false, "ended 1 error, accepted 2, ended 2", "1"},
		"all fail":            {usual, []Failure{refused, refused, refused}, false, "ended 1 error, ended 2 error, ended 3 error", "123"},
		"our own fault":       {usual, []Failure{local, {}}, false, "ended 1 error, accepted 2, ended 2", ""},
		"not resendable":      {usual, []Failure{refused}, true, "ended 1 error", "1"},
		"off":                 {RetryPolicy{On: OnError | Off}, []Failure{refused}, false, "ended 1 error", "1"},
		"a harmless answer":   {usual, []Failure{missing, {}}, false, "ended 1 missing, accepted 2, ended 2", ""},
		"the last try's busy": {RetryPolicy{On: onBusy, Tries: 2}, []Failure{busy, busy}, false, "ended 1 busy, accepted 2, ended 2 busy", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			l, err := loop.New(0)
			if err != nil {
				t.Fatal(err)
			}
			go l.Run()
			defer l.Stop()
			var events eventList
			block := threeServers(l)
			block.Observe(&events)
			done := make(chan struct{})
			l.Post(func() {
				l.Go(loop.JobFunc(func(task *loop.Task) {
					defer close(done)
					var a Attempts
					a.Begin(&session.Session{Common: &session.Common{Task: task, Loop: l}, Owner: bareOwner{}}, block.Target(), &c.policy)
					for err := a.First(nil); err == nil; err = a.Next() {
						decision := a.Judge(c.outcomes[len(a.Record)-1], !c.sentOnce)
						a.End(decision == Accept)
						if decision != TryNext {
							break
						}
					}
				}))
			})
			<-done
			down := ""
			for _, m := range block.Members() {
				if m.Suspended(loop.Clock()) {
					down += fmt.Sprint(m.Addr.IP.Port())
				}
			}
			if got := strings.Join(events, ", "); got != c.want || down != c.down {
				t.Fatalf("got %q with %q down, want %q with %q down", got, down, c.want, c.down)
			}
		})
	}
}

// threeServers returns a block whose servers are on ports 1 to 3. Nothing connects to them.
func threeServers(l *loop.Loop) *Block {
	block := &Block{}
	block.State = balance.NewState(pool.NewManager([]*loop.Loop{l}, nil).NewPool("test"))
	var servers []balance.Server
	for port := range uint16(3) {
		servers = append(servers, balance.DefaultServer("", netaddr.Addr{IP: netip.AddrPortFrom(netip.IPv6Loopback(), port+1)}))
	}
	block.SetServers(servers)
	return block
}
