package balance

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"warmline/internal/loop"
)

// The hashes here choose the same server as nginx, and as the memcached
// clients that it follows, so that a switch moves no key and no session.

type ipHash struct{ *Rotation }

// IPHash chooses by the client's address: all of an IPv6 one, or its /24.
func IPHash(r *Rotation) Balancer { return ipHash{r} }

func (b ipHash) Choose(p *Pick) *Member {
	full := p.Client.As16()
	key := full[:]
	if !p.Client.Is6() {
		key = full[12:15]
	}
	if p.rehashes == 0 {
		p.hash = 89
	}
	for p.rehashes <= mostDraws {
		p.rehashes++
		for _, c := range key {
			p.hash = (p.hash*113 + uint32(c)) % 6271
		}
		if m := b.byWeight(int(p.hash) % b.TotalWeight); p.eligible(m) {
			return m
		}
	}
	return b.Rotation.Choose(p)
}

type keyHash struct{ *Rotation }

// Hash chooses by [Pick.Key], as Cache::Memcached does.
func Hash(r *Rotation) Balancer { return keyHash{r} }

func (b keyHash) Choose(p *Pick) *Member {
	for p.Key != "" && p.rehashes <= mostDraws {
		var sum uint32
		if p.rehashes > 0 {
			sum = crc32.ChecksumIEEE(loop.Bytes(strconv.Itoa(p.rehashes)))
		}
		p.rehashes++
		p.hash += crc32.Update(sum, crc32.IEEETable, loop.Bytes(p.Key)) >> 16 & 0x7fff
		if m := b.byWeight(int(p.hash) % b.TotalWeight); p.eligible(m) {
			return m
		}
	}
	return b.Rotation.Choose(p)
}

const pointsPerWeight = 160

type point struct {
	hash uint32
	// servers holds the addresses of one server directive.
	servers []*Member
}

type ring struct {
	*Rotation
	points []point
}

// ConsistentHash chooses by [Pick.Key] on a ketama ring, as Cache::Memcached::Fast does.
func ConsistentHash(r *Rotation) Balancer {
	b := ring{Rotation: r}
	byName := map[string][]*Member{}
	for _, m := range r.Members {
		byName[m.Name] = append(byName[m.Name], m)
	}
	for _, m := range r.Members {
		seed := crc32.ChecksumIEEE([]byte(ringName(m.Name)))
		previous := make([]byte, 4)
		for range m.Weight * pointsPerWeight {
			hash := crc32.Update(seed, crc32.IEEETable, previous)
			binary.LittleEndian.PutUint32(previous, hash)
			b.points = append(b.points, point{hash, byName[m.Name]})
		}
	}
	slices.SortStableFunc(b.points, func(x, y point) int { return cmp.Compare(x.hash, y.hash) })
	b.points = slices.CompactFunc(b.points, func(x, y point) bool { return x.hash == y.hash })
	return b
}

// ringName is a server's host and port with NUL between them.
func ringName(name string) string {
	if path, ok := strings.CutPrefix(name, "unix:"); ok {
		return path + "\x00"
	}
	host := strings.TrimRight(name, "0123456789")
	if bare, ok := strings.CutSuffix(host, ":"); ok {
		return bare + "\x00" + name[len(host):]
	}
	return name + "\x00"
}

func (b ring) Choose(p *Pick) *Member {
	start, _ := slices.BinarySearchFunc(b.points, crc32.ChecksumIEEE(loop.Bytes(p.Key)),
		func(x point, hash uint32) int { return cmp.Compare(x.hash, hash) })
	for step := 0; p.Key != "" && step <= mostDraws; step++ {
		servers := b.points[(start+step)%len(b.points)].servers
		if len(servers) > 1 {
			if m := b.chooseAmong(p, func(m *Member) bool { return m.Name == servers[0].Name }); m != nil {
				return m
			}
		} else if p.eligible(servers[0]) {
			return servers[0]
		}
	}
	return b.Rotation.Choose(p)
}
