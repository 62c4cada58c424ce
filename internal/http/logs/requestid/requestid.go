// Package requestid is $request_id.
package requestid

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"

	"warmline/internal/http/httpd"
)

// Declare adds the variable to a load.
func Declare(b *httpd.Builder) {
	variable := b.CachedVariable("request_id", httpd.Always(func(r *httpd.Request) string {
		var id [16]byte
		// The runtime seeds this ChaCha8 from the kernel, and it needs no system call.
		binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
		binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
		return r.Arena.End(hex.AppendEncode(r.Arena.Begin(2*len(id)), id[:]))
	}))
	b.OnBackground(func(original, copied *httpd.Request) {
		id, _ := original.Value(variable) // a request always has one
		copied.Assign(variable, copied.Arena.Join(id))
	})
}
