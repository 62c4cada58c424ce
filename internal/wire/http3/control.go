package http3

import "slices"

// longestSettings is far more than any client needs.
const longestSettings = 1024

var (
	errNoSettings   = &Violation{MissingSettings, "control stream that does not begin with SETTINGS"}
	errLongSettings = &Violation{ExcessiveLoad, "too long SETTINGS frame"}
	errCutSettings  = &Violation{FrameError, "truncated SETTINGS frame"}
	errSetting      = &Violation{SettingsError, "duplicate or reserved setting"}
	errCancelPush   = &Violation{IDError, "CANCEL_PUSH for a push that was never promised"}
)

// A ControlReader checks a client's control stream. Nothing on it matters to a
// server that neither pushes nor uses the client's dynamic table.
type ControlReader struct {
	framer
	greeted  bool
	settings []byte
}

// Read takes the stream's next bytes.
func (c *ControlReader) Read(p []byte) error {
	for len(p) > 0 {
		if c.left == 0 {
			n, whole := c.readHeader(p)
			p = p[n:]
			if !whole {
				return nil
			}
			if err := c.beginFrame(); err != nil {
				return err
			}
		}
		payload := c.readPayload(p)
		p = p[len(payload):]
		if c.kind != Settings {
			continue
		}
		c.settings = append(c.settings, payload...)
		if c.left > 0 {
			continue
		}
		if err := checkSettings(c.settings); err != nil {
			return err
		}
		c.settings = nil
	}
	return nil
}

func (c *ControlReader) beginFrame() error {
	first := !c.greeted
	c.greeted = true
	switch {
	case first && c.kind != Settings:
		return errNoSettings
	case first && c.left > longestSettings:
		return errLongSettings
	case first:
	case c.kind == cancelPush:
		return errCancelPush
	case c.kind == Settings, c.kind == Data, c.kind == Headers, c.kind == pushPromise, c.kind.isHTTP2Only():
		return errUnexpectedFrame
	}
	return nil
}

func checkSettings(p []byte) error {
	taken := []uint64{0, 2, 3, 4, 5} // reserved, since HTTP/2 has them
	for len(p) > 0 {
		id, idSize := ParseNumber(p)
		_, valueSize := ParseNumber(p[idSize:])
		switch {
		case idSize == 0 || valueSize == 0:
			return errCutSettings
		case slices.Contains(taken, id):
			return errSetting
		}
		taken = append(taken, id)
		p = p[idSize+valueSize:]
	}
	return nil
}
