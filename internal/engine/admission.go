package engine

import (
	"time"

	"warmline/internal/logging"
	"warmline/internal/loop"
)

const (
	// longestWait is how long a new client may wait for room, in the kernel's queue too. It is
	// short, so that those who are taken in have not used up their patience.
	longestWait = time.Second
	// crowdedAfter is the wait from which clients that are served must take turns with those outside.
	crowdedAfter = 100 * time.Millisecond
	// leastStay is how long a client may keep its connection even then.
	leastStay = 250 * time.Millisecond
	// retryInterval finds the room that appears without a client's doing, as when a backend closes.
	retryInterval = 10 * time.Millisecond
	// backendShare is the part of the places, 1 in so many, that busy clients leave to backends in any case.
	backendShare = 16
)

// admission is what a shard needs to decide whether one more client fits.
type admission struct {
	// places is how many sockets the loop may hold, and scarce the directive that says so.
	places int
	scarce string
	// newcomers have not sent their first request yet, and will probably need a backend for it.
	newcomers newcomers
	// held counts the clients that were accepted, and wait for room.
	held int
	// resting counts the listeners that are off the loop for a while. They keep their places.
	resting int
	// socketless counts the clients of UDP sockets.
	socketless int
	// crowdedUntil is a little after someone was last seen to have waited for long.
	crowdedUntil loop.Instant
	retry        loop.Timer
}

// setLimits leaves descriptors for files, logs and the loop itself.
func (a *admission) setLimits(limits Limits, loops, logs int) {
	const fileShare, perProcess, perLoop, fewest = 16, 16, 5, 4
	a.places = limits.Connections
	a.scarce = "worker_connections"
	usable := limits.Descriptors - limits.Descriptors/fileShare - perProcess - logs
	if share := max(usable/loops-perLoop, fewest); limits.Descriptors > 0 && share < a.places {
		a.places = share
		a.scarce = "descriptors for sockets (worker_rlimit_nofile)"
	}
}

// newcomers counts by the period of their arrival, and forgets all but the last two.
// A client that stays silent, or sends its header slowly, thus stops counting without a timer.
type newcomers struct {
	period         int64
	latest, before int
}

func periodOf(t loop.Instant) int64 { return int64(t / (400 * time.Millisecond)) }

func (n *newcomers) count(now loop.Instant) int {
	switch period := periodOf(now); period {
	case n.period:
	case n.period + 1:
		*n = newcomers{period: period, before: n.latest}
	default:
		*n = newcomers{period: period}
	}
	return n.latest + n.before
}

func (n *newcomers) add(now loop.Instant) {
	n.count(now)
	n.latest++
}

func (n *newcomers) remove(arrived loop.Instant) {
	switch periodOf(arrived) {
	case n.period:
		n.latest--
	case n.period - 1:
		n.before--
	}
}

func (s *Shard) placesTaken() int { return s.Sockets() + s.admission.resting + s.admission.socketless }

// makeRoomForClient tells whether a new client fits, and closes idle connections if that takes it.
// While the client can wait, it must also leave room for the backends of those who came before it.
func (s *Shard) makeRoomForClient(canWait bool) bool {
	places := s.admission.places
	if places == 0 {
		return true
	}
	if s.config.HasBackends && !s.backendWouldFit(canWait) {
		return false
	}
	for s.placesTaken() >= places {
		if !s.Reclaim() {
			return false
		}
	}
	return true
}

func (s *Shard) backendWouldFit(canWait bool) bool {
	places, newcomers := s.admission.places, s.admission.newcomers.count(s.Now())
	idle := int(s.Stats.states[Idle]) + max(int(s.Stats.states[Silent])-newcomers, 0)
	busy := s.Clients - idle
	needed := 2 + s.AwaitingSockets()
	if canWait {
		needed += newcomers
	}
	free := places - s.placesTaken() + idle + s.SpareBackends
	return busy == 0 || free >= needed && busy < places-places/backendShare
}

// noteRoom has the held clients looked at again, as when another has left or become idle.
func (s *Shard) noteRoom() {
	if s.admission.held > 0 {
		s.admission.retry.Set(s.After(1)) // in the next turn
	}
}

func (s *Shard) retryHeld() {
	if s.admission.held > 0 {
		s.admission.retry.Set(s.After(retryInterval))
	}
	for _, a := range s.acceptors {
		a.admitHeld()
	}
}

func (s *Shard) reportFull(level logging.Level, consequence string) {
	s.reportShortage(level, "%d %s are not enough%s", s.admission.places, s.admission.scarce, consequence)
}

// MustMakeWay tells that the connection should not be kept after its response, since others need its place.
func (c *Client) MustMakeWay() bool {
	s := c.Shard
	if s.AwaitingSockets() > 0 && 2*s.Clients > s.Sockets() {
		return true
	}
	return s.Now() < s.admission.crowdedUntil && s.Now()-c.Opened >= leastStay
}
