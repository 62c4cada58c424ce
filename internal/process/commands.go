package process

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
)

// Test is -t: it loads the configuration and tries its logs, folders and
// addresses. With dump set it is -T. It returns the exit status.
func Test(o *Options, quiet bool, dump io.Writer) int {
	out := startupLog(o)
	l, errs := loadFromDisk(engine.NewRuntime(nil), o)
	out.report(logging.Warn, l.warnings)
	say := func(format string) { fmt.Fprintf(os.Stderr, "%s: "+format+"\n", out.name, l.snapshot.Paths.ConfFile) }
	if errs == nil {
		if !quiet {
			say("the configuration file %s syntax is ok")
		}
		var logs logFiles
		logs, errs = l.openLogs()
		logs.close()
		errs.Add(conf.Pos{}, l.makeDirs())
		errs = append(errs, checkBindable(l.Sockets)...)
	}
	if len(errs) > 0 {
		out.report(logging.Emerg, errs)
		say("configuration file %s test failed")
		return 1
	}
	if !quiet {
		say("configuration file %s test is successful")
	}
	for i := 0; dump != nil && i < len(l.Files); i++ {
		if _, err := fmt.Fprintf(dump, "# configuration file %s:\n%s\n", l.Files[i].Path, l.Files[i].Text); err != nil {
			return 1
		}
	}
	return 0
}

// Signals are the arguments of -s.
var Signals = map[string]unix.Signal{"stop": unix.SIGTERM, "quit": unix.SIGQUIT, "reopen": unix.SIGUSR1, "reload": unix.SIGHUP}

// Signal is -s. A reload is not asked for if the configuration is invalid; a stop always is.
func Signal(o *Options, sig unix.Signal) int {
	out := startupLog(o)
	l, errs := loadFromDisk(engine.NewRuntime(nil), o)
	if out.report(logging.Emerg, errs); errs != nil && sig == unix.SIGHUP {
		return 1
	}
	if _, err := pidFile(l.pidFile).signal(sig); err != nil {
		errs = nil
		errs.Add(conf.Pos{}, err)
		out.report(logging.Error, errs)
		return 1
	}
	return 0
}
