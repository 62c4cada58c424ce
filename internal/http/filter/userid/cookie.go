package userid

import (
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/header"
)

// An id is four words: the service, the time, the process and a serial number with the version. The zero id is none.
type id [16]byte

// encodedLength is that of an id in base64, without the padding where the mark goes.
const encodedLength = 22

var (
	process = rand.Uint32()
	serial  atomic.Uint32
)

func (s *settings) newID(r *httpd.Request) (made id) {
	var words [4]uint32
	if s.service != byAddress {
		words[0] = uint32(s.service)
	} else if s.mode == version2 {
		local := r.Client.Local().IP.Addr().As16()
		words[0] = binary.BigEndian.Uint32(local[12:])
	}
	words[1] = uint32(r.Loop.Wall().Unix())
	words[2] = process
	words[3] = serial.Add(1)<<8 | uint32(s.mode-logOnly)
	for i, word := range words {
		if s.mode == version2 {
			binary.BigEndian.PutUint32(made[4*i:], word)
		} else {
			binary.NativeEndian.PutUint32(made[4*i:], word)
		}
	}
	return made
}

// describe returns the value of $uid_got or $uid_set.
func (i id) describe(r *httpd.Request, name string) string {
	if i == (id{}) {
		return ""
	}
	text := append(append(r.Arena.Begin(len(name)+1+2*len(i)), name...), '=')
	for at := 0; at < len(i); at += 4 {
		for shift := 28; shift >= 0; shift -= 4 {
			text = append(text, "0123456789ABCDEF"[binary.NativeEndian.Uint32(i[at:])>>shift&15])
		}
	}
	return r.Arena.End(text)
}

// A visitor is what one request brought, and what it is given.
type visitor struct {
	got, set id
	// fresh, unless zero, is the id that it is given if it needs a new one.
	fresh         id
	padding       string
	read, decided bool
}

var visitors = httpd.NewSlot[visitor]()

func (v *visitor) Reset() { *v = visitor{} }

func (s *settings) visitor(r *httpd.Request) *visitor {
	v := visitors.Get(r)
	if v.read {
		return v
	}
	v.read = true
	cookie, ok := r.In.Cookie(header.Cookie, s.name)
	if !ok {
		return v
	}
	if len(cookie) < encodedLength {
		r.Logf(logging.Error, `client sent too short userid cookie "%s"`, cookie)
	} else if _, err := base64.RawStdEncoding.Decode(v.got[:], loop.Bytes(cookie[:encodedLength])); err != nil {
		r.Logf(logging.Error, `client sent invalid userid cookie "%s"`, cookie)
		v.got = id{}
	} else {
		v.padding = cookie[encodedLength:]
	}
	return v
}

func (s *settings) freshID(r *httpd.Request, v *visitor) id {
	if v.fresh == (id{}) {
		v.fresh = s.newID(r)
	}
	return v.fresh
}

// shareVisitor makes $uid_set in a copy, such as a mirror's, the id that the client is given.
func (m *module) shareVisitor(original, copied *httpd.Request) {
	s := m.section.At(original.Loc.Scope)
	if s.mode < version1 {
		return
	}
	from, to := s.visitor(original), visitors.Get(copied)
	*to = *from
	to.fresh = s.freshID(original, from)
	to.padding = copied.Arena.Join(from.padding)
}

// issue returns the id to send, if any.
func (s *settings) issue(r *httpd.Request, reset *session.Variable) id {
	v := s.visitor(r)
	if v.decided {
		return v.set
	}
	v.decided = true
	if v.got == (id{}) {
		v.set = s.freshID(r, v)
	} else if how, _ := r.Value(reset); session.Truthy(how) {
		v.set = s.freshID(r, v)
		if how == "log" {
			r.Logf(logging.Notice, `userid cookie "%s" was reset`, v.got.describe(r, s.name))
		}
	} else if rest, marked := strings.CutPrefix(v.padding, s.mark); s.mark != "" && (!marked || !strings.HasPrefix(rest, "=")) {
		v.set = v.got
	}
	return v.set
}

func (m *module) filter(r *httpd.Request) httpd.Result {
	if r.Parent != nil {
		return httpd.Next
	}
	s := m.section.At(r.Loc.Scope)
	if issued := s.issue(r, m.reset); issued != (id{}) {
		r.Out.Header.Add(header.SetCookie, s.cookie(r, issued))
		if s.p3p != "none" && s.p3p != "" {
			r.AddHeader(header.Field{Name: "P3P", Value: s.p3p})
		}
	}
	return httpd.Next
}

func (s *settings) cookie(r *httpd.Request, issued id) string {
	text := base64.StdEncoding.AppendEncode(append(append(r.Arena.Begin(256), s.name...), '='), issued[:])
	copy(text[len(text)-2:], s.mark)
	if s.lifetime == forever {
		text = append(text, "; expires=Thu, 31-Dec-37 23:55:55 GMT"...)
	} else if s.lifetime > 0 {
		expiry, layout := r.Loop.Wall().Add(s.lifetime).UTC(), "Mon, 02-Jan-06 15:04:05 GMT"
		if expiry.Year() > 2037 {
			layout = "Mon, 02-Jan-2006 15:04:05 GMT"
		}
		text = expiry.AppendFormat(append(text, "; expires="...), layout)
	}
	if s.domain != "none" && s.domain != "" {
		text = append(append(text, "; domain="...), s.domain...)
	}
	text = append(append(text, "; path="...), s.path...)
	for i, word := range flagWords {
		if s.flags&(1<<i) != 0 {
			text = append(append(text, "; "...), word...)
		}
	}
	return r.OneLine(r.Arena.End(text))
}
