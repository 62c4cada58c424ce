package relay

import "warmline/internal/upstream/pool"

// account returns this loop's counters for the current server.
func (x *Exchange) account() *pool.Counters { return x.member.Dest.Account(x.R.Loop) }

// countFailure counts an attempt that has failed, and whether another follows.
func (x *Exchange) countFailure(f failure, again bool) {
	fault, counters := f.fault(), x.account()
	if again {
		counters.Retries[fault]++
	}
	// As for max_fails, a 403 or 404 moves a request on without counting against the server.
	if f.condition&^(On403|On404) != 0 {
		counters.Failures[fault]++
	}
}

func (f failure) fault() pool.Fault {
	switch {
	case f.stale:
		return pool.FaultStale
	case f.local:
		return pool.FaultLocal
	case f.condition == OnError:
		return pool.FaultError
	case f.condition == OnTimeout:
		return pool.FaultTimeout
	case f.condition == OnInvalidHeader:
		return pool.FaultHeader
	}
	return pool.FaultStatus
}
