package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/term"

	"warmline/internal/process"
	"warmline/internal/status"
	"warmline/internal/tools/compare"
)

func runCompare(args []string) int {
	flags := newFlags("compare", "--nginx PROGRAM | --with FILE  [-c FILE] [-p DIR] [--log FILE...] [--json]",
		"Sends the same requests to nginx and to warmline, or to two configurations, and reports what differs.\n"+
			"Both run in isolation, with stand-ins for the backends: the live server, its backends and its files are not touched.\n"+
			"It exits 0 if nothing differs, or only what is deliberate; 1 if something does; 2 if it could not compare.")
	var o compare.Options
	flags.StringVar(&o.Nginx, "nginx", "", "the nginx `program` to compare warmline with; beside --with, the one that runs both files")
	flags.StringVar(&o.With, "with", "", "the edited configuration `file` to compare with")
	flags.StringVar(&o.ConfFile, "c", "", "configuration `file` (default "+process.DefaultConfFile+")")
	flags.StringVar(&o.Prefix, "p", "", "`prefix` that relative paths start from")
	flags.StringVar(&o.Globals, "g", "", "`directives` for the main context")
	flags.Func("log", "access log to take requests from, plain or gzipped; - is standard input; more `files` may follow", func(path string) error {
		o.Logs = append(o.Logs, path)
		return nil
	})
	flags.StringVar(&o.Format, "format", "", "the log's log_format, or its name in the configuration")
	asJSON := flags.Bool("json", false, "print JSON")
	operands, exit := parseFlags(flags, args)
	switch {
	case exit >= 0:
		return exit
	case operands != nil && o.Logs == nil:
		return fail(2, fmt.Errorf("compare takes only flags; did you mean --with %s?", operands[0]))
	}
	o.Logs = append(o.Logs, operands...)
	meter := &progress{shown: term.IsTerminal(int(os.Stderr.Fd()))}
	o.Progress = func(text string) { meter.show(status.Printable(text)) }
	report, outcome, err := compare.Run(context.Background(), o)
	meter.show("")
	switch {
	case err != nil:
	case *asJSON:
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(report)
	default:
		_, err = fmt.Print(report.Text())
	}
	if err != nil {
		return fail(2, err)
	}
	return int(outcome)
}
