package ssi

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/escape"
)

// A page is the filter of one response.
type page struct {
	httpd.Link
	r        *httpd.Request
	settings *settings
	scanner  scanner

	errorText, timeFormat string
	branches              []branch
	// block is the name of the block that is being recorded.
	block    string
	recorded []byte
	captures []string
	included included
}

// A document is what a page shares with all that it includes.
type document struct {
	variables, blocks map[string]string
	// size counts their bytes.
	size int
}

// maxStored limits a document's variables and blocks.
const maxStored = 16 << 20

var (
	pages     = httpd.NewSlot[page]()
	documents = httpd.NewSlot[document]()
)

// Reset implements [session.State].
func (p *page) Reset() { *p = page{} }

// Reset implements [session.State].
func (d *document) Reset() { *d = document{} }

func (d *document) store(in *map[string]string, name, value string) error {
	d.size += len(name) + len(value)
	if d.size > maxStored {
		return failure{errors.New("too much in SSI variables and blocks")}
	}
	if *in == nil {
		*in = map[string]string{}
	}
	(*in)[strings.Clone(name)] = strings.Clone(value)
	return nil
}

func (p *page) begin(r *httpd.Request, s *settings) {
	*p = page{r: r, settings: s, errorText: "[an error occurred while processing the directive]"}
	p.scanner.valueLength = int(s.valueLength)
}

func (p *page) document() *document { return documents.Get(p.r.Main) }

// Write implements [httpd.BodyWriter].
func (p *page) Write(piece []byte, mode httpd.Mode) error {
	if err := p.scanner.feed(piece, mode == httpd.Last, p); err != nil {
		return err
	}
	return p.Next.Write(nil, mode)
}

func (p *page) text(text string) error {
	switch {
	case text == "" || !p.visible():
	case p.block == "":
		return p.Next.Write(loop.Bytes(text), httpd.More)
	case len(p.recorded) <= maxStored:
		p.recorded = append(p.recorded, text...)
	}
	return nil
}

// A failure is a command's fault. The page goes on after it.
type failure struct{ error }

func failf(format string, args ...any) error { return failure{fmt.Errorf(format, args...)} }

func (p *page) malformed(err error) error {
	p.r.Logf(logging.Error, "%v", err)
	if p.settings.silent {
		return nil
	}
	return p.text(p.errorText)
}

// commands lists each command's parameters, the mandatory ones first.
var commands = map[string]struct {
	keys      []string
	mandatory int
}{
	"include": {[]string{"virtual", "file", "wait", "set", "stub"}, 0},
	"echo":    {[]string{"var", "default", "encoding"}, 1},
	"config":  {[]string{"errmsg", "timefmt"}, 0},
	"set":     {[]string{"var", "value"}, 2},
	"if":      {[]string{"expr"}, 1},
	"elif":    {[]string{"expr"}, 1},
	"block":   {[]string{"name"}, 1},
	"else":    {}, "endif": {}, "endblock": {},
}

func (c *command) check() error {
	form, known := commands[c.name]
	if !known {
		return failf(`invalid SSI command: "%s"`, c.name)
	}
	for i, p := range c.parameters[:c.count] {
		if !slices.Contains(form.keys, p.key) {
			return failf(`invalid parameter name: "%s" in "%s" SSI command`, p.key, c.name)
		}
		if slices.ContainsFunc(c.parameters[:i], func(earlier parameter) bool { return earlier.key == p.key }) {
			return failf(`duplicate "%s" parameter in "%s" SSI command`, p.key, c.name)
		}
	}
	for _, key := range form.keys[:form.mandatory] {
		if _, given := c.get(key); !given {
			return failf(`mandatory "%s" parameter is absent in "%s" SSI command`, key, c.name)
		}
	}
	return nil
}

func (p *page) command(c *command, source string) error {
	if p.block != "" && c.name != "endblock" {
		return p.text(source)
	}
	err := c.check()
	if err == nil {
		err = p.run(c)
	}
	if _, harmless := errors.AsType[failure](err); harmless {
		return p.malformed(err)
	}
	return err
}

func (p *page) run(c *command) error {
	p.r.Task.Spend(1 << 10)
	switch c.name {
	case "if", "elif", "else", "endif":
		return p.branch(c)
	}
	if !p.visible() {
		return nil
	}
	switch d := p.document(); c.name {
	case "include":
		return p.include(c)
	case "echo":
		return p.echo(c)
	case "config":
		if text, ok := c.get("errmsg"); ok {
			p.errorText = strings.Clone(text)
		}
		if format, ok := c.get("timefmt"); ok {
			p.timeFormat = strings.Clone(format)
		}
	case "set":
		name, _ := c.get("var")
		value, _ := c.get("value")
		value, err := p.expand(value)
		if err != nil {
			return err
		}
		return d.store(&d.variables, strings.ToLower(name), value)
	case "block":
		name, _ := c.get("name")
		p.block = strings.Clone(name)
		p.recorded = p.recorded[:0]
	case "endblock":
		name := p.block
		p.block = ""
		if name == "" {
			return failf(`invalid context of SSI command: "endblock"`)
		}
		return d.store(&d.blocks, name, loop.View(p.recorded))
	}
	return nil
}

var (
	entities = strings.NewReplacer("<", "&lt;", ">", "&gt;", "&", "&amp;", `"`, "&quot;")
	inURL    = escape.NewSet("\"#%'<>\\^`{|}")
)

func (p *page) echo(c *command) error {
	name, _ := c.get("var")
	value, found := p.variable(name)
	if !found {
		value, found = c.get("default")
		if !found {
			value = "(none)"
		}
	}
	switch encoding, given := c.get("encoding"); {
	case !given || encoding == "entity":
		return p.text(entities.Replace(value))
	case encoding == "url":
		return p.text(p.r.Escape(inURL, value))
	case encoding == "none":
		return p.text(value)
	default:
		return failf(`unknown encoding "%s" in the "echo" command`, encoding)
	}
}
