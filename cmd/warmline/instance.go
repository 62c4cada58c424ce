package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"warmline/internal/process"
	"warmline/internal/status/control"
	"warmline/internal/tools/quick"
)

// instanceFlags adds the flags that say which running server is meant.
func instanceFlags(flags *flag.FlagSet) *process.Options {
	o := &process.Options{Program: os.Args[0]}
	flags.StringVar(&o.ConfFile, "c", "", "the server's configuration `file` (default "+process.DefaultConfFile+")")
	flags.StringVar(&o.Prefix, "p", "", "the server's `prefix`")
	flags.StringVar(&o.Globals, "g", "", "the server's global `directives`, if they name its pid file")
	return o
}

// controlPath finds the control socket of the server that the flags mean.
// Without flags, and without a server in the usual place, that is the user's "warmline proxy" or "warmline demo".
func controlPath(o *process.Options) (string, error) {
	if o.ConfFile == "" && quick.IsPrefix(o.Prefix) {
		return quickControlPath(o.Prefix)
	}
	path, err := process.ControlPath(o)
	if o.ConfFile+o.Prefix+o.Globals != "" || err == nil && !isMissing(path) {
		return path, err
	}
	running := slices.DeleteFunc(quick.Prefixes(), func(prefix string) bool { return !answers(prefix) })
	switch len(running) {
	case 0:
		return path, err
	case 1:
		fmt.Fprintln(os.Stderr, `warmline: asking the "warmline proxy" or "warmline demo" in`, running[0])
		return quickControlPath(running[0])
	}
	return "", errors.New("several proxies are running; choose one with -p " + strings.Join(running, " or -p "))
}

func quickControlPath(prefix string) (string, error) {
	return process.ControlPath(&process.Options{Prefix: prefix, ConfFile: quick.ConfFile})
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func answers(prefix string) bool {
	path, err := quickControlPath(prefix)
	if err == nil {
		_, err = control.Ask(path, control.Request{Action: control.Supervision}, control.Timeout)
	}
	return err == nil
}
