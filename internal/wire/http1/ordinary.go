package http1

import (
	"warmline/internal/wire/header"
	"warmline/internal/wire/word"
)

// CutOrdinaryField is [CutLine] and [ParseField] in one pass, for the form that nearly all fields have: a name
// of letters and dashes, a colon and a space, a value without controls or blanks around it, and CRLF.
// It returns the length of the line, or 0 to leave it to those two.
func CutOrdinaryField(data string, f *header.Field) int {
	colon := nameLength(data)
	start := colon + len(": ")
	if colon == 0 || start >= len(data) || data[colon:start] != ": " {
		return 0
	}
	end := firstControl(data, start)
	if end+len("\r\n") > len(data) || data[end:end+2] != "\r\n" || data[start] == ' ' || data[end-1] == ' ' {
		return 0
	}
	f.Name = data[:colon]
	f.Value = data[start:end]
	f.ID = header.Identify(data[:colon])
	return end + len("\r\n")
}

// nameLength counts the letters and dashes at the start. It gives up, with 0, near the end of data.
func nameLength(data string) int {
	for at := 0; at+word.Size <= len(data); at += word.Size {
		if others := word.At(data, at).NotLetterOrDash(); others != 0 {
			return at + others.First()
		}
	}
	return 0
}

// firstControl returns the place of the first byte under a space, from at, or len(data).
func firstControl(data string, at int) int {
	for ; at+word.Size <= len(data); at += word.Size {
		if controls := word.At(data, at).Below(' '); controls != 0 {
			return at + controls.First()
		}
	}
	for at < len(data) && data[at] >= ' ' {
		at++
	}
	return at
}
