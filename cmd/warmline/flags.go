package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
)

func newFlags(name, synopsis, about string) *flag.FlagSet {
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.Usage = func() {
		fmt.Fprintf(flags.Output(), "Usage: warmline %s %s\n\n%s\n\n", name, synopsis, about)
		flags.PrintDefaults()
	}
	return flags
}

// parseFlags allows flags after operands too. Unless status is negative, the program should exit with it.
func parseFlags(flags *flag.FlagSet, args []string) (operands []string, status int) {
	for {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			return nil, 0
		} else if err != nil {
			return nil, 2
		}
		if flags.NArg() == 0 {
			return operands, -1
		}
		operands = append(operands, flags.Arg(0))
		args = flags.Args()[1:]
	}
}

func fail(status int, err error) int {
	fmt.Fprintln(os.Stderr, "warmline:", err)
	return status
}
