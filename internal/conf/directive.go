package conf

import (
	"fmt"
	"strings"
)

// A Context is a kind of block, or a set of them.
type Context uint16

// The contexts of nginx's manual.
const (
	Main Context = 1 << iota
	Events
	HTTP
	Server
	Location
	Upstream
	ServerIf
	LocationIf
	LimitExcept
	Stream
	StreamServer
	StreamUpstream
	Issuer

	// AnyLevel is where most HTTP directives may stand.
	AnyLevel = HTTP | Server | Location
)

func (c Context) String() string {
	var names []string
	for i, name := range []string{"main", "events", "http", "server", "location", "upstream",
		"if in server", "if in location", "limit_except", "stream", "server in stream", "upstream in stream", "acme_issuer"} {
		if c&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// A Directive states once where a directive may stand, its default, where its
// value goes and what it means. S is the module's settings.
type Directive[S any] struct {
	Name string
	In   Context
	// Default holds the arguments that apply when the directive is not written.
	Default string
	Set     Setter[S]
	Doc     string
	// Group names directives that share one list, as allow and deny do. The
	// first of them in a block replaces all that was inherited.
	Group string
}

// A Setter checks a directive's arguments and stores them.
type Setter[S any] struct {
	Form
	Apply func(*S, *Call) error
}

// A Form is the shape of a directive's arguments.
type Form struct {
	Syntax   string
	Min, Max int
	Repeats  bool
	IsBlock  bool
}

// Many as a maximum allows any number of arguments.
const Many = 1 << 30

// A Call is a directive where it stands.
type Call struct {
	*Node
	Scope *Scope
	// First tells that no earlier directive of this name or group is in the block.
	First bool
}

// Invalid reports a bad argument in nginx's usual words.
func (c *Call) Invalid(arg string) *Error {
	return c.Errorf(`invalid value "%s" in "%s" directive`, arg, c.Name)
}

// InvalidParameter reports an unknown or malformed name=value argument.
func (c *Call) InvalidParameter(arg string) *Error {
	return c.Errorf(`invalid parameter "%s"`, arg)
}

// Duplicate reports a directive that contradicts an earlier one.
func (c *Call) Duplicate() *Error {
	return c.Errorf(`"%s" directive is duplicate`, c.Name).Hint("keep one of them in this block")
}

// Warn reports something that works but is probably not what was meant.
func (c *Call) Warn(e *Error) { c.Scope.schema.Warnings.Add(c.Pos, e) }

// Support says how far a directive is honoured.
type Support uint8

// A directive is never accepted and then silently ignored.
const (
	Implemented Support = iota
	WithoutEffect
	Unsupported
)

// An Entry describes a directive for the reference page.
type Entry struct {
	Form
	Module, Name, Default, Doc string
	In                         Context
	Support                    Support

	group string
	apply func(*Call) error
}

// Usage returns the directive as one would write it.
func (e *Entry) Usage() string {
	usage := strings.TrimSpace(e.Name + " " + e.Syntax)
	if e.IsBlock {
		return fmt.Sprintf("%s { ... }", usage)
	}
	return usage + ";"
}
