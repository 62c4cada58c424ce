package monitor

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"warmline/internal/carry"
	"warmline/internal/logging"
	"warmline/internal/shared/upstreams"
	"warmline/internal/status"
	"warmline/internal/upstream/balance"
)

// drainsKey is where the drains are kept for the next worker.
const drainsKey = "drained servers"

type drainedServer struct {
	Upstream string `json:"upstream"`
	Address  string `json:"address"`
}

// Drain takes a server out of an upstream, or out of all if upstreamName is "", or puts it back. It returns the addresses.
// server is an address or a name as the configuration has it. Without a port it stands for every port of the machine.
func (m *Monitor) Drain(upstreamName, server string, drained bool) (addresses []string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	blocks, err := m.findBlocks(upstreamName)
	if err != nil {
		return nil, err
	}
	var known []string
	for _, block := range blocks {
		for _, member := range block.Members() {
			known = append(known, member.Label)
			if names(server, member.Label) || names(server, member.Name) {
				m.setDrained(block, member, drained)
				addresses = append(addresses, status.Printable(member.Label))
			}
		}
	}
	switch {
	case addresses == nil && upstreamName == "":
		slices.Sort(known)
		return nil, fmt.Errorf(`no upstream has a server "%s"; they have: %s`, server, some(slices.Compact(known)))
	case addresses == nil:
		return nil, fmt.Errorf(`upstream "%s" has no server "%s"; it has: %s`, blocks[0].Name, server, some(known))
	}
	m.saveDrains()
	m.restartWindow() // the shares of the load change
	slices.Sort(addresses)
	return slices.Compact(addresses), nil
}

// names tells whether what the operator wrote is an address, or its host.
func names(written, address string) bool {
	if strings.HasPrefix(address, "unix:") {
		return written == address
	}
	host, _, err := net.SplitHostPort(address)
	return strings.EqualFold(written, address) || err == nil && strings.EqualFold(strings.Trim(written, "[]"), host)
}

func (m *Monitor) setDrained(block *upstreams.Block, member *balance.Member, drained bool) {
	member.SetDrained(drained)
	member.Dest.SetDrained(drained)
	change := "is drained"
	if !drained {
		change = "is no longer drained"
	}
	m.rt.ErrorLog().Printf(logging.Notice, `server %s of upstream "%s" %s`, member.Label, block.State.Pool.Name, change)
}

func (m *Monitor) saveDrains() {
	var list []drainedServer
	for _, block := range m.blocks() {
		for _, member := range block.Members() {
			if member.Drained() {
				list = append(list, drainedServer{status.Printable(block.State.Pool.Name), status.Printable(member.Label)})
			}
		}
	}
	carry.Put(m.carried(), drainsKey, list)
	m.carried().Save()
}

// restoreDrains drains what the last worker had drained, before this one's first request.
func (m *Monitor) restoreDrains() {
	list, _ := carry.Take[[]drainedServer](m.carried(), drainsKey)
	if len(list) == 0 {
		return
	}
	for _, block := range m.blocks() {
		for _, member := range block.Members() {
			if slices.Contains(list, drainedServer{status.Printable(block.State.Pool.Name), status.Printable(member.Label)}) {
				m.setDrained(block, member, true)
			}
		}
	}
}

func (m *Monitor) blocks() (all []*upstreams.Block) {
	for _, set := range m.backends {
		all = append(all, set.Blocks...)
	}
	return all
}

func (m *Monitor) carried() *carry.Store { return m.backends[0].Carried }

func (m *Monitor) findBlocks(name string) ([]*upstreams.Block, error) {
	if name == "" {
		return m.blocks(), nil
	}
	var known []string
	var found []*upstreams.Block
	for _, block := range m.blocks() {
		shown := block.State.Pool.Name
		if strings.EqualFold(shown, name) {
			return []*upstreams.Block{block}, nil
		}
		if strings.EqualFold(block.Name, name) { // a stream upstream, without its prefix
			found = append(found, block)
		}
		known = append(known, shown)
	}
	if found != nil {
		return found, nil
	}
	return nil, fmt.Errorf(`there is no upstream "%s"; there are: %s`, name, some(known))
}

func some(list []string) string {
	const most = 20
	switch {
	case len(list) == 0:
		return "none"
	case len(list) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(list[:most], ", "), len(list)-most)
	}
	return strings.Join(list, ", ")
}
