package headersmore

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http1"
)

// A command is one directive.
type command struct {
	// Without statuses or types, any will do.
	statuses []int
	types    []string
	mode     mode
	edits    []edit
}

type mode uint8

const (
	replaceOrAdd mode = iota
	addOnly
	replaceOnly
)

// An edit gives a field a value. The empty value removes it.
type edit struct {
	// Field has no value. The name of a wildcard lacks its "*".
	header.Field
	wildcard bool
	value    *session.Template
}

// A grammar is what one of the directives allows.
type grammar struct {
	options string
	clears  bool
}

// single are the fields that a response has at most once, or that the module treats so.
var single = header.MaskOf(header.Server, header.Date, header.ContentEncoding, header.Location, header.Refresh,
	header.LastModified, header.ContentRange, header.AcceptRanges, header.WWWAuthenticate, header.Expires,
	header.ContentLength, header.ContentType, header.CacheControl)

func (g grammar) parse(b *httpd.Builder, c *conf.Call) (cmd command, err error) {
	for args := c.Args; len(args) > 0 && err == nil; args = args[1:] {
		switch arg := args[0]; {
		case arg == "":
		case arg[0] != '-':
			err = cmd.addEdit(b, c, arg, g.clears)
		case len(arg) != 2 || !strings.Contains(g.options, arg[1:]):
			err = c.Errorf(`%s: invalid option name: "%s"`, c.Name, arg)
		case arg == "-a":
			cmd.mode = addOnly
		case arg == "-r":
			cmd.mode = replaceOnly
		case len(args) == 1:
			err = c.Errorf(`%s: option %s takes an argument`, c.Name, arg)
		case arg == "-t":
			args = args[1:]
			cmd.types = append(cmd.types, strings.Fields(strings.ReplaceAll(args[0], ";", " "))...)
		default:
			args = args[1:]
			err = cmd.addStatuses(c, args[0])
		}
	}
	for _, e := range cmd.edits {
		if err == nil && cmd.mode == addOnly && single.Has(e.ID) {
			err = c.Errorf(`%s: can not append builtin headers "%s"`, c.Name, e.Name).Hint("set it without -a")
		}
	}
	return cmd, err
}

func (cmd *command) addStatuses(c *conf.Call, list string) error {
	for word := range strings.FieldsSeq(list) {
		status, ok := conf.ParseNumber(word)
		if !ok {
			return c.Errorf(`%s: invalid status code list "%s"`, c.Name, list).Hint(`write numbers, such as -s "404 500"`)
		}
		cmd.statuses = append(cmd.statuses, status)
	}
	return nil
}

const (
	spaces     = " \t\r\n"
	separators = spaces + ":"
)

// People break long values over lines.
var unfold = strings.NewReplacer("\r\n", " ", "\n", " ")

// addEdit reads "name: value", where the colon is optional and may have spaces around it.
func (cmd *command) addEdit(b *httpd.Builder, c *conf.Call, arg string, clears bool) error {
	name, value := strings.TrimLeft(arg, spaces), ""
	if end := strings.IndexAny(name, separators); end >= 0 {
		value = strings.TrimLeft(name[end:], separators)
		name = name[:end]
	}
	name, wildcard := strings.CutSuffix(name, "*")
	if _, ok := http1.CheckName(name); !ok || name == "" {
		return c.Errorf(`%s: invalid header name in "%s"`, c.Name, arg)
	}
	if clears {
		value = ""
	}
	e := edit{Field: header.Field{Name: name}, wildcard: wildcard}
	if !wildcard {
		e.ID = header.Identify(name)
	}
	var err error
	e.value, err = b.Template(c, unfold.Replace(value))
	cmd.edits = append(cmd.edits, e)
	return err
}

// suits tells whether the command is for a Content-Type, whose parameters do not count.
func (cmd *command) suits(contentType string) bool {
	if cmd.types == nil {
		return true
	}
	bare, _, _ := strings.Cut(contentType, ";")
	return slices.Contains(cmd.types, strings.TrimRight(bare, spaces))
}

func (e *edit) matches(f *header.Field) bool {
	if e.wildcard {
		return header.HasPrefixFold(f.Name, e.Name)
	}
	return e.Is(f)
}

// apply gives the first matching field the value, and removes the others.
func (e *edit) apply(list *header.List, value string, how mode) {
	placed := value == ""
	if how != addOnly {
		kept := (*list)[:0]
		for _, f := range *list {
			if e.matches(&f) {
				if placed {
					continue
				}
				f.Value = value
				placed = true
			}
			kept = append(kept, f)
		}
		*list = kept
	}
	if !placed && how != replaceOnly && !e.wildcard {
		*list = append(*list, header.Field{Name: e.Name, Value: value, ID: e.ID})
	}
}
