// Package process is the supervisor and the worker.
//
// The supervisor keeps root. It owns the pid file and the signals, reads the
// configuration, binds listeners and opens logs. The worker runs as the
// configured user, and gets all of that over a socket pair. It only ever answers
// "done" or why not, so a compromised worker gains nothing from the supervisor.
package process

import (
	"cmp"
	"os"
	"path/filepath"

	"warmline/internal/engine"
)

// Version is set when a release is built.
var Version = "0.1.0"

// NginxVersion is the release whose behaviour is followed.
const NginxVersion = "1.31.1"

// Defaults where no flag is given.
const (
	DefaultConfFile = "/etc/nginx/nginx.conf"
	DefaultPrefix   = "/usr/share/nginx"
)

// Options are the command line's flags.
type Options struct {
	// Program is the name that the program was started under.
	Program string
	// These are -p, -c, -e and -g.
	Prefix, ConfFile, ErrorLog, Globals string
	// BuiltPrefix, if set, stands for DefaultPrefix: it is that of the nginx whose place was taken.
	BuiltPrefix string
	// ConfText, if set, is the configuration file's content, which then need not exist.
	ConfText string
	// StatusAddress, if set, serves the status page and the metrics. It is written as in a listen directive.
	StatusAddress string
	// OnReady, if set, is called once requests are served.
	OnReady func()
}

// Identity returns the server's name: nginx's if it was started under that, for the tools that parse it.
func (o *Options) Identity() engine.Identity {
	if filepath.Base(o.Program) == "nginx" {
		return engine.Identity{Name: "nginx", Version: NginxVersion, NginxVersion: NginxVersion}
	}
	return engine.Identity{Name: "warmline", Version: Version, NginxVersion: NginxVersion}
}

// Paths returns where things are. With -p they are under the prefix, as in
// nginx. Without it they are in the system's places, apart from nginx's own.
func (o *Options) Paths() engine.Paths {
	p := engine.Paths{Prefix: cmp.Or(o.BuiltPrefix, DefaultPrefix), ConfFile: cmp.Or(o.ConfFile, DefaultConfFile), ErrorLog: o.ErrorLog}
	switch cache, err := os.UserCacheDir(); {
	case o.Prefix != "":
		p.Prefix = absolute(o.Prefix)
		p.StateDir = p.Prefix
		p.LogDir = filepath.Join(p.Prefix, "logs")
		p.RunDir = p.LogDir
		if !filepath.IsAbs(p.ConfFile) {
			p.ConfFile = filepath.Join(p.Prefix, p.ConfFile)
		}
	case os.Geteuid() == 0 || err != nil:
		p.StateDir = "/var/lib/warmline"
		p.LogDir = "/var/log/warmline"
		p.RunDir = "/run"
	default:
		p.StateDir = filepath.Join(cache, "warmline")
		p.LogDir = p.StateDir
		p.RunDir = p.StateDir
	}
	p.ConfFile = absolute(p.ConfFile)
	return p
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}
