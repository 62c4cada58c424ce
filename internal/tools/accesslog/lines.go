package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
)

// MaxLine is the longest line that is read.
const MaxLine = 1 << 20

// A Line is one that is not blank. Its text lasts until the next.
type Line struct {
	Number int
	// Text is nil for a line longer than MaxLine.
	Text []byte
	// Unended tells that no newline follows, so the line may have been cut.
	Unended bool
}

// ErrCutShort tells that a compressed log ends early. It was read as far as it goes.
var ErrCutShort = errors.New("the log is compressed and cut short")

// Read calls take for each line of a log, which may be gzipped, until that fails.
func Read(input io.Reader, take func(Line) error) error {
	lines, err := openLines(input)
	if err != nil {
		return err
	}
	for number := 1; ; number++ {
		text, end := lines.ReadSlice('\n')
		tooLong := end == bufio.ErrBufferFull
		for end == bufio.ErrBufferFull {
			_, end = lines.ReadSlice('\n')
		}
		if end != nil && end != io.EOF && end != io.ErrUnexpectedEOF {
			return end
		}
		// Files that were joined have a byte order mark each; one that was truncated under nginx begins with NULs.
		text = bytes.TrimPrefix(bytes.TrimLeft(bytes.TrimRight(text, "\r\n"), "\x00"), []byte("\xef\xbb\xbf"))
		if tooLong {
			err = take(Line{Number: number})
		} else if len(bytes.TrimSpace(text)) > 0 {
			err = take(Line{Number: number, Text: text, Unended: end != nil})
		}
		switch {
		case err != nil || end == io.EOF:
			return err
		case end != nil:
			return ErrCutShort
		}
	}
}

func openLines(input io.Reader) (*bufio.Reader, error) {
	lines := bufio.NewReaderSize(input, MaxLine)
	if magic, _ := lines.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(lines)
		if err != nil {
			return nil, fmt.Errorf("the gzip header is damaged: %w", err)
		}
		lines = bufio.NewReaderSize(unzipped, MaxLine)
	}
	magic, _ := lines.Peek(4)
	for prefix, what := range map[string]string{
		"\xff\xfe": "in UTF-16; convert it with: iconv -f UTF-16 -t UTF-8", "\xfe\xff": "in UTF-16; convert it with: iconv -f UTF-16 -t UTF-8",
		"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat", "\xfd7zX": "compressed with xz; pipe it through xzcat",
		"BZh9": "compressed with bzip2; pipe it through bzcat",
	} {
		if bytes.HasPrefix(magic, []byte(prefix)) {
			return nil, errors.New("the log is " + what)
		}
	}
	return lines, nil
}
