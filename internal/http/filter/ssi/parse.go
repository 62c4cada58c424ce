package ssi

import (
	"errors"
	"strings"
)

const (
	opening = "<!--#"
	closing = "-->"
	space   = " \t\r\n"

	maxName       = 32
	maxParameters = 4
)

var (
	errIncomplete = errors.New("unfinished SSI command")
	errSyntax     = errors.New("unexpected symbol in SSI command")
	errTooLong    = errors.New("too long SSI command or value")
	errTooMany    = errors.New("too many SSI command parameters")
)

// A command is "<!--# name key="value" ... -->". Its strings are parts of the page.
type command struct {
	name       string
	parameters [maxParameters]parameter
	count      int
}

// A parameter's value still has its backslashes.
type parameter struct {
	key, value string
	quote      byte
}

// longestCommand bounds what is held back while a command's end is awaited.
func longestCommand(valueLength int) int { return 1024 + 2*maxParameters*valueLength }

// parse reads the command at the start of text, which follows the opening.
// It returns how many bytes it took, or after an error where that was found.
func (c *command) parse(text string, valueLength int) (int, error) {
	*c = command{}
	window := text[:min(len(text), longestCommand(valueLength))]
	rest, err := c.parseWithin(window, valueLength)
	if err == errIncomplete && len(window) == longestCommand(valueLength) {
		return len(window), errTooLong
	}
	return len(window) - len(rest), err
}

func (c *command) parseWithin(text string, valueLength int) (rest string, err error) {
	c.name, rest, err = cutName(text)
	if err != nil {
		return rest, err
	}
	for {
		rest = strings.TrimLeft(rest, space)
		if after, ended := strings.CutPrefix(rest, closing); ended {
			return after, nil
		}
		if strings.HasPrefix(closing, rest) {
			return rest, errIncomplete
		}
		if c.count == maxParameters {
			return rest, errTooMany
		}
		p := &c.parameters[c.count]
		p.key, rest, err = cutName(rest)
		if err != nil {
			return rest, err
		}
		_, rest, err = cutByte(rest, "=")
		if err != nil {
			return rest, err
		}
		p.quote, rest, err = cutByte(rest, `"'`)
		if err != nil {
			return rest, err
		}
		p.value, rest, err = cutValue(rest, p.quote, valueLength)
		if err != nil {
			return rest, err
		}
		c.count++
	}
}

func cutName(text string) (name, rest string, err error) {
	text = strings.TrimLeft(text, space)
	switch end := strings.IndexAny(text[:min(len(text), maxName+1)], space+"=-"); {
	case end > 0:
		return text[:end], text[end:], nil
	case end == 0:
		return "", text, errSyntax
	case len(text) > maxName:
		return "", text[maxName:], errTooLong
	}
	return "", text, errIncomplete
}

func cutByte(text, allowed string) (b byte, rest string, err error) {
	text = strings.TrimLeft(text, space)
	if text == "" {
		return 0, text, errIncomplete
	}
	if strings.IndexByte(allowed, text[0]) < 0 {
		return 0, text, errSyntax
	}
	return text[0], text[1:], nil
}

func cutValue(text string, quote byte, limit int) (value, rest string, err error) {
	for i := 0; i < len(text); i++ {
		switch {
		case i > limit:
			return "", text[i:], errTooLong
		case text[i] == quote:
			return text[:i], text[i+1:], nil
		case text[i] == '\\':
			i++
		}
	}
	return "", text, errIncomplete
}

// get returns a parameter's value.
func (c *command) get(key string) (string, bool) {
	for _, p := range c.parameters[:c.count] {
		if p.key != key {
			continue
		}
		if quote := string(p.quote); strings.Contains(p.value, `\`) {
			return strings.ReplaceAll(p.value, `\`+quote, quote), true
		}
		return p.value, true
	}
	return "", false
}
