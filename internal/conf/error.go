package conf

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
)

// An Error is a problem in the configuration: nginx's wording, then the place
// and a way out.
type Error struct {
	Pos     Pos
	Message string
	Advice  string
}

// Errorf reports a problem at p.
func (p Pos) Errorf(format string, args ...any) *Error {
	return &Error{Pos: p, Message: fmt.Sprintf(format, args...)}
}

// Hint adds a way out.
func (e *Error) Hint(format string, args ...any) *Error {
	e.Advice = fmt.Sprintf(format, args...)
	return e
}

// Error returns the first line, which is all that nginx would say.
func (e *Error) Error() string {
	if e.Pos.File == nil {
		return e.Message
	}
	return e.Message + " in " + e.Pos.String()
}

// Details returns the lines that follow the first: the offending text and the hint.
func (e *Error) Details() []string {
	const longest = 160
	var lines []string
	if text := e.Pos.Text(); text != "" {
		if len(text) > longest {
			text = text[:longest] + "..."
		}
		lines = append(lines, fmt.Sprintf("%5d | %s", e.Pos.Line, text))
	}
	if e.Advice != "" {
		lines = append(lines, "   hint: "+e.Advice)
	}
	return lines
}

// MaxErrors is how many problems one load reports.
const MaxErrors = 100

// Errors is every independent problem that a load found.
type Errors []*Error

func (es Errors) Error() string {
	lines := make([]string, len(es))
	for i, e := range es {
		lines[i] = e.Error()
	}
	return strings.Join(lines, "\n")
}

// Add records err, placing it at pos unless it has a place. Repeats, which
// come from inherited settings and files included twice, are dropped.
func (es *Errors) Add(pos Pos, err error) {
	if err == nil || len(*es) >= MaxErrors {
		return
	}
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = &Error{Message: err.Error()}
	}
	if e.Pos.File == nil {
		e.Pos = pos
	}
	for _, seen := range *es {
		if seen.Pos == e.Pos && seen.Message == e.Message {
			return
		}
	}
	*es = append(*es, e)
}

// Cause renders a system error as nginx does: "2: No such file or directory".
func Cause(err error) string {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err.Error()
	}
	text := errno.Error()
	return fmt.Sprintf("%d: %s%s", int(errno), strings.ToUpper(text[:1]), text[1:])
}
