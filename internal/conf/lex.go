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

// statement returns the next words, in buffer's memory, where they begin, and what ended them.
func (l *lexer) statement(buffer []string) (words []string, start Pos, end byte, err error) {
	words = buffer[:0]
	for {
		l.skipBlanks()
		if len(words) == 0 {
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
		words = append(words, word)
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
	plain, ok := l.plainWord()
	if ok {
		return plain
	}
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
	return unescape(word)
}

// special has the bytes that end a word or change how it is read.
var special = [256]bool{' ': true, '\t': true, '\r': true, '\n': true, ';': true, '{': true, '\\': true}

// plainWord is the quick way for most words. It consumes nothing if the word needs more care.
func (l *lexer) plainWord() (string, bool) {
	text := l.text[l.at:]
	length := 0
	for length < len(text) && !special[text[length]] {
		length++
	}
	if length < len(text) && (text[length] == '{' || text[length] == '\\') {
		return "", false
	}
	l.at += length
	return text[:length], true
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
	return unescape(strings.ReplaceAll(word, "\r\n", "\n")), nil
}

var escapes = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")

func unescape(word string) string {
	if strings.IndexByte(word, '\\') < 0 {
		return word
	}
	return escapes.Replace(word)
}
