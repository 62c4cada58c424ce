package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"warmline/internal/status"
	"warmline/internal/status/control"
)

// exitCritical is the exit status while a verdict is critical. 1 is for a server that cannot be asked.
const exitCritical = 3

func runStatus(args []string) int {
	flags := newFlags("status", "[--watch] [--json] [-c FILE] [-p DIR]",
		"Shows whether clients are served, what the pools do, and what to change.\n"+
			"It exits 3 if a verdict is critical, and 1 if the server does not answer.")
	o := instanceFlags(flags)
	watch := flags.Bool("watch", false, "refresh every second, until interrupted")
	asJSON := flags.Bool("json", false, "print JSON; with --watch, one report a line")
	operands, exit := parseFlags(flags, args)
	if exit >= 0 {
		return exit
	}
	if len(operands) > 0 {
		return fail(2, errors.New("status takes only flags; try warmline status --help"))
	}
	path, err := controlPath(o)
	if err != nil {
		return fail(1, err)
	}
	answer, err := control.Ask(path, control.Request{}, control.Timeout)
	if err != nil {
		return fail(1, err)
	}
	err = printReport(answer.Report, *asJSON, *watch)
	if err != nil {
		return fail(1, err)
	}
	switch {
	case *watch:
		return fail(1, watchStatus(path, *asJSON))
	case answer.Report.IsCritical():
		return exitCritical
	}
	return 0
}

// watchStatus returns only if it cannot print.
func watchStatus(path string, asJSON bool) error {
	for {
		time.Sleep(time.Second)
		answer, err := control.Ask(path, control.Request{}, control.Timeout)
		if err != nil {
			fmt.Fprintln(os.Stderr, "warmline: lost contact, still trying:", err)
			continue
		}
		err = printReport(answer.Report, asJSON, true)
		if err != nil {
			return err
		}
	}
}

func printReport(r *status.Report, asJSON, watching bool) error {
	if asJSON {
		encoder := json.NewEncoder(os.Stdout)
		if !watching {
			encoder.SetIndent("", "  ")
		}
		return encoder.Encode(r)
	}
	onTerminal := term.IsTerminal(int(os.Stdout.Fd()))
	text := r.Text(onTerminal && os.Getenv("NO_COLOR") == "")
	if watching && onTerminal {
		text = overScreen(text)
	}
	_, err := fmt.Print(text)
	return err
}

// overScreen makes text write over the screen without clearing it first, which would flicker.
func overScreen(text string) string {
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	return home + strings.ReplaceAll(text, "\n", clearLine+"\n") + clearBelow
}
