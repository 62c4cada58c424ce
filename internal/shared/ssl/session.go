package ssl

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"warmline/internal/engine"
)

// A sessionStore lets clients resume: by tickets if keys is set, else by a
// cache. crypto/tls has no session IDs, so a cached session's ticket is a
// random handle, which reveals nothing once the entry is gone.
type sessionStore struct {
	keys    *ticketKeys
	cache   *cache[sessionID, []byte]
	timeout time.Duration
}

type sessionID = [32]byte

// A sessionStamp stays the same through all resumptions of one full handshake.
type sessionStamp struct {
	id sessionID
	// begun is in milliseconds since 1970, or 0 if no session was issued.
	begun int64
}

func (ss *Servers) sessionStore(s *serverSettings) (store sessionStore, err error) {
	store.timeout = s.sessionTimeout
	if z := s.sessionCache; z.size > 0 {
		store.cache = engine.Keep(ss.b, fmt.Sprint("ssl sessions ", z), func() *cache[sessionID, []byte] { return newCache[sessionID, []byte](z.size) })
	}
	switch {
	case !s.tickets:
	case s.ticketKeys == nil:
		store.keys = engine.Keep(ss.b, fmt.Sprint("ssl ticket keys ", s.sessionTimeout), func() *ticketKeys { return new(ticketKeys) })
	default:
		store.keys, err = ss.fixedTicketKeys(s.ticketKeys)
	}
	return store, err
}

// attach makes a handshake resume the sessions begun in the same context, and no others.
func (s sessionStore) attach(config *tls.Config, stamp *sessionStamp, context digest) {
	if s.keys == nil && s.cache == nil {
		return
	}
	var offered sessionStamp
	config.SessionTicketsDisabled = false
	config.SetSessionTicketKeys([][32]byte{{}}) // never used; it keeps crypto/tls from making one
	config.UnwrapSession = func(ticket []byte, cs tls.ConnectionState) (*tls.SessionState, error) {
		state := s.open(ticket, cs)
		if state == nil || len(state.Extra) != 1 {
			return nil, nil
		}
		rest, ours := bytes.CutPrefix(state.Extra[0], context[:])
		if !ours || len(rest) != len(offered.id)+8 {
			return nil, nil
		}
		offered = sessionStamp{sessionID(rest), int64(binary.BigEndian.Uint64(rest[len(offered.id):]))}
		if time.Since(time.UnixMilli(offered.begun)) > s.timeout {
			return nil, nil
		}
		return state, nil
	}
	config.WrapSession = func(cs tls.ConnectionState, state *tls.SessionState) ([]byte, error) {
		*stamp = offered
		if !cs.DidResume {
			stamp.begun = time.Now().UnixMilli()
			_, _ = rand.Read(stamp.id[:]) // it never fails
		}
		state.Extra = [][]byte{binary.BigEndian.AppendUint64(slices.Concat(context[:], stamp.id[:]), uint64(stamp.begun))}
		return s.seal(state, cs, stamp)
	}
}

func (s sessionStore) seal(state *tls.SessionState, cs tls.ConnectionState, stamp *sessionStamp) ([]byte, error) {
	if s.keys != nil {
		key := s.keys.all(s.timeout)[0]
		sealed, err := key.sealer.EncryptTicket(cs, state)
		return append(key.name[:], sealed...), err
	}
	const overhead = 96
	var handle sessionID
	_, _ = rand.Read(handle[:]) // it never fails
	encoded, err := state.Bytes()
	s.cache.put(handle, encoded, len(encoded)+overhead, time.UnixMilli(stamp.begun).Add(s.timeout))
	return handle[:], err
}

// open returns nil for a ticket that is not, or no longer, good.
func (s sessionStore) open(ticket []byte, cs tls.ConnectionState) (state *tls.SessionState) {
	switch {
	case s.keys != nil:
		for _, key := range s.keys.all(s.timeout) {
			if sealed, named := bytes.CutPrefix(ticket, key.name[:]); named && state == nil {
				state, _ = key.sealer.DecryptTicket(sealed, cs)
			}
		}
	case len(ticket) == len(sessionID{}):
		if encoded, found := s.cache.get(sessionID(ticket)); found {
			state, _ = tls.ParseSessionState(encoded)
		}
	}
	return state
}

// ticketKeys are from files, or random and replaced after each ssl_session_timeout.
type ticketKeys struct {
	fixed bool

	mu      sync.Mutex
	keys    []ticketKey
	created time.Time
}

type ticketKey struct {
	name   [16]byte
	sealer *tls.Config
}

// newTicketKey takes nginx's layout: a public name, then the secret.
func newTicketKey(content []byte) ticketKey {
	key := ticketKey{name: [16]byte(content), sealer: new(tls.Config)}
	key.sealer.SetSessionTicketKeys([][32]byte{sha256.Sum256(content)})
	return key
}

func (ss *Servers) fixedTicketKeys(files []file) (*ticketKeys, error) {
	k := &ticketKeys{fixed: true}
	for _, f := range files {
		content, err := ss.read(f, "session ticket key")
		if err != nil {
			return nil, err
		}
		if len(content) != 48 && len(content) != 80 {
			return nil, f.at.Errorf(`"%s" must be 48 or 80 bytes`, ss.b.ConfPath(f.Source)).Hint("make one with: openssl rand 80")
		}
		k.keys = append(k.keys, newTicketKey(content))
	}
	return k, nil
}

// all returns the key that encrypts, then those that only decrypt.
func (k *ticketKeys) all(lifetime time.Duration) []ticketKey {
	k.mu.Lock()
	defer k.mu.Unlock()
	if age := time.Since(k.created); !k.fixed && age > lifetime {
		var content [80]byte
		_, _ = rand.Read(content[:]) // it never fails
		fresh := []ticketKey{newTicketKey(content[:])}
		if age/2 < lifetime {
			fresh = append(fresh, k.keys[0])
		}
		k.keys = fresh
		k.created = time.Now()
	}
	return k.keys
}

// Close does nothing. It lets the keys be kept across reloads.
func (k *ticketKeys) Close() {}
