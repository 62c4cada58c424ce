// Package loading_test feeds the whole loader configurations that nobody would write.
package loading_test

import (
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"path"
	"slices"
	"testing"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/process"
	"warmline/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

// A machine has its files in memory, and one host name. A load opens nothing else: that is left to a start.
type machine map[string]string

func (m machine) ReadFile(name string) ([]byte, error) {
	text, ok := m[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(text), nil
}

func (m machine) Glob(mask string) ([]string, error) {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(name string) bool {
		matches, _ := path.Match(mask, name)
		return !matches
	}), nil
}

func (machine) LookupHost(name string) ([]netip.Addr, error) {
	if name != "localhost" {
		return nil, fs.ErrNotExist
	}
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

const prefix = "/nonexistent/"

func newBuilder(text string) *process.Builder {
	paths := engine.Paths{Prefix: prefix, ConfFile: prefix + "nginx.conf", LogDir: prefix, RunDir: prefix, StateDir: prefix}
	files := machine{paths.ConfFile: text, prefix + "empty": "", prefix + "part.conf": "index a; location /b { }"}
	return process.NewBuilder(engine.NewRuntime(nil), engine.Env{Host: files, Paths: paths})
}

// load returns a configuration's problems.
func load(t *testing.T, text string) conf.Errors {
	t.Helper()
	config, problems := newBuilder(text).Build()
	if (config == nil) == (len(problems) == 0) {
		t.Fatalf("the result is neither a configuration nor a refusal, for:\n%s", text)
	}
	if config != nil {
		config.Discard()
	}
	return problems
}

// directives lists those that are not refused by name.
func directives() []*conf.Entry {
	return slices.DeleteFunc(slices.Clone(newBuilder("").Schema.Entries()), func(e *conf.Entry) bool { return e.Support == conf.Unsupported })
}

// handlers has a location of each kind of content, so that a directive's settings are also compiled.
const handlers = `location /static { }
	location /proxy { proxy_pass https://app; } location /fastcgi { fastcgi_pass app; } location /uwsgi { uwsgi_pass app; }
	location /scgi { scgi_pass app; } location /grpc { grpc_pass grpcs://app; } location /memcached { memcached_pass app; }`

const (
	zones = `upstream app { zone app 64k; server 127.0.0.1; } proxy_cache_path cache keys_zone=z:1m;
		limit_req_zone $host zone=rate:1m rate=1r/s; limit_conn_zone $host zone=open:1m; `
	inHTTP = "events { } http { " + zones + "\n%s\n}"
)

// frames has, for each context, a configuration with a place for a directive.
var frames = map[conf.Context]string{
	conf.Main:         "events { }\n%s\n",
	conf.Events:       "events {\n%s\n}",
	conf.HTTP:         fmt.Sprintf(inHTTP, "%s\nserver { "+handlers+" }"),
	conf.Stream:       "events { } stream {\n%s\nserver { listen 127.0.0.1:1; return a; } }",
	conf.StreamServer: "events { } stream { server { listen 127.0.0.1:1;\n%s\nreturn a; } }",
	conf.Server:       fmt.Sprintf(inHTTP, "server {\n%s\n"+handlers+" }"),
	conf.Location:     fmt.Sprintf(inHTTP, "server { location / {\n%s\n"+handlers+" } }"),
	conf.Upstream:     fmt.Sprintf(inHTTP, "upstream u { zone u 64k;\n%s\nserver 127.0.0.1; } server { location / { proxy_pass http://u; } }"),
	conf.ServerIf:     fmt.Sprintf(inHTTP, "server { if ($host) {\n%s\n} }"),
	conf.LocationIf:   fmt.Sprintf(inHTTP, "server { location / { proxy_pass http://app; if ($host) {\n%s\n} } }"),
	conf.LimitExcept:  fmt.Sprintf(inHTTP, "server { location / { limit_except GET {\n%s\n} } }"),
}

// contextsOf returns the contexts with a frame in which a directive may stand.
func contextsOf(e *conf.Entry) (fitting []conf.Context) {
	for _, context := range slices.Sorted(maps.Keys(frames)) {
		if e.In&context != 0 {
			fitting = append(fitting, context)
		}
	}
	return fitting
}
