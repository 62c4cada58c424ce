package main

import (
	"errors"

	"warmline/internal/process"
)

func runUpgrade(args []string) int {
	flags := newFlags("upgrade", "[-c FILE] [-p DIR]", "Replaces the running server with the binary now at its path, without dropping a request.")
	o := instanceFlags(flags)
	if operands, status := parseFlags(flags, args); status >= 0 {
		return status
	} else if len(operands) > 0 {
		return fail(2, errors.New("upgrade takes only flags; try warmline upgrade --help"))
	}
	return process.Upgrade(o)
}
