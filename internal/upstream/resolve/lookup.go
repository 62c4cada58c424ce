package resolve

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

var errAliases = errors.New("too many CNAME records")

// records returns the records of the kinds for a name, asking again for the name that it is an alias of.
func (r *Resolver) records(ctx context.Context, name string, kinds ...dnsmessage.Type) (reply, error) {
	all := reply{ttl: longestTTL}
	for range mostAliases {
		replies, err := r.ask(ctx, name, kinds...)
		if err != nil {
			return all, err
		}
		name = ""
		all.code = 0
		for _, one := range replies {
			if one.code != 0 && (all.code == 0 || all.code == ErrNotFound) {
				all.code = one.code // a failure outweighs "not found", which would remove servers
			}
			all.addrs = append(all.addrs, one.addrs...)
			all.services = append(all.services, one.services...)
			if one.code == 0 {
				all.ttl = min(all.ttl, one.ttl)
				name = one.alias
			}
		}
		// Some name servers deny a name when asked for a kind of record that it lacks (RFC 4074),
		// so "not found" counts only if no reply has anything.
		switch {
		case all.code != 0 && all.code != ErrNotFound:
			return all, all.code
		case len(all.addrs)+len(all.services) > 0:
			return all, nil
		case name == "":
			return all, ErrNotFound
		}
	}
	return all, errAliases
}

func (r *Resolver) lookupHost(ctx context.Context, name string) (addrs []netip.Addr, ttl time.Duration, err error) {
	var kinds []dnsmessage.Type
	if !r.NoIPv4 {
		kinds = append(kinds, dnsmessage.TypeA)
	}
	if !r.NoIPv6 {
		kinds = append(kinds, dnsmessage.TypeAAAA)
	}
	found, err := r.records(ctx, name, kinds...)
	if err != nil {
		return nil, longestTTL, err
	}
	// Servers shuffle their answers, which is no change.
	slices.SortFunc(found.addrs, netip.Addr.Compare)
	return found.addrs, found.ttl, nil
}

// lookupService fails only if the SRV records do: each target has an error of its own.
func (r *Resolver) lookupService(ctx context.Context, name string) ([]Target, time.Duration, error) {
	found, err := r.records(ctx, name, dnsmessage.TypeSRV)
	if err != nil {
		return nil, 0, err
	}
	var targets []Target
	byHost := map[string][]int{}
	for _, s := range found.services {
		if host := strings.ToLower(strings.TrimSuffix(s.Target.String(), ".")); host != "" && s.Port != 0 {
			byHost[host] = append(byHost[host], len(targets))
			targets = append(targets, Target{Host: host, Port: s.Port, Priority: s.Priority, Weight: s.Weight})
		}
	}
	const atOnce = 16
	var running sync.WaitGroup
	var mu sync.Mutex
	places := make(chan struct{}, atOnce)
	for host, indexes := range byHost {
		places <- struct{}{}
		running.Go(func() {
			addrs, ttl, err := r.lookupHost(ctx, host)
			<-places
			mu.Lock()
			defer mu.Unlock()
			found.ttl = min(found.ttl, ttl)
			if err != nil {
				found.ttl = min(found.ttl, longestRetry)
			}
			for _, i := range indexes {
				targets[i].Addrs = addrs
				targets[i].Err = err
			}
		})
	}
	running.Wait()
	slices.SortFunc(targets, func(a, b Target) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), strings.Compare(a.Host, b.Host),
			cmp.Compare(a.Port, b.Port), cmp.Compare(a.Weight, b.Weight))
	})
	return targets, found.ttl, nil
}
