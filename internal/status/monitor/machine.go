package monitor

import (
	"net/netip"
	"time"

	"warmline/internal/netaddr"
	"warmline/internal/status"
	"warmline/internal/status/kernel"
)

// machine is what the kernel last said. Asking takes longer the more sockets
// there are, so it is done at most twice a second, and for a fiftieth of the time.
type machine struct {
	open, limit int
	// ports is nil if the kernel does not tell.
	ports *kernel.PortSurvey
	stale time.Time
}

func (m *machine) refresh(now *sample) {
	began := time.Now()
	if began.Before(m.stale) {
		return
	}
	destinations := make([]netip.AddrPort, 0, len(now.servers))
	for _, server := range now.servers {
		if server.addr.IP.IsValid() {
			destinations = append(destinations, server.addr.IP)
		}
	}
	m.ports, _ = kernel.SurveyPorts(destinations)
	m.open, m.limit = kernel.Descriptors()
	m.stale = began.Add(min(max(time.Second/2, 50*time.Since(began)), 10*time.Second))
}

func (m *machine) towards(addr netaddr.Addr) *status.Ports {
	if m.ports == nil {
		return nil
	}
	timeWait, free, surveyed := m.ports.Towards(addr.IP)
	if !surveyed {
		return nil
	}
	return &status.Ports{TimeWait: timeWait, Free: free, Range: m.ports.Range()}
}
