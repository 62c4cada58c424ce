package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"warmline/internal/process"
	"warmline/internal/status/control"
)

// instanceFlags adds the flags that say which running server is meant.
func instanceFlags(flags *flag.FlagSet) *process.Options {
	o := &process.Options{Program: os.Args[0]}
	flags.StringVar(&o.ConfFile, "c", "", "the server's configuration `file` (default "+process.DefaultConfFile+")")
	flags.StringVar(&o.Prefix, "p", "", "the server's `prefix`")
	flags.StringVar(&o.Globals, "g", "", "the server's global `directives`, if they name its pid file")
	return o
}

func runStatus(args []string) int {
	flags := newFlags("status", "[--watch] [--json] [-c FILE] [-p DIR]", "Shows what the running server's pools do, and what to change.")
	o := instanceFlags(flags)
	watch := flags.Bool("watch", false, "refresh every second, until interrupted")
	asJSON := flags.Bool("json", false, "print JSON; with --watch, one report a line")
	if operands, status := parseFlags(flags, args); status >= 0 {
		return status
	} else if len(operands) > 0 {
		return fail(2, errors.New("status takes only flags; try warmline status --help"))
	}
	path, err := process.ControlPath(o)
	if err != nil {
		return fail(1, err)
	}
	onTerminal := term.IsTerminal(int(os.Stdout.Fd()))
	for first := true; first || *watch; first = false {
		if !first {
			time.Sleep(time.Second)
		}
		answer, err := control.Ask(path, control.Request{}, control.Timeout)
		switch {
		case err != nil && first:
			return fail(1, err)
		case err != nil:
			fmt.Fprintln(os.Stderr, "warmline: lost contact, still trying:", err)
		case *asJSON:
			encoder := json.NewEncoder(os.Stdout)
			if !*watch {
				encoder.SetIndent("", "  ")
			}
			err = encoder.Encode(answer.Report)
			if err != nil {
				return fail(1, err)
			}
		case *watch && onTerminal:
			redraw(answer.Report.Text(os.Getenv("NO_COLOR") == ""))
		default:
			fmt.Print(answer.Report.Text(onTerminal && os.Getenv("NO_COLOR") == ""))
		}
	}
	return 0
}

// redraw writes over the screen without clearing it first, which would flicker.
func redraw(text string) {
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	fmt.Print(home + strings.ReplaceAll(text, "\n", clearLine+"\n") + clearBelow)
}
