package httpd

import (
	"slices"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/session"
)

// Core holds the settings of ngx_http_core_module that the server itself applies.
// core_directives.go says what each one means.
type Core struct {
	HeaderTimeout        time.Duration
	HeaderBufferSize     int64
	LargeHeaderBuffers   conf.Buffers
	MaxHeaders           int
	IgnoreInvalidHeaders bool
	UnderscoresInHeaders bool
	MergeSlashes         bool

	BodyInFile     bodyFileMode
	BodyTimeout    time.Duration
	MaxBodySize    int64
	BodyBufferSize int64
	BodyTempDir    TempDir

	KeepaliveTimeout, KeepaliveHeader  time.Duration
	KeepaliveTime, KeepaliveMinTimeout time.Duration
	KeepaliveRequests                  int
	KeepaliveDisable                   browsers
	LingeringClose                     lingerMode
	ResetTimedOut, TCPNoDelay          bool
	LingeringTime, LingeringTimeout    time.Duration
	SendTimeout                        time.Duration

	Root                      Root
	Types                     map[string]string
	DefaultType               string
	ErrorPages                []ErrorPage
	LimitRate, LimitRateAfter session.SizeValue
	SubrequestBufferSize      int64
	AuthDelay                 time.Duration

	Internal, SatisfyAny, RecursiveErrorPages              bool
	Sendfile, ChunkedEncoding, ServerTokens                bool
	LogNotFound, LogSubrequest, WarnUninitialized          bool
	AbsoluteRedirect, ServerNameInRedirect, PortInRedirect bool
	MSIEPadding, MSIERefresh                               bool
}

type (
	bodyFileMode uint8
	lingerMode   uint8
	browsers     uint8
)

const (
	bodyFileOff bodyFileMode = iota
	bodyFileKept
	bodyFileClean
)

// The values of lingering_close.
const (
	LingerOff lingerMode = iota
	LingerOn
	LingerAlways
)

// The values of keepalive_disable.
const (
	BrowserMSIE6 browsers = 1 << iota
	BrowserSafari
)

// CoreModule is the name under which nginx's manual lists the core directives.
const CoreModule = "ngx_http_core_module"

// structure is the settings of directives that shape the configuration, and are not inherited.
type structure struct{}

func (b *Builder) declareCore() {
	conf.Declare(b.Schema, CoreModule, []conf.Directive[structure]{{
		Name: "server", In: conf.HTTP,
		Set: conf.Each("", 0, 0, b.openServer).Block(),
		Doc: "A virtual server.",
	}, {
		Name: "location", In: conf.Server | conf.Location,
		Set: conf.Each("[ = | ~ | ~* | ^~ ] uri | @name | $variable", 1, 2, b.openLocation).Block(),
		Doc: "Settings for the URIs that match, or for requests in which the variable is neither empty nor 0.",
	}, {
		Name: "limit_except", In: conf.Location,
		Set: conf.Func("method ...", 1, conf.Many, b.openLimitExcept).Block(),
		Doc: "Settings for every other method.",
	}})
	b.core = conf.Declare(b.Schema, CoreModule, slices.Concat(b.requestDirectives(), connectionDirectives(), b.responseDirectives()))
	defaults := b.core.At(nil)
	defaults.Root.Dir = &session.Template{Source: b.Path("html")}
	defaults.Types = map[string]string{"html": "text/html", "gif": "image/gif", "jpg": "image/jpeg"}
}

// Core returns the core settings of a block.
func (b *Builder) Core(scope *conf.Scope) *Core { return b.core.At(scope) }

func setKeepaliveTimeout(s *Core, c *conf.Call) (err error) {
	s.KeepaliveTimeout, err = c.Duration(c.Args[0])
	if err == nil && len(c.Args) == 2 {
		s.KeepaliveHeader, err = c.Duration(c.Args[1])
	}
	return err
}

func setTypes(s *Core, c *conf.Call) error {
	if c.First {
		s.Types = map[string]string{}
	}
	for _, n := range c.Block {
		if n.IsBlock {
			return n.Errorf(`unexpected "{"`).Hint("each line is a type, its extensions and a semicolon")
		}
		for _, extension := range n.Args {
			s.Types[strings.ToLower(extension)] = n.Name
		}
	}
	return nil
}

// A TypeSet is the content types of a directive such as gzip_types. It always has text/html.
type TypeSet []string

// TypeSetter reads such a directive.
func TypeSetter[S any](field func(*S) *TypeSet) conf.Setter[S] {
	return conf.Each("mime-type ...", 1, conf.Many, func(s *S, c *conf.Call) error {
		conf.Append(c, (*[]string)(field(s)), c.Args...)
		return nil
	})
}

// Has tells whether a Content-Type is in the set.
func (set TypeSet) Has(contentType string) bool {
	bare, _, _ := strings.Cut(contentType, ";")
	bare = strings.TrimRight(bare, " ")
	return strings.EqualFold(bare, "text/html") ||
		slices.ContainsFunc(set, func(t string) bool { return t == "*" || strings.EqualFold(t, bare) })
}
