package process

import (
	"fmt"
	"io"
	"os"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
)

// Test is -t: it loads the configuration and tries its logs, folders and
// addresses. With dump set it is -T. It returns the exit status.
func Test(o *Options, quiet bool, dump io.Writer) int {
	out := startupLog(o)
	l, errs := loadFromDisk(engine.NewRuntime(nil), o)
	if !quiet && errs == nil {
		out.report(logging.Notice, l.notices)
	}
	out.report(logging.Warn, l.warnings)
	say := func(format string) { fmt.Fprintf(os.Stderr, "%s: "+format+"\n", out.name, l.snapshot.Paths.ConfFile) }
	if errs == nil {
		if !quiet {
			say("the configuration file %s syntax is ok")
		}
		var logs logFiles
		logs, errs = l.openLogs(new(undoList))
		logs.close()
		errs.Add(conf.Pos{}, l.makeDirs(new(undoList)))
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
