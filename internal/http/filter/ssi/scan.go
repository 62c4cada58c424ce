package ssi

import (
	"strings"

	"warmline/internal/loop"
)

// A reader takes a page apart. Its strings last only until it returns.
type reader interface {
	text(string) error
	// command is also given the command as it was written.
	command(c *command, source string) error
	malformed(error) error
}

// A scanner finds the commands in a page, wherever its pieces are cut.
type scanner struct {
	valueLength int
	// held is the start of a command, or what may be the start of one.
	held []byte
	// skipping tells that it looks for the end of a malformed command.
	skipping bool
	current  command
}

func (s *scanner) feed(piece []byte, last bool, to reader) error {
	if len(s.held) > 0 {
		s.held = append(s.held, piece...)
		piece = s.held
	}
	rest, err := s.scan(loop.View(piece), to)
	if err == nil && last && !s.skipping && rest != "" {
		err = to.text(rest)
		rest = ""
	}
	s.held = append(s.held[:0], rest...)
	return err
}

// scan returns what cannot be judged without more of the page.
func (s *scanner) scan(page string, to reader) (rest string, err error) {
	for page != "" && err == nil {
		if s.skipping {
			_, after, found := strings.Cut(page, closing)
			if !found {
				return page[len(page)-overlap(page, closing):], nil
			}
			page = after
			s.skipping = false
			continue
		}
		start := strings.Index(page, opening)
		if start < 0 {
			start = len(page) - overlap(page, opening)
			return page[start:], to.text(page[:start])
		}
		err = to.text(page[:start])
		if err != nil {
			break
		}
		page = page[start:]
		n, fault := s.current.parse(page[len(opening):], s.valueLength)
		n += len(opening)
		switch fault {
		case errIncomplete:
			return page, nil
		case nil:
			err = to.command(&s.current, page[:n])
		default:
			s.skipping = true
			err = to.malformed(fault)
		}
		page = page[n:]
	}
	return "", err
}

// overlap returns how many of text's last bytes begin the marker.
func overlap(text, marker string) int {
	n := len(marker) - 1
	for !strings.HasSuffix(text, marker[:n]) {
		n--
	}
	return n
}
