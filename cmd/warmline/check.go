package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"warmline/internal/conf"
	"warmline/internal/process"
	"warmline/internal/status"
	"warmline/internal/tools/check"
)

func runCheck(args []string) int {
	flags := newFlags("check", "[-c FILE] [-p DIR] [--for TARGET] [--json]",
		"Says for each location whether its backend connections are reused, and if not, which line to change.\n"+
			"It also reads standard input:  nginx -T | warmline check --for nginx-1.22\n"+
			"It exits 1 if the target cannot run the configuration or a pool that it asks for is defeated, and 2 if it cannot be read.")
	var o process.Options
	flags.StringVar(&o.ConfFile, "c", "", "configuration `file`, or - for standard input (default "+process.DefaultConfFile+")")
	flags.StringVar(&o.Prefix, "p", "", "`prefix` that a relative -c starts from")
	target := flags.String("for", string(check.Warmline), "the `target` that runs it: nginx-1.22 (or any before 1.29.7), nginx-1.31 or warmline")
	asJSON := flags.Bool("json", false, "print JSON")
	switch operands, exit := parseFlags(flags, args); {
	case exit >= 0:
		return exit
	case len(operands) > 0:
		return fail(2, fmt.Errorf("check takes only flags; did you mean -c %s?", operands[0]))
	case !slices.Contains(check.Targets, check.Target(*target)):
		return fail(2, fmt.Errorf(`unknown target "%s"; write nginx-1.22 (for any before 1.29.7), nginx-1.31 or warmline`, *target))
	}
	source, path, err := checkInput(&o)
	if err != nil {
		return fail(2, err)
	}
	report, errs := check.Run(source, path, check.Target(*target))
	for _, e := range errs {
		for _, line := range append([]string{"warmline: " + e.Error()}, e.Details()...) {
			fmt.Fprintln(os.Stderr, status.Printable(line))
		}
	}
	if errs != nil {
		return 2
	}
	if *asJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		_, err = fmt.Print(report.Text())
	}
	switch {
	case err != nil:
		return fail(2, err)
	case report.Refused():
		return fail(1, fmt.Errorf("%s cannot run this configuration", report.Target))
	case report.Defeated:
		return 1
	}
	return 0
}

// checkInput takes standard input if it is asked for, or if no flag names a file and something is piped in.
func checkInput(o *process.Options) (conf.Source, string, error) {
	info, err := os.Stdin.Stat()
	piped := err == nil && info.Mode()&fs.ModeCharDevice == 0
	if o.ConfFile != "-" && (o.ConfFile != "" || o.Prefix != "" || !piped) {
		return process.Disk(), o.Paths().ConfFile, nil
	}
	const limit = 1 << 30
	text, err := io.ReadAll(io.LimitReader(os.Stdin, limit+1))
	switch {
	case err != nil:
		return nil, "", err
	case len(text) > limit:
		return nil, "", errors.New("standard input is larger than 1 GiB")
	case len(bytes.TrimSpace(text)) == 0 && o.ConfFile == "": // as under cron
		return process.Disk(), o.Paths().ConfFile, nil
	case len(bytes.TrimSpace(text)) == 0:
		return nil, "", errors.New("standard input is empty; did nginx -T fail? To read a file, give -c")
	}
	source, path := check.FromInput(text, process.Disk())
	return source, path, nil
}
