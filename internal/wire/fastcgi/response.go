package fastcgi

import (
	"encoding/binary"
	"fmt"
)

// An Event is what [Decoder.Next] has come to.
type Event uint8

// The events.
const (
	// NeedMore tells that nothing more can be read until further bytes arrive.
	NeedMore Event = iota
	// Stdout is a part of the response, as much of a record as has arrived.
	Stdout
	// Stderr is a whole record of the application's error output.
	Stderr
	// StdoutClosed is the end of the response. Error output may follow.
	StdoutClosed
	// End is the end of the request, after which the connection is free.
	End
)

// A Decoder reads one response. The zero Decoder is at its start.
type Decoder struct {
	// stdout and padding are what is left of the current record.
	stdout, padding int
}

// Next reads up to the next event.
// content is a part of data, and ends the n bytes consumed if it is Stdout.
func (d *Decoder) Next(data []byte) (event Event, content []byte, n int, err error) {
	for d.stdout == 0 {
		skipped := min(d.padding, len(data)-n)
		d.padding -= skipped
		n += skipped
		record := data[n:]
		if err := checkHeader(record); err != nil || len(record) < headerSize {
			return NeedMore, nil, n, err
		}
		length, padding := int(binary.BigEndian.Uint16(record[4:])), int(record[6])
		whole := headerSize + length + padding
		switch {
		case record[1] == typeStdout && length > 0:
			d.stdout = length
			d.padding = padding
			n += headerSize
		case len(record) < whole:
			return NeedMore, nil, n, nil
		case record[1] == typeStdout:
			return StdoutClosed, nil, n + whole, nil
		case record[1] == typeEnd:
			return End, nil, n + whole, nil
		case length > 0:
			return Stderr, record[headerSize:][:length], n + whole, nil
		default:
			n += whole
		}
	}
	content = data[n:min(n+d.stdout, len(data))]
	if len(content) == 0 {
		return NeedMore, nil, n, nil
	}
	d.stdout -= len(content)
	return Stdout, content, n + len(content), nil
}

// Unread gives back the last n bytes of a Stdout event. The caller passes them to Next again.
func (d *Decoder) Unread(n int) { d.stdout += n }

// checkHeader checks as much of a record's header as has arrived.
func checkHeader(h []byte) error {
	const endLength = 8
	switch {
	case len(h) > 0 && h[0] != version:
		return fmt.Errorf("unsupported FastCGI protocol version: %d", h[0])
	case len(h) > 1 && h[1] != typeStdout && h[1] != typeStderr && h[1] != typeEnd:
		return fmt.Errorf("invalid FastCGI record type: %d", h[1])
	case len(h) > 3 && binary.BigEndian.Uint16(h[2:]) != requestID:
		return fmt.Errorf("unexpected FastCGI request id: %d", binary.BigEndian.Uint16(h[2:]))
	case len(h) > 5 && h[1] == typeEnd && binary.BigEndian.Uint16(h[4:]) != endLength:
		return fmt.Errorf("invalid FastCGI END_REQUEST length: %d", binary.BigEndian.Uint16(h[4:]))
	}
	return nil
}
