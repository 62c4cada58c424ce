package conf

import (
	"bytes"
	"strings"
)

var byteOrderMark = []byte("\xef\xbb\xbf")

// endOfFile stands in for the punctuation that ends a statement.
const endOfFile = 0

// A lexer splits a file into statements: words, then ";", "{", "}" or the end.
type lexer struct {
	file *File
	text string
	at   int
	line int
}

func newLexer(file *File) *lexer {
	return &lexer{file: file, text: string(bytes.TrimPrefix(file.Text, byteOrderMark)), line: 1}
}

func (l *lexer) pos() Pos { return Pos{l.file, l.line} }

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

// statement returns the next words, where they begin, and what ended them.
func (l *lexer) statement() (words []string, start Pos, end byte, err error) {
	for {
		l.skipBlanks()
		if words == nil {
			start = l.pos()
		}
		if l.at == len(l.text) {
			return words, start, endOfFile, nil
		}
		var word string
		switch c := l.text[l.at]; c {
		case ';', '{', '}':
			l.at++
			return words, start, c, nil
		case '"', '\'':
			word, err = l.quoted(c)
			if err != nil {
				return nil, start, 0, err
			}
		default:
			word = l.bare()
		}
		if words == nil {
			words = make([]string, 0, 3)
		}
		words = append(words, unescape(word))
	}
}

func (l *lexer) skipBlanks() {
	for comment := false; l.at < len(l.text); l.at++ {
		switch c := l.text[l.at]; {
		case c == '\n':
			l.line++
			comment = false
		case c == '#':
			comment = true
		case !comment && !isSpace(c):
			return
		}
	}
}

func (l *lexer) bare() string {
	start := l.at
	for afterDollar := false; l.at < len(l.text); l.at++ {
		c := l.text[l.at]
		if isSpace(c) || c == ';' || c == '{' && !afterDollar {
			break
		}
		afterDollar = c == '$'
		if c == '\\' && l.at+1 < len(l.text) {
			l.at++
		}
	}
	word := l.text[start:l.at]
	l.line += strings.Count(word, "\n")
	return word
}

func (l *lexer) quoted(quote byte) (string, error) {
	opened, start := l.pos(), l.at+1
	for l.at = start; l.at < len(l.text) && l.text[l.at] != quote; l.at++ {
		if l.text[l.at] == '\\' {
			l.at++
		}
	}
	if l.at >= len(l.text) {
		return "", opened.Errorf(`unexpected end of file, expecting ";" or "}"`).
			Hint("the %c opened on this line is never closed", quote)
	}
	word := l.text[start:l.at]
	l.line += strings.Count(word, "\n")
	l.at++
	if l.at < len(l.text) {
		if c := l.text[l.at]; !isSpace(c) && c != ';' && c != '{' && c != ')' {
			return "", l.pos().Errorf(`unexpected "%c"`, c).
				Hint(`put a space or ";" after the quoted text that begins on line %d`, opened.Line)
		}
	}
	// A value that spans lines means the same however the file was saved.
	return strings.ReplaceAll(word, "\r\n", "\n"), nil
}

var escapes = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")

func unescape(word string) string {
	if strings.IndexByte(word, '\\') < 0 {
		return word
	}
	return escapes.Replace(word)
}
