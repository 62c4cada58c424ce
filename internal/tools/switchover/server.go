package switchover

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/process"
)

// A kind is which of the two programs a server is.
type kind string

const (
	nginx    kind = "nginx"
	warmline kind = "warmline"
)

const (
	masterTitle = "nginx: master process "
	oldSuffix   = ".oldbin"
)

// A server is a running master process of nginx, or supervisor of warmline.
type server struct {
	pid  pid
	kind kind
	// command is the first of its arguments, which it runs to upgrade itself.
	command string
	flags   flags
	// options are what warmline makes of the flags.
	options          *process.Options
	pidFile, control string
}

// flags are the values of -p, -c, -e and -g.
type flags struct{ prefix, confFile, errorLog, globals string }

var flagWithValue = regexp.MustCompile(`^-q*([pceg])(.*)`)

// parseCommandLine reads arguments that were joined with spaces, as in nginx's title. A value lasts up to the next flag.
func parseCommandLine(line string) (command string, f flags) {
	values := map[string]*string{"p": &f.prefix, "c": &f.confFile, "e": &f.errorLog, "g": &f.globals}
	value := &command
	for word := range strings.SplitSeq(line, " ") {
		switch match := flagWithValue.FindStringSubmatch(word); {
		case match != nil:
			value = values[match[1]]
			*value = match[2]
		case word == "-q":
		case *value == "":
			*value = word
		default:
			*value += " " + word
		}
	}
	return command, f
}

func (f flags) words() (words []string) {
	for _, flag := range [][]string{{"-p", f.prefix}, {"-c", f.confFile}, {"-e", f.errorLog}, {"-g", f.globals}} {
		if flag[1] != "" {
			words = append(words, flag...)
		}
	}
	return words
}

// optionsOf returns how warmline will be started in the place of s, which may be nil.
func (r *record) optionsOf(s *server) *process.Options {
	o := &process.Options{Program: "nginx"}
	if s != nil {
		o.ConfFile = s.flags.confFile
		o.ErrorLog = s.flags.errorLog
		o.Globals = s.flags.globals
		if s.flags.prefix != "" {
			o.Prefix = within(s.folder(), s.flags.prefix)
		}
	}
	r.Layout.apply(o)
	return o
}

func (s *server) folder() string {
	dir, _ := os.Readlink(s.pid.path("cwd"))
	return dir
}

// findServer returns the one server that the program runs, or nil.
func findServer(r *record) (*server, error) {
	var found, unnamed []*server
	for _, p := range allProcesses() {
		s := r.identify(p)
		if s == nil {
			continue
		}
		var err error
		s.control, err = process.ControlPath(s.options)
		if err != nil {
			return nil, fmt.Errorf("cannot read the configuration of process %d: %w", p, err)
		}
		s.pidFile = strings.TrimSuffix(s.control, ".sock")
		switch {
		case readPid(s.pidFile) == p:
			found = append(found, s)
		case readPid(s.pidFile+oldSuffix) == p:
			return nil, fmt.Errorf("a binary upgrade from process %d is under way, or a switch was killed. To keep that process, "+
				"send it HUP, and QUIT to the one in %s; to keep the other, send it QUIT. Then try again", p, s.pidFile)
		case s.kind == nginx:
			unnamed = append(unnamed, s)
		}
	}
	switch {
	case len(found) > 1:
		return nil, fmt.Errorf("%s runs several servers, such as processes %d and %d; stop all but one, switch, and start them again",
			r.Program, found[0].pid, found[1].pid)
	case len(found) == 1:
		return found[0], nil
	case len(unnamed) > 0:
		return nil, fmt.Errorf("%s does not name nginx's process %d; name the pid file with the pid directive, and reload", unnamed[0].pidFile, unnamed[0].pid)
	}
	return nil, nil
}

// identify returns nil unless p may be a server of the record's. It passes over containers, and over
// other users' processes, whose configurations root must not act on.
func (r *record) identify(p pid) *server {
	if p.field("Uid") != "0" || !sameFile(p.path("root"), "/") {
		return nil
	}
	s := &server{pid: p}
	line, isMaster := strings.CutPrefix(p.title(), masterTitle)
	s.command, s.flags = parseCommandLine(line)
	switch program := p.program(); {
	case isMaster && (program == r.Program || program == r.kept()):
		s.kind = nginx
	case program == r.Warmline && p.field("Name") == "nginx" && filepath.Base(s.command) == "nginx":
		s.kind = warmline
	default:
		return nil
	}
	s.options = r.optionsOf(s)
	return s
}

// traits are what a handover must know of a configuration.
type traits struct{ foreground, reusePort bool }

func (s *server) traits() (t traits) {
	tree, _ := conf.Parse(process.Disk(), s.options.Paths().ConfFile, s.options.Globals) // the test of the configuration reports faults
	var walk func([]*conf.Node)
	walk = func(nodes []*conf.Node) {
		for _, n := range nodes {
			switch n.Name {
			case "daemon":
				t.foreground = len(n.Args) == 1 && strings.EqualFold(n.Args[0], "off")
			case "listen":
				t.reusePort = t.reusePort || slices.Contains(n.Args, "reuseport")
			case "http", "stream", "server":
				walk(n.Block)
			}
		}
	}
	walk(tree.Nodes)
	return t
}
