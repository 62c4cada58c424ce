package probe

import (
	"sync"

	"warmline/internal/loop"
	"warmline/internal/upstream/balance"
)

// records has what the checks have found of each server. It survives reloads.
type records struct {
	mu     sync.Mutex
	byPeer map[*balance.Peer]map[string]*record
}

// A record is one check's findings of one server.
type record struct {
	users   int
	failing bool
	// streak counts the latest results that contradict failing.
	streak int
	probed bool
}

func newRecords() *records { return &records{byPeer: map[*balance.Peer]map[string]*record{}} }

func (*records) Close() {}

// acquire returns the record, and holds a new server back if the check is mandatory.
func (rs *records) acquire(peer *balance.Peer, k *Check) *record {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.byPeer[peer] == nil {
		rs.byPeer[peer] = map[string]*record{}
	}
	rec := rs.byPeer[peer][k.Name]
	if rec == nil {
		proven := false
		for _, other := range rs.byPeer[peer] {
			proven = proven || other.probed && peer.Healthy()
		}
		rec = &record{failing: k.mandatory && (!k.persistent || !proven)}
		rs.byPeer[peer][k.Name] = rec
		if rec.failing {
			peer.ReportHealth(false, loop.Clock())
		}
	}
	rec.users++
	return rec
}

// release withdraws the verdict once no configuration has the check.
func (rs *records) release(peer *balance.Peer, k *Check) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rec := rs.byPeer[peer][k.Name]
	rec.users--
	if rec.users > 0 {
		return
	}
	if rec.failing {
		peer.ReportHealth(true, loop.Clock())
	}
	delete(rs.byPeer[peer], k.Name)
	if len(rs.byPeer[peer]) == 0 {
		delete(rs.byPeer, peer)
	}
}

// note adds a result, and tells whether that is news.
func (rs *records) note(peer *balance.Peer, k *Check, rec *record, passed bool) (news bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	needed, checking := k.fails, rec.failing && !rec.probed
	if checking {
		needed = 1
	} else if passed {
		needed = k.passes
	}
	rec.probed = true
	if passed != rec.failing || rec.users == 0 {
		rec.streak = 0
		return checking
	}
	rec.streak++
	if rec.streak < needed {
		return false
	}
	rec.failing = !passed
	rec.streak = 0
	peer.ReportHealth(passed, loop.Clock())
	return true
}
