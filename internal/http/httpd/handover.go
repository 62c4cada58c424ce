package httpd

import (
	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

// unevenBy is how many more sockets than another a loop holds before it passes clients on.
const unevenBy = 16

func (w *Worker) lessBusy() *Worker {
	var best *Worker
	fewest := w.Sockets() - unevenBy
	for _, other := range w.Runtime.Workers {
		if n := other.Sockets(); n < fewest {
			best, fewest = other, n
		}
	}
	return best
}

// A handover takes a client to another loop, and brings it back if that has just stopped listening.
type handover struct {
	loop.Errand
	from          *acceptor
	to            *Worker
	fd            int
	local, remote netaddr.Addr
	taken         bool
}

func (a *acceptor) passOn(other *Worker, fd int, remote netaddr.Addr) {
	h := a.handovers.Take()
	if h == nil {
		h = &handover{from: a}
		h.Init(a.worker.Loop, h.offer, h.settle)
	}
	h.to, h.fd, h.local, h.remote = other, fd, a.socket.Addr, remote
	a.conns++
	h.Send(other.Loop)
}

func (h *handover) offer() {
	theirs := h.to.acceptors[h.local]
	if h.taken = theirs != nil; h.taken {
		theirs.admit(h.fd, h.remote)
	}
}

func (h *handover) settle() {
	a := h.from
	if !h.taken {
		a.admit(h.fd, h.remote)
	}
	a.handovers.Put(h)
	a.conns--
	a.releaseIfUnused()
}
