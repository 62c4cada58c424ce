package diskcache

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"

	"warmline/internal/loop"
	"warmline/internal/wire/header"
)

// A file is a prelude, a head and a body, each with a checksum. Only the
// prelude is ever rewritten. Any change to the layout needs a new version.
const (
	magic   = "warmline-cache"
	version = 1

	preludeSize = 64
	maxHeadSize = 16 << 20
	// keyLabel lets scripts search the files for a key, as they do nginx's.
	keyLabel = "\nKEY: "
)

var (
	// ErrForeign is a file of another program, or of another version of the format.
	ErrForeign = errors.New("is not in this version's format")
	// ErrDamaged is a file of ours that is no longer as it was written.
	ErrDamaged = errors.New("is damaged")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	order      = binary.LittleEndian
)

func checksum(sum uint32, p []byte) uint32 { return crc32.Update(sum, castagnoli, p) }

type prelude struct {
	Lifetime
	bodySize                   int64
	headSize, headSum, bodySum uint32
}

func (p *prelude) bodyOffset() int64 { return preludeSize + int64(p.headSize) }

func (p *prelude) encode() []byte {
	dst := order.AppendUint16(append(make([]byte, 0, preludeSize), magic...), version)
	for _, n := range [...]int64{p.Expires, p.WhileUpdating, p.OnError, p.bodySize} {
		dst = order.AppendUint64(dst, uint64(n))
	}
	for _, n := range [...]uint32{p.headSize, p.headSum, p.bodySum} {
		dst = order.AppendUint32(dst, n)
	}
	return order.AppendUint32(dst, checksum(0, dst))
}

// parsePrelude reads the start of a file of a given size.
func parsePrelude(data []byte, fileSize int64) (p prelude, err error) {
	if len(data) < len(magic)+2 || string(data[:len(magic)]) != magic || order.Uint16(data[len(magic):]) != version {
		return p, ErrForeign
	}
	if len(data) < preludeSize || order.Uint32(data[60:]) != checksum(0, data[:60]) {
		return p, ErrDamaged
	}
	number := func(at int) int64 { return int64(order.Uint64(data[at:])) }
	p.Lifetime = Lifetime{number(16), number(24), number(32)}
	p.bodySize = number(40)
	p.headSize = order.Uint32(data[48:])
	p.headSum = order.Uint32(data[52:])
	p.bodySum = order.Uint32(data[56:])
	if p.headSize > maxHeadSize || p.bodySize < 0 || p.bodySize != fileSize-p.bodyOffset() {
		return p, ErrDamaged
	}
	return p, nil
}

func (h *Head) appendTo(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(keyLabel)+len(h.Key)+1))
	dst = append(append(append(dst, keyLabel...), h.Key...), '\n')
	dst = appendText(appendText(appendText(dst, h.Vary), h.Variant), h.StatusText)
	var flags uint64
	if h.Bodiless {
		flags = 1
	}
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(h.Status)), flags)
	for i := range h.Fields {
		dst = appendText(appendText(dst, h.Fields[i].Name), h.Fields[i].Value)
	}
	return dst
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// parseHead returns strings that share data's memory.
func parseHead(data []byte) (h Head, err error) {
	d := decoder{rest: data}
	key, labelled := strings.CutPrefix(d.text(), keyLabel)
	h.Key = strings.TrimSuffix(key, "\n")
	h.Vary = d.text()
	h.Variant = d.text()
	h.StatusText = d.text()
	h.Status = int(d.number())
	h.Bodiless = d.number() == 1
	for len(d.rest) > 0 {
		h.Fields = append(h.Fields, header.New(d.text(), d.text()))
	}
	if d.failed || !labelled || h.Status < 200 || h.Status > 999 {
		return Head{}, ErrDamaged
	}
	return h, nil
}

type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	n, used := binary.Uvarint(d.rest)
	if used <= 0 {
		*d = decoder{failed: true}
		return 0
	}
	d.rest = d.rest[used:]
	return n
}

func (d *decoder) text() string {
	n := d.number()
	if n > uint64(len(d.rest)) {
		*d = decoder{failed: true}
		return ""
	}
	text := loop.View(d.rest[:n])
	d.rest = d.rest[n:]
	return text
}
