package httpd

import (
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/metric"
	"warmline/internal/session"
)

// A LocationKind says how a location is chosen.
type LocationKind uint8

// The kinds of location.
const (
	// ServerLevel holds a server's own directives, for requests that no location matches.
	ServerLevel LocationKind = iota
	Prefix
	Exact
	Pattern
	// Predicate is "location $name", which matches if the variable is neither empty nor 0.
	Predicate
	Named
	// Conditional is an if or limit_except block.
	Conditional
)

// A Location is a block in which requests are handled, with what the modules attached to it.
type Location struct {
	Core *Core
	// Content, if set, answers every request, in place of the Content phase.
	Content Handler
	// Account is where its requests are counted. The status sets it before modules attach.
	Account *metric.Account

	phases     [phaseCount][]Handler
	filters    []headerFilter
	loggers    []func(*Request)
	limited    *Location
	statics    []staticEntry
	regexes    []*Location
	predicates []*Location
	// regexSet has the pattern of each of regexes.
	regexSet *session.RegexSet

	ErrorLog logging.ErrorLog
	Scope    *conf.Scope
	Server   *Server
	Parent   *Location
	// Name is the path, pattern, "$name" or "@name". A Conditional has its parent's.
	Name string
	Kind LocationKind
	// Index numbers the locations from 0, so that a module can keep more about each.
	Index int
	// AutoRedirect sends a request for the name without its final slash to the name.
	AutoRedirect bool
	// PostAction, if set, is where a request runs once more after its response, before it is logged.
	PostAction string

	children    []*Location
	regex       *session.Regex
	predicate   *session.Variable
	skipsRegex  bool
	allowed     []string // methods, for limit_except
	bodyTempDir TempDir
}

// On adds a handler to a phase.
func (loc *Location) On(phase Phase, h Handler) { loc.phases[phase] = append(loc.phases[phase], h) }

// OnHeader adds a header filter. It may change r.Out and call [Request.AddFilter].
// It returns Next, or a status to answer with in place of the response.
func (loc *Location) OnHeader(filter Handler) {
	loc.filters = append(loc.filters, headerFilter{run: filter})
}

// OnOwnHeader is OnHeader for a filter of conditions or ranges. It is not run where both are left to a backend.
func (loc *Location) OnOwnHeader(filter Handler) {
	loc.filters = append(loc.filters, headerFilter{run: filter, ownOnly: true})
}

type headerFilter struct {
	run     Handler
	ownOnly bool
}

// OnLog adds a function for when the response has been sent.
func (loc *Location) OnLog(log func(*Request)) { loc.loggers = append(loc.loggers, log) }

// Location returns the location of a server, location, if or limit_except block, or nil.
func (b *Builder) Location(scope *conf.Scope) *Location { return b.locations[scope] }

func (b *Builder) addLocation(loc *Location) *Location {
	loc.Index = len(b.inOrder)
	b.locations[loc.Scope] = loc
	b.inOrder = append(b.inOrder, loc)
	return loc
}

// Conditional makes the block of an if or limit_except a location inside the current one.
func (b *Builder) Conditional(c *conf.Call, context conf.Context) *Location {
	parent := b.locations[c.Scope]
	return b.addLocation(&Location{
		Scope: c.Enter(context), Server: parent.Server, Parent: parent, Name: parent.Name, Kind: Conditional,
	})
}

// Handle makes a directive such as proxy_pass the content of its location.
// compile runs once all settings are known.
func (b *Builder) Handle(c *conf.Call, compile func(*Location) (Handler, error)) {
	b.contents[b.locations[c.Scope]] = content{c.Pos, compile}
}

type content struct {
	at      conf.Pos
	compile func(*Location) (Handler, error)
}

// compileContent gives a Conditional without content of its own its parent's, under its own settings.
func (b *Builder) compileContent(loc *Location) {
	c, ok := b.contents[loc]
	if !ok && loc.Kind == Conditional {
		c, ok = b.contents[loc.Parent]
	}
	loc.bodyTempDir = b.UseTempDir(loc.Core.BodyTempDir, "client_body_temp")
	if ok {
		var err error
		loc.Content, err = c.compile(loc)
		b.Schema.Errors.Add(c.at, err)
	}
}

func (b *Builder) openLocation(_ *structure, c *conf.Call) (err error) {
	parent := b.locations[c.Scope]
	loc := &Location{Server: parent.Server, Parent: parent, Name: c.Args[len(c.Args)-1], Kind: Prefix}
	modifier := c.Args[0]
	if len(c.Args) == 1 {
		modifier = ""
		for _, joined := range []string{"=", "~*", "~", "^~"} {
			if name, ok := strings.CutPrefix(loc.Name, joined); ok {
				modifier = joined
				loc.Name = name
				break
			}
		}
	}
	loc.Scope = c.Enter(conf.Location)
	b.addLocation(loc)
	switch modifier {
	case "":
		if strings.HasPrefix(loc.Name, "@") {
			loc.Kind = Named
		} else if variable, ok := strings.CutPrefix(loc.Name, "$"); ok {
			loc.Kind = Predicate
			loc.predicate = b.Use(c.Pos, variable)
		}
	case "=":
		loc.Kind = Exact
	case "^~":
		loc.skipsRegex = true
	case "~", "~*":
		loc.Kind = Pattern
		loc.regex, err = b.Regex(c.Pos, loc.Name, modifier == "~*")
	default:
		err = c.Errorf(`invalid location modifier "%s"`, modifier)
	}
	if err == nil {
		err = parent.adopt(loc)
	}
	return err
}

func (loc *Location) adopt(child *Location) error {
	at := child.Scope.Pos()
	const hint = "move it out to the server block"
	switch {
	case loc.Kind == Exact:
		return at.Errorf(`location "%s" cannot be inside the exact location "%s"`, child.Name, loc.Name).Hint(hint)
	case loc.Kind == Named:
		return at.Errorf(`location "%s" cannot be inside the named location "%s"`, child.Name, loc.Name).Hint(hint)
	case child.Kind == Named && loc.Kind != ServerLevel:
		return at.Errorf(`named location "%s" can be on the server level only`, child.Name).Hint(hint)
	case child.Kind == Named:
		if loc.Server.named == nil {
			loc.Server.named = map[string]*Location{}
		}
		if loc.Server.named[child.Name] == nil {
			loc.Server.named[child.Name] = child
		}
	case child.Kind == Pattern:
		loc.regexes = append(loc.regexes, child)
	case child.Kind == Predicate:
		loc.predicates = append(loc.predicates, child)
	case loc.Kind != Predicate && !strings.HasPrefix(child.Name, loc.Name):
		return at.Errorf(`location "%s" is outside location "%s"`, child.Name, loc.Name).Hint(hint)
	default:
		loc.children = append(loc.children, child)
	}
	return nil
}

var limitableMethods = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "MKCOL", "COPY", "MOVE",
	"OPTIONS", "PROPFIND", "PROPPATCH", "LOCK", "UNLOCK", "PATCH"}

func (b *Builder) openLimitExcept(_ *structure, c *conf.Call) error {
	loc := b.locations[c.Scope]
	loc.limited = b.Conditional(c, conf.LimitExcept)
	for _, arg := range c.Args {
		method := strings.ToUpper(arg)
		if !slices.Contains(limitableMethods, method) {
			return c.Errorf(`invalid method "%s"`, arg).Hint("write any of: %s", strings.Join(limitableMethods, " "))
		}
		loc.allowed = append(loc.allowed, method)
		if method == "GET" {
			loc.allowed = append(loc.allowed, "HEAD")
		}
	}
	return nil
}

func (loc *Location) limitsMethod(method string) bool { return !slices.Contains(loc.allowed, method) }
