// Package httpd is HTTP as modules see it: the request, servers, locations,
// phases and filters. Features are modules that plug into a [Builder]. It does
// not know which version of HTTP a client speaks; package front does, and gives
// each request a [Stream].
//
// Every string in a [Request] lives in the request's arena and dies with it.
// Whatever is kept longer must be cloned.
package httpd

import (
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// A Builder is one load of the http block.
type Builder struct {
	*block.Builder

	compiled  *compiled
	core      *conf.Section[Core]
	locations map[*conf.Scope]*Location
	inOrder   []*Location
	contents  map[*Location]content
}

// compiled is what requests need of the whole block.
type compiled struct {
	variables *session.Variables
	// servers is indexed by [block.Server.Index].
	servers []*Server
	// banner is the program's name and version.
	banner string
	// perLoops is indexed by loop, and each loop fills in its own.
	perLoops []*perLoop
	// copiers are those of [Builder.OnBackground].
	copiers []func(original, copied *Request)
}

// NewBuilder returns a builder that knows the core directives.
func NewBuilder(load *engine.Builder) *Builder {
	b := &Builder{
		Builder:   block.NewBuilder(load, block.HTTP, "Holds everything about HTTP."),
		locations: map[*conf.Scope]*Location{},
		contents:  map[*Location]content{},
	}
	b.compiled = &compiled{variables: b.Variables(), banner: b.Identity.Name + "/" + b.Identity.Version}
	b.compiled.perLoops = make([]*perLoop, len(b.Runtime.Shards))
	b.declareCore()
	b.declareVariables()
	b.During(engine.Structuring, b.applyCore)
	b.During(engine.Attaching, b.attachModules)
	return b
}

func (b *Builder) applyCore() error {
	for _, loc := range b.inOrder {
		loc.Core = b.core.At(loc.Scope)
		loc.ErrorLog = b.ErrorLog(loc.Scope)
	}
	return nil
}

func (b *Builder) attachModules() error {
	for _, loc := range b.inOrder {
		b.compileContent(loc)
		b.Attach(loc)
	}
	b.contents = nil
	for _, loc := range b.inOrder {
		b.Schema.Errors.Add(loc.Scope.Pos(), loc.indexChildren())
		loc.indexRegexes(b)
	}
	return nil
}

// Locations lists every location, by [Location.Index]. It is complete from [engine.Structuring] on.
func (b *Builder) Locations() []*Location { return b.inOrder }

// EachLocation registers a function that adds handlers and filters to every
// location, outer ones first. They run in the order of the module list.
func (b *Builder) EachLocation(attach func(*Location) error) {
	b.EachPlace(func(p block.Place) error { return attach(p.(*Location)) })
}
