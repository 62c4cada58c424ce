package monitor

import (
	"fmt"
	"slices"
	"strings"

	"warmline/internal/logging"
	"warmline/internal/shared/upstreams"
	"warmline/internal/status"
	"warmline/internal/upstream"
)

// Drain takes a server out of an upstream, or puts it back, and returns its
// addresses. server is an address, or a name as the configuration has it.
func (m *Monitor) Drain(upstreamName, server string, drained bool) (addresses []string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	block, err := m.findBlock(upstreamName)
	if err != nil {
		return nil, err
	}
	var known []string
	for _, member := range block.Members() {
		if known = append(known, member.Label); member.Label == server || strings.EqualFold(member.Name, server) {
			m.setDrained(block, member, drained)
			addresses = append(addresses, status.Printable(member.Label))
		}
	}
	if addresses == nil {
		return nil, fmt.Errorf(`upstream "%s" has no server "%s"; it has: %s`, block.Name, server, some(known))
	}
	m.restartWindow() // the shares of the load change
	slices.Sort(addresses)
	return slices.Compact(addresses), nil
}

func (m *Monitor) setDrained(block *upstreams.Block, member *upstream.Member, drained bool) {
	member.SetDrained(drained)
	member.Dest.SetDrained(drained)
	change := "is drained"
	if !drained {
		change = "is no longer drained"
	}
	m.rt.ErrorLog().Printf(logging.Notice, `server %s of upstream "%s" %s`, member.Label, block.Name, change)
}

func (m *Monitor) findBlock(name string) (*upstreams.Block, error) {
	var known []string
	for _, block := range m.backends.Blocks {
		if strings.EqualFold(block.Name, name) {
			return block, nil
		}
		known = append(known, block.Name)
	}
	return nil, fmt.Errorf(`there is no upstream "%s"; there are: %s`, name, some(known))
}

func some(names []string) string {
	const most = 20
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
