// Package session is what an HTTP request, a TCP session, a TLS handshake and a
// health check have in common: a client, variables, captures, state for
// modules, and an arena for strings. A module that needs no more than that is
// written once, and serves both the http and the stream block.
//
// A Session belongs to one loop. Every string that it yields lives in its
// arena and dies with it, so whatever is kept longer must be cloned.
package session

import (
	"errors"

	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/wire/header"
)

// ErrClientGone means that the client closed its connection or its stream.
var ErrClientGone = errors.New("client prematurely closed connection")

// An Owner is the request, or whatever else embeds a session. It knows where in the configuration it is.
type Owner interface {
	ServerName() string
	ErrorLog() logging.ErrorLog
	// DescribeForLog appends what follows the client's address in a line of the error log.
	DescribeForLog(line []byte) []byte
	// WarnsOfUninitialized is uninitialized_variable_warn.
	WarnsOfUninitialized() bool
	// Cancelled returns an error once nobody waits for the outcome.
	Cancelled() error
}

// Common is what a session shares with its subrequests.
type Common struct {
	// Task is nil while nothing runs for the session, as in a quiet tunnel.
	Task   *loop.Task
	Loop   *loop.Loop
	Client *engine.Client
	Arena  loop.Arena
	// Remote is the client's address, which [Common.SetRemote] may replace.
	Remote  netaddr.Addr
	Started loop.Instant

	config     *engine.Config
	variables  *Variables
	values     []value
	logs       logState
	remoteText string
	// evaluating counts the variables that are being computed; evaluations, all those computed for the outermost.
	evaluating, evaluations int
	valuesUsed              bool
	// failed tells that something without a way to return an error, such as a variable, has failed.
	failed bool
}

// A Session is embedded in its [Owner], and is reused with it.
type Session struct {
	*Common
	Owner Owner

	captures   []int
	spareSpans []int
	captured   string
	slots      []slotValue
	usedSlots  []int
}

// Begin readies c for a client, and keeps the configuration of the variables alive until [Common.End].
func (c *Common) Begin(variables *Variables, client *engine.Client, t *loop.Task, started loop.Instant) {
	c.Task = t
	c.Loop = client.Shard.Loop
	c.Client = client
	c.Remote = client.Remote
	c.Started = started
	c.config = variables.config
	c.variables = variables
	c.Arena.Init(c.Loop)
	c.config.Hold(client.Shard)
}

// End frees the arena. It leaves c empty, apart from memory that the next session can use.
func (c *Common) End() {
	if c.valuesUsed {
		clear(c.values)
	}
	c.Arena.Reset()
	c.config.Release(c.Client.Shard)
	*c = Common{Arena: c.Arena, values: c.values}
}

// Config returns the configuration that the session runs on.
func (c *Common) Config() *engine.Config { return c.config }

// Fail makes the session end with status 500, for code that cannot return a status.
func (c *Common) Fail() { c.failed = true }

// Failed tells that Fail was called, so that values computed since are not to be trusted.
func (c *Common) Failed() bool { return c.failed }

// ClearFailure is for the owner, once it has begun to answer a failure.
func (c *Common) ClearFailure() { c.failed = false }

// Open ties s to its owner and to what it shares.
func (s *Session) Open(owner Owner, common *Common) {
	s.Owner = owner
	s.Common = common
	loop.UsesAll(common.Task, s.slots)
	loop.UsesAll(common.Task, s.usedSlots)
}

// Close resets the modules' state. It comes before [Common.End].
func (s *Session) Close() {
	s.releaseSlots()
	s.Owner = nil
	s.Common = nil
	s.captures = s.captures[:0]
	s.captured = ""
	s.usedSlots = s.usedSlots[:0]
}

// Run opens a short session, such as a handshake's, calls use, and ends it. It allocates.
func Run(owner Owner, variables *Variables, client *engine.Client, t *loop.Task, use func(*Session)) {
	s, common := new(Session), new(Common)
	common.Begin(variables, client, t, client.Opened)
	defer common.End()
	s.Open(owner, common)
	defer s.Close()
	use(s)
}

// Fields returns the header of an HTTP request, and nil for any other session.
func (s *Session) Fields() header.List {
	if request, ok := s.Owner.(interface{ RequestFields() header.List }); ok {
		return request.RequestFields()
	}
	return nil
}

// CopyValues gives s its own copy of the variables that another session has set or computed.
func (s *Session) CopyValues(from *Session) {
	for slot, v := range from.values {
		if v.known {
			v.text = s.Arena.Join(v.text)
			*s.place(slot) = v
		}
	}
}

// CopyCaptures gives s its own copy of another session's $1 to $9.
func (s *Session) CopyCaptures(from *Session) {
	s.captures = append(s.captures[:0], from.captures...)
	s.captured = s.Arena.Join(from.captured)
}
