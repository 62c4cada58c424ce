package stream

import (
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/wire/clienthello"
)

// largestBuffer caps the sizes that directives ask for.
const largestBuffer = 1 << 20

// A hello is what ssl_preread has learned.
type hello struct{ version, serverName, protocols string }

type prereadSettings struct{ on bool }

// DeclarePreread adds ssl_preread to a load.
func DeclarePreread(b *Builder) {
	section := conf.Declare(b.Schema, b.Kind.Module("ssl_preread"), []conf.Directive[prereadSettings]{{
		Name: "ssl_preread", In: b.Kind.AnyLevel, Default: "off",
		Set: conf.Flag(func(s *prereadSettings) *bool { return &s.on }),
		Doc: "Looks at a TLS client's hello without answering it, for `server_name` and the `$ssl_preread_*` variables.",
	}})
	b.Variable("ssl_preread_protocol", ofHello(func(h *hello) string { return h.version }))
	b.Variable("ssl_preread_server_name", ofHello(func(h *hello) string { return h.serverName }))
	b.Variable("ssl_preread_alpn_protocols", ofHello(func(h *hello) string { return h.protocols }))
	b.Prepare(func() error {
		for _, s := range b.servers {
			s.prereadsTLS = section.At(s.Scope).on
		}
		return nil
	})
}

func ofHello(get func(*hello) string) session.Getter {
	return func(s *session.Session) (string, bool) {
		if owner, ok := s.Owner.(*Session); ok && owner.hello != nil {
			return get(owner.hello), true
		}
		return "", false
	}
}

func (s *Session) preread() Status {
	if !s.Server.prereadsTLS || s.peer != nil {
		return proceed
	}
	limit := int(min(max(s.Server.core.prereadSize, 1), largestBuffer))
	size, err := s.lookForHello(limit)
	switch {
	case err == nil:
		return s.followHello()
	case err == clienthello.ErrNotHello:
		return proceed
	case err != clienthello.ErrIncomplete && err != loop.ErrAgain:
		return StatusOK
	case size >= limit:
		s.Logf(logging.Error, "preread buffer full while prereading client data")
		return StatusBadRequest
	case s.Client.HungUp() || !s.mayWait(s.Server.core.prereadTimeout):
		return StatusOK
	case size > 0:
		s.Client.Enter(engine.Reading)
	}
	return suspended
}

// lookForHello sets s.hello if the client's first bytes hold one, and returns how many there are.
func (s *Session) lookForHello(limit int) (size int, err error) {
	var peeked, scratch loop.Buffer
	defer peeked.Release(s.Loop)
	defer scratch.Release(s.Loop)
	data, err := s.firstBytes(&peeked, limit)
	if err != nil {
		return 0, err
	}
	found, err := clienthello.Parse(data, scratch.Begin(s.Loop, len(data)))
	if err == nil {
		s.hello = &hello{found.VersionName(), string(found.ServerName), string(found.AppendProtocols(nil))}
	}
	return len(data), err
}

// firstBytes leaves them in the socket, so that pass can hand them on. Only under TLS must they be taken.
func (s *Session) firstBytes(peeked *loop.Buffer, limit int) ([]byte, error) {
	if !s.Client.Secure() {
		room := peeked.Room(s.Loop, limit)[:limit]
		n, err := s.Client.Peek(room)
		return room[:n], err
	}
	wanted := limit - s.early.Len()
	n, err := s.Client.TryRead(s.early.Room(s.Loop, wanted)[:wanted])
	s.early.Grew(n)
	s.early.Shrink(s.Loop)
	s.countReceived(n)
	return s.early.Bytes(), err
}

func (s *Session) followHello() Status {
	chosen := s.findServer(s.hello.serverName)
	switch {
	case s.Failed():
		return StatusInternalError
	case chosen == s.Server:
		return proceed
	}
	s.Server = chosen
	return s.checkCertificate() // the client has shaken hands with another server, if with any
}
