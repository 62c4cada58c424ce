package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"warmline/internal/process"
	"warmline/internal/status"
	"warmline/internal/status/control"
)

func runDrain(args []string) int {
	flags := newFlags("drain", "UPSTREAM SERVER [--undo] [--wait] [-c FILE] [-p DIR]",
		"Sends a server no new requests, and lets those that it has finish.")
	o := instanceFlags(flags)
	undo := flags.Bool("undo", false, "put the server back")
	wait := flags.Bool("wait", false, "return only when its last request has finished")
	operands, exit := parseFlags(flags, args)
	if exit >= 0 {
		return exit
	} else if len(operands) != 2 {
		return fail(2, errors.New("drain takes an upstream and a server, as warmline status shows them"))
	}
	path, err := process.ControlPath(o)
	if err != nil {
		return fail(1, err)
	}
	answer, err := control.Ask(path, control.Request{Drain: &control.Drain{Upstream: operands[0], Server: operands[1], Undo: *undo}})
	if err != nil {
		return fail(1, err)
	}
	upstream, addresses := status.Printable(operands[0]), answer.Addresses
	subject := fmt.Sprintf(`%s of "%s"`, strings.Join(addresses, ", "), upstream)
	if *undo {
		fmt.Println(subject, "is no longer drained.")
		return 0
	}
	active, othersUp := drainProgress(answer.Report, upstream, addresses)
	if !othersUp {
		fmt.Fprintf(os.Stderr, "warmline: \"%s\" has no server left, so its requests fail; --undo puts this one back\n", upstream)
	}
	if active > 0 {
		fmt.Printf("%s gets no new requests, and still has %d.\n", subject, active)
	}
	for *wait && active > 0 {
		time.Sleep(200 * time.Millisecond)
		if answer, err = control.Ask(path, control.Request{}); err != nil {
			return fail(1, err)
		}
		active, _ = drainProgress(answer.Report, upstream, addresses)
	}
	if active == 0 {
		fmt.Println(subject, "is drained.")
	}
	return 0
}

// drainProgress returns the requests that the addresses still have, and whether the upstream has any server up.
func drainProgress(r *status.Report, upstream string, addresses []string) (active int, othersUp bool) {
	for _, u := range r.Upstreams {
		for i := 0; i < len(u.Servers) && strings.EqualFold(u.Name, upstream); i++ {
			s := &u.Servers[i]
			if othersUp = othersUp || s.State == status.Up; slices.Contains(addresses, s.Address) {
				active += s.Active + s.Queued
			}
		}
	}
	return active, othersUp
}
