package engine

import "warmline/internal/loop"

// unevenBy is how many more sockets than another a loop holds before it passes clients on.
const unevenBy = 16

func (s *Shard) lessBusy() *Shard {
	var best *Shard
	fewest := s.Sockets() - unevenBy
	for _, other := range s.Runtime.Shards {
		if n := other.Sockets(); n < fewest {
			best = other
			fewest = n
		}
	}
	return best
}

// A handover takes a client to another loop, and brings it back if that has no room, or has just stopped listening.
type handover struct {
	loop.RoundTrip
	from   *acceptor
	to     *Shard
	socket SocketID
	client arrival
	taken  bool
}

func (a *acceptor) passOn(other *Shard, client arrival) {
	h := a.handovers.Take()
	if h == nil {
		h = &handover{from: a}
		h.Init(a.shard.Loop, h.offer, h.finish)
	}
	h.to = other
	h.socket = a.socket.SocketID
	h.client = client
	a.clients++
	h.Send(other.Loop)
}

func (h *handover) offer() {
	theirs := h.to.acceptors[h.socket]
	h.taken = theirs != nil && len(theirs.held) == 0 && h.to.makeRoomForClient(true)
	if h.taken {
		theirs.admit(h.client)
	}
}

func (h *handover) finish() {
	a := h.from
	if !h.taken {
		a.admitOrHold(h.client)
	}
	a.handovers.Put(h)
	a.clients--
	a.releaseIfUnused()
}
