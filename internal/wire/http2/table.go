package http2

import "warmline/internal/wire/header"

// staticTable is appendix A of RFC 7541. Index 0 is not used.
var staticTable = func() (table [62]header.Field) {
	for i, f := range [...][2]string{{},
		{":authority"}, {":method", "GET"}, {":method", "POST"}, {":path", "/"}, {":path", "/index.html"},
		{":scheme", "http"}, {":scheme", "https"}, {":status", "200"}, {":status", "204"}, {":status", "206"},
		{":status", "304"}, {":status", "400"}, {":status", "404"}, {":status", "500"}, {"accept-charset"},
		{"accept-encoding", "gzip, deflate"}, {"accept-language"}, {"accept-ranges"}, {"accept"},
		{"access-control-allow-origin"}, {"age"}, {"allow"}, {"authorization"}, {"cache-control"},
		{"content-disposition"}, {"content-encoding"}, {"content-language"}, {"content-length"}, {"content-location"},
		{"content-range"}, {"content-type"}, {"cookie"}, {"date"}, {"etag"}, {"expect"}, {"expires"}, {"from"}, {"host"},
		{"if-match"}, {"if-modified-since"}, {"if-none-match"}, {"if-range"}, {"if-unmodified-since"}, {"last-modified"},
		{"link"}, {"location"}, {"max-forwards"}, {"proxy-authenticate"}, {"proxy-authorization"}, {"range"}, {"referer"},
		{"refresh"}, {"retry-after"}, {"server"}, {"set-cookie"}, {"strict-transport-security"}, {"transfer-encoding"},
		{"user-agent"}, {"vary"}, {"via"}, {"www-authenticate"},
	} {
		table[i] = header.New(f[0], f[1])
	}
	return table
}()

// entryOverhead is what HPACK charges for an entry, beside its text.
const entryOverhead = 32

// A dynamicTable holds the fields that the peer has asked to be remembered,
// oldest first. Evicted ones stay in place until room is needed.
type dynamicTable struct {
	text    []byte
	entries []entry
	evicted int
	size    int
	// reduced is how far the peer has set its limit below TableSize.
	reduced int
}

type entry struct {
	start, name, value uint16
	id                 header.ID
}

// at returns an entry, counting from the newest.
func (t *dynamicTable) at(age int) (e entry, ok bool) {
	if i := len(t.entries) - 1 - age; i >= t.evicted {
		return t.entries[i], true
	}
	return e, false
}

func (t *dynamicTable) shrinkTo(size int) {
	for ; t.size > max(size, 0); t.evicted++ {
		e := t.entries[t.evicted]
		t.size -= int(e.name+e.value) + entryOverhead
	}
}

func (t *dynamicTable) add(f header.Field) {
	cost, limit := len(f.Name)+len(f.Value)+entryOverhead, TableSize-t.reduced
	t.shrinkTo(limit - cost)
	if cost > limit {
		return
	}
	if len(t.text) >= TableSize || t.evicted >= TableSize/entryOverhead {
		t.compact()
	}
	t.entries = append(t.entries, entry{uint16(len(t.text)), uint16(len(f.Name)), uint16(len(f.Value)), f.ID})
	t.text = append(append(t.text, f.Name...), f.Value...)
	t.size += cost
}

func (t *dynamicTable) compact() {
	t.entries = append(t.entries[:0], t.entries[t.evicted:]...)
	t.evicted = 0
	dead := uint16(len(t.text))
	if len(t.entries) > 0 {
		dead = t.entries[0].start
	}
	t.text = append(t.text[:0], t.text[dead:]...)
	for i := range t.entries {
		t.entries[i].start -= dead
	}
}
