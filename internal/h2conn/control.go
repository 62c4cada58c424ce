package h2conn

import (
	"encoding/binary"

	"warmline/internal/wire/http2"
)

// control handles a frame that is not part of a message, or a CONTINUATION.
func (s *Session) control(payload []byte) error {
	f := s.frame
	if f.Type == http2.WindowUpdate && s.guard.updates > 0 {
		s.guard.updates--
	} else {
		s.charge(frameCost + len(payload)/bytesPerCost)
	}
	switch f.Type {
	case http2.Settings:
		return s.takeSettings(payload)
	case http2.Ping:
		if f.Has(http2.Ack) {
			s.Ponged = true
		} else {
			f.Flags = http2.Ack
			s.queue(append(f.Append(s.begin(http2.HeaderSize+len(payload))), payload...))
		}
	case http2.Priority:
		return s.prioritize(f.Stream, payload)
	case http2.Reset:
		return s.takeReset(f.Stream, http2.Code(binary.BigEndian.Uint32(payload)))
	case http2.GoAway:
		s.owner.OnGoAway(http2.Uint31(payload), http2.Code(binary.BigEndian.Uint32(payload[4:])))
	case http2.WindowUpdate:
		return s.takeWindow(f.Stream, int64(http2.Uint31(payload)))
	}
	return nil
}

func (s *Session) takeSettings(payload []byte) error {
	if s.frame.Has(http2.Ack) {
		s.Acknowledged = true
		return nil
	}
	window := s.peerWindow
	for ; len(payload) > 0; payload = payload[http2.SettingSize:] {
		switch setting := http2.ParseSetting(payload); {
		case setting.ID == http2.SettingTableSize:
			s.mustEmptyTable = s.mustEmptyTable || setting.Value < http2.TableSize
		case setting.ID == http2.SettingMaxStreams:
			s.PeerStreams = int(min(setting.Value, http2.MaxStreamID))
		case setting.ID == http2.SettingInitialWindow:
			window = int64(setting.Value)
			if window > http2.MaxWindow {
				return http2.Violatef(http2.FlowControlError, "SETTINGS frame with incorrect INITIAL_WINDOW_SIZE value %d", window)
			}
		case setting.ID == http2.SettingMaxFrameSize:
			if setting.Value < http2.DefaultFrameSize || setting.Value > http2.MaxFrameSize {
				return http2.Violatef(http2.ProtocolError, "SETTINGS frame with incorrect MAX_FRAME_SIZE value %d", setting.Value)
			}
			s.peerFrame = int(setting.Value)
		case setting.ID == http2.SettingEnablePush && setting.Value > 1:
			return http2.Violatef(http2.ProtocolError, "SETTINGS frame with incorrect ENABLE_PUSH value %d", setting.Value)
		}
	}
	s.Greeted = true
	s.queue(http2.Frame{Type: http2.Settings, Flags: http2.Ack}.Append(s.begin(http2.HeaderSize)))
	if change := window - s.peerWindow; change != 0 {
		s.peerWindow = window
		for _, st := range s.streams {
			st.moveWindow(change)
		}
	}
	return nil
}

func (s *Session) takeReset(id uint32, code http2.Code) error {
	if s.unused(id) {
		return http2.Violatef(http2.ProtocolError, "RST_STREAM frame for idle stream %d", id)
	}
	if st := s.find(id); st != nil {
		if s.socket.Loop.Now()-st.opened < hastyReset {
			s.charge(resetCost)
		} else if !st.closed {
			s.guard.earn()
		}
		st.fail(ResetError(code))
	}
	return nil
}

func (s *Session) takeWindow(id uint32, increment int64) error {
	switch {
	case increment == 0:
		return http2.Violatef(http2.ProtocolError, "WINDOW_UPDATE frame with incorrect window increment 0")
	case id == 0:
		s.sendWindow += increment
		if s.sendWindow > http2.MaxWindow {
			return http2.Violatef(http2.FlowControlError, "WINDOW_UPDATE frame that overflows the connection's window")
		}
	case s.unused(id):
		return http2.Violatef(http2.ProtocolError, "WINDOW_UPDATE frame for idle stream %d", id)
	default:
		if st := s.find(id); st != nil {
			st.moveWindow(increment)
		}
	}
	return nil
}

func (st *Stream) moveWindow(change int64) {
	shut := st.sendWindow <= 0
	st.sendWindow += change
	if st.sendWindow > http2.MaxWindow {
		st.Reject(http2.Violatef(http2.FlowControlError, "frame that overflows the window of stream %d", st.ID))
	} else if shut && st.sendWindow > 0 {
		st.wait()
	}
}
