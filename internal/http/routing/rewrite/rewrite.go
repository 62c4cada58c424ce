// Package rewrite is return, rewrite, set, if and break: each block's directives run in order, as a small program.
package rewrite

import (
	"strings"

	"warmline/internal/conf"
	"warmline/internal/http/content/static"
	"warmline/internal/http/httpd"
	"warmline/internal/session"
)

// A step returns Next or rewritten to go on, stop to end the program, or the request's result.
type step func(*httpd.Request, groupForm) httpd.Result

const (
	// stop borrows a Result that means nothing in the rewrite phases.
	stop = httpd.Allow
	// rewritten is Next from a rewrite that has matched.
	rewritten httpd.Result = -1
)

// A groupForm says how $1 to $9 enter the values of set and if. They come from
// the decoded path, and nginx encodes them again, but only until a rewrite matches.
type groupForm uint8

const (
	encodedGroups groupForm = iota
	plainGroups
)

func (form groupForm) eval(r *httpd.Request, t *session.Template) string {
	if form == encodedGroups {
		return encoded(r, t)
	}
	return r.Expand(t)
}

type program struct{ steps []step }

func (p *program) run(r *httpd.Request, form groupForm) httpd.Result {
	for _, step := range p.steps {
		res := step(r, form)
		if res == rewritten {
			form = plainGroups
		} else if res != httpd.Next {
			return res
		}
		if r.Failed() {
			return httpd.StatusInternalServerError
		}
	}
	if form == plainGroups {
		return rewritten
	}
	return httpd.Next
}

func (p *program) handle(r *httpd.Request) httpd.Result {
	if res := p.run(r, encodedGroups); res != stop && res != rewritten {
		return res
	}
	return httpd.Next
}

type settings struct{ log bool }

type compiler struct {
	b        *httpd.Builder
	files    *static.Files
	settings *conf.Section[settings]
	programs map[*conf.Scope]*program
}

func (m *compiler) programOf(scope *conf.Scope) *program {
	if m.programs[scope] == nil {
		m.programs[scope] = &program{}
	}
	return m.programs[scope]
}

// Declare adds the module to a load.
func Declare(b *httpd.Builder, files *static.Files) {
	const anywhere = conf.Server | conf.Location | conf.ServerIf | conf.LocationIf
	m := &compiler{b: b, files: files, programs: map[*conf.Scope]*program{}}
	adds := func(syntax string, minArgs, maxArgs int, compile func(*conf.Call) (step, error)) conf.Setter[settings] {
		return conf.Each(syntax, minArgs, maxArgs, func(_ *settings, c *conf.Call) error {
			compiled, err := compile(c)
			p := m.programOf(c.Scope)
			p.steps = append(p.steps, compiled)
			return err
		})
	}
	m.settings = conf.Declare(b.Schema, "ngx_http_rewrite_module", []conf.Directive[settings]{{
		Name: "return", In: anywhere, Set: adds("code [text] | [code] URL", 1, 2, m.compileReturn),
		Doc: "Answers with a status and a body, or redirects. 444 closes the connection.",
	}, {
		Name: "rewrite", In: anywhere, Set: adds("regex replacement [last | break | redirect | permanent]", 2, 3, m.compileRewrite),
		Doc: "Changes the URI, or redirects, if it matches.",
	}, {
		Name: "set", In: anywhere, Set: adds("$variable value", 2, 2, m.compileSet),
		Doc: "Assigns a variable.",
	}, {
		Name: "break", In: anywhere, Set: adds("", 0, 0, func(*conf.Call) (step, error) { return breakInLocation, nil }),
		Doc: "Ends this module's directives, and stays in the location.",
	}, {
		Name: "if", In: conf.Server | conf.Location, Set: adds("(condition)", 1, conf.Many, m.compileIf).Block(),
		Doc: "Runs its block, and takes on its settings, if the condition holds.",
	}, {
		Name: "rewrite_log", In: conf.HTTP | anywhere, Default: "off",
		Set: conf.Flag(func(s *settings) *bool { return &s.log }),
		Doc: "Logs what `rewrite` does, at the `notice` level.",
	}})
	b.EachLocation(func(loc *httpd.Location) error {
		switch p := m.programs[loc.Scope]; {
		case p == nil || loc.Kind == httpd.Conditional:
		case loc.Kind == httpd.ServerLevel:
			loc.On(httpd.ServerRewrite, p.handle)
		default:
			loc.On(httpd.Rewrite, p.handle)
		}
		return nil
	})
}

func breakInLocation(r *httpd.Request, _ groupForm) httpd.Result {
	if r.URIChanged {
		r.URIChanged = false
		r.LocationValid = false
	}
	return stop
}

func isURL(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "$scheme")
}

func (m *compiler) compileReturn(c *conf.Call) (step, error) {
	status, ok := conf.ParseNumber(c.Args[0])
	text := strings.Join(c.Args[1:], "")
	if !ok && len(c.Args) == 1 && isURL(c.Args[0]) {
		status = httpd.StatusFound
		text = c.Args[0]
	} else if !ok || status < 100 || status > 999 {
		return nil, c.Errorf(`invalid return code "%s"`, c.Args[0])
	}
	body, err := m.b.Template(c, text)
	switch {
	case httpd.IsRedirect(status):
		return func(r *httpd.Request, _ groupForm) httpd.Result {
			return r.Redirect(httpd.Result(status), r.Expand(body))
		}, err
	case status >= httpd.StatusBadRequest && text == "":
		return func(*httpd.Request, groupForm) httpd.Result { return httpd.Result(status) }, err
	}
	return func(r *httpd.Request, _ groupForm) httpd.Result { return r.Send(status, "", r.Expand(body)) }, err
}

func (m *compiler) compileSet(c *conf.Call) (step, error) {
	variable, err := m.b.Assigned(c, c.Args[0])
	if err != nil {
		return nil, err
	}
	value, err := m.b.Template(c, c.Args[1])
	return func(r *httpd.Request, form groupForm) httpd.Result {
		r.AssignFrom(variable, form.eval(r, value), value, &r.Session)
		return httpd.Next
	}, err
}
