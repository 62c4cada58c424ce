package rewrite

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/loop"
	"warmline/internal/session"
)

type condition func(*httpd.Request, groupForm) bool

// match is [session.Session.Match] for this module, where a pattern that fails also empties $1 to $9.
func match(r *httpd.Request, regex *session.Regex, subject string) bool {
	if r.Match(regex, subject) {
		return true
	}
	r.ClearCaptures()
	return false
}

func (m *compiler) compileIf(c *conf.Call) (step, error) {
	context := conf.LocationIf
	if c.Scope.Context == conf.Server {
		context = conf.ServerIf
	}
	block := m.b.Conditional(c, context)
	body := m.programOf(block.Scope)
	holds, err := m.compileCondition(c)
	return func(r *httpd.Request, form groupForm) httpd.Result {
		if !holds(r, form) {
			return httpd.Next
		}
		if context == conf.LocationIf {
			r.Enter(block)
		}
		return body.run(r, form)
	}, err
}

func invalidCondition(c *conf.Call, word string) *conf.Error {
	return c.Errorf(`invalid condition "%s"`, word).
		Hint(`write ($variable), ($variable = text), ($variable ~ regex) or (-f file), with spaces around the operator`)
}

func (m *compiler) compileCondition(c *conf.Call) (condition, error) {
	words := slices.Clone(c.Args)
	last := len(words) - 1
	if !strings.HasPrefix(words[0], "(") || !strings.HasSuffix(words[last], ")") {
		return nil, invalidCondition(c, strings.Join(words, " "))
	}
	words[0] = words[0][1:]
	words[last] = strings.TrimSuffix(words[last], ")")
	if words[last] == "" {
		words = words[:last]
	}
	if len(words) > 0 && words[0] == "" {
		words = words[1:]
	}
	switch {
	case len(words) == 2 && !strings.HasPrefix(words[0], "$"):
		return m.compileFileTest(c, words[0], words[1])
	case len(words) != 1 && len(words) != 3 || !strings.HasPrefix(words[0], "$"):
		return nil, invalidCondition(c, strings.Join(words, " "))
	}
	subject := &session.Template{Parts: []session.Part{{Variable: m.b.Use(c.Pos, words[0][1:])}}}
	if len(words) == 1 {
		return func(r *httpd.Request, _ groupForm) bool { return session.Truthy(r.Expand(subject)) }, nil
	}
	switch operator, negated := strings.CutPrefix(words[1], "!"); operator {
	case "=":
		value, err := m.b.Template(c, words[2])
		return func(r *httpd.Request, form groupForm) bool {
			return r.Expand(subject) == form.eval(r, value) != negated
		}, err
	case "~", "~*":
		regex, err := m.b.Regex(c.Pos, words[2], operator == "~*")
		return func(r *httpd.Request, _ groupForm) bool { return match(r, regex, r.Expand(subject)) != negated }, err
	}
	return nil, c.Errorf(`unexpected "%s" in condition`, words[1]).Hint("the operators are =, !=, ~, ~*, !~ and !~*")
}

var fileTests = map[string]func(loop.FileInfo) bool{
	"-f": loop.FileInfo.IsRegular,
	"-d": loop.FileInfo.IsDir,
	"-e": func(info loop.FileInfo) bool { return info.IsRegular() || info.IsDir() },
	"-x": func(info loop.FileInfo) bool { return info.Mode&0o100 != 0 },
}

func (m *compiler) compileFileTest(c *conf.Call, operator, operand string) (condition, error) {
	name, negated := strings.CutPrefix(operator, "!")
	test := fileTests[name]
	if test == nil {
		return nil, invalidCondition(c, operator)
	}
	path, err := m.b.Template(c, operand)
	files := m.files
	return func(r *httpd.Request, form groupForm) bool {
		info, err := files.Stat(r, form.eval(r, path))
		return (err == nil && test(info)) != negated
	}, err
}
