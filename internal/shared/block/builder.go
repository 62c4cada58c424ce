// Package block is what the http and stream blocks have in common: servers,
// the addresses that they listen on, what a client does before its protocol
// begins, and the hooks of modules that serve both blocks.
//
// Such a module has a Declare(*block.Builder), which is called once for each block.
package block

import (
	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/session"
)

// A Kind is the name and the contexts of a block.
type Kind struct {
	Name string
	// Top is the block itself, and Server and Upstream the blocks in it. AnyLevel is where most of its directives may stand.
	Top, Server, Upstream, AnyLevel conf.Context
	// LocationIf and LimitExcept are 0 in the stream block, which has no such contexts.
	LocationIf, LimitExcept conf.Context
}

// The kinds of block.
var (
	HTTP = Kind{
		Name: "http", Top: conf.HTTP, Server: conf.Server, Upstream: conf.Upstream, AnyLevel: conf.AnyLevel,
		LocationIf: conf.LocationIf, LimitExcept: conf.LimitExcept,
	}
	Stream = Kind{
		Name: "stream", Top: conf.Stream, Server: conf.StreamServer, Upstream: conf.StreamUpstream,
		AnyLevel: conf.Stream | conf.StreamServer,
	}
)

// Module returns the name under which nginx's manual lists a module of the block, such as "ngx_http_map_module" for "map".
func (k Kind) Module(name string) string { return "ngx_" + k.Name + "_" + name + "_module" }

// A Builder is one load of one block.
type Builder struct {
	*session.Builder
	Kind Kind

	top         *conf.Scope
	servers     map[*conf.Scope]*Server
	listenFlags []string
	// datagramFlag is the parameter of listen that asks for UDP, or "".
	datagramFlag string
	addresses    map[engine.SocketID]*Address
	addressList  []*Address
	attachers    []func(Place) error
}

// NewBuilder returns a builder that knows the block's own directive, listen and server_name.
func NewBuilder(load *engine.Builder, kind Kind, doc string) *Builder {
	b := &Builder{
		Builder: session.NewBuilder(load), Kind: kind,
		servers: map[*conf.Scope]*Server{}, addresses: map[engine.SocketID]*Address{},
	}
	conf.Declare(b.Schema, kind.Module("core"), []conf.Directive[struct{}]{{
		Name: kind.Name, In: conf.Main,
		Set: conf.Func("", 0, 0, func(_ *struct{}, c *conf.Call) error {
			b.top = c.Enter(kind.Top)
			return nil
		}).Block(),
		Doc: doc,
	}, {
		Name: "listen", In: kind.Server,
		Set: conf.Each("address[:port] | port | unix:path [parameter ...]", 1, conf.Many, b.addListen),
		Doc: "An address to serve, with `default_server` and socket options such as `backlog=`, `reuseport` and `so_keepalive=`.",
	}, {
		Name: "server_name", In: kind.Server,
		Set: conf.Each("name ...", 1, conf.Many, b.addServerNames),
		Doc: "Host names: exact, with a leading or trailing `*`, or `~` and a regular expression.",
	}})
	return b
}

// Top returns the block, or the main context if the configuration has none.
func (b *Builder) Top() *conf.Scope {
	if b.top == nil {
		return b.Schema.Root
	}
	return b.top
}
