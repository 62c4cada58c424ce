// Package splitclients is split_clients. It hashes as nginx does, so clients keep their variant across a switch.
package splitclients

import (
	"encoding/binary"
	"math"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// whole is 100%, in hundredths of a percent.
const whole = 10000

// A share takes the hashes below its bound that no earlier one took.
type share struct {
	bound uint64
	value string
}

// Declare adds the module to a block.
func Declare(b *block.Builder) {
	conf.Declare(b.Schema, b.Kind.Module("split_clients"), []conf.Directive[struct{}]{{
		Name: "split_clients", In: b.Kind.Top,
		Set: conf.Each("string $variable", 2, 2, func(_ *struct{}, c *conf.Call) error { return compile(b, c) }).Block(),
		Doc: "Gives a variable one of several values, in set proportions, by a hash of the string.",
	}})
}

func compile(b *block.Builder, c *conf.Call) error {
	variable, err := b.Assigned(c, c.Args[1])
	if err != nil {
		return err
	}
	source, err := b.Template(c, c.Args[0])
	if err != nil {
		return err
	}
	shares, err := parseShares(c.Block)
	variable.ComputeConstant(func(s *session.Session) (string, bool) {
		hash := uint64(murmur2(loop.Bytes(s.Expand(source))))
		for _, share := range shares {
			if hash < share.bound {
				return share.value, true
			}
		}
		return "", true
	}, false)
	return err
}

func parseShares(lines []*conf.Node) (shares []share, err error) {
	var total, bound uint64
	for _, n := range lines {
		part, ok := parsePercent(n.Name)
		switch {
		case len(n.Args) != 1 || n.IsBlock:
			return nil, n.Errorf("invalid number of the split_clients parameters").Hint("write: 10%% value;")
		case n.Name == "*":
			total = whole
		case !ok:
			return nil, n.Errorf(`invalid percent value "%s"`, n.Name).Hint(`write a share such as 0.5%% or 20%%, or "*" for the rest`)
		default:
			total = total + part
			bound = bound + part*math.MaxUint32/whole
		}
		if total == whole {
			bound = math.MaxUint32 + 1 // rounding must leave no hash out
		}
		if total > whole {
			return nil, n.Errorf("percent total is greater than 100%%").Hint(`make the shares smaller, and put "*" last`)
		}
		shares = append(shares, share{bound, n.Args[0]})
	}
	return shares, nil
}

func parsePercent(text string) (hundredths uint64, ok bool) {
	text, marked := strings.CutSuffix(text, "%")
	units, fraction, _ := strings.Cut(text, ".")
	n, ok := conf.ParseNumber(units + (fraction + "00")[:2])
	return uint64(n), ok && marked && len(fraction) <= 2 && n > 0
}

// murmur2 is MurmurHash2 with a seed of zero.
func murmur2(data []byte) uint32 {
	const m = 0x5bd1e995
	h := uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		var tail [4]byte
		copy(tail[:], data)
		h = (h ^ binary.LittleEndian.Uint32(tail[:])) * m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
