package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"warmline/internal/status"
	"warmline/internal/status/control"
)

const drainPoll = 200 * time.Millisecond

func runDrain(args []string) int {
	flags := newFlags("drain", "[UPSTREAM] SERVER [--undo] [--wait] [--timeout TIME] [-c FILE] [-p DIR]",
		"Sends a server no new requests, and lets those that it has finish.\n"+
			"Without UPSTREAM it does so in all upstreams. A SERVER without a port is every port of that machine.")
	o := instanceFlags(flags)
	undo := flags.Bool("undo", false, "put the server back")
	wait := flags.Bool("wait", false, "return only when its last request has finished")
	timeout := flags.Duration("timeout", 5*time.Minute, "with --wait, exit 1 after this `time`; 0 waits for ever")
	operands, exit := parseFlags(flags, args)
	if exit >= 0 {
		return exit
	}
	if len(operands) == 0 || len(operands) > 2 || slices.Contains(operands, "") {
		return fail(2, errors.New("drain takes a server, or an upstream and a server, as warmline status shows them"))
	}
	if *timeout < 0 {
		return fail(2, errors.New("--timeout may not be negative"))
	}
	request := control.Drain{Server: operands[len(operands)-1], Undo: *undo}
	if len(operands) == 2 {
		request.Upstream = operands[0]
	}
	path, err := controlPath(o)
	if err != nil {
		return fail(1, err)
	}
	answer, err := control.Ask(path, control.Request{Drain: &request}, control.Timeout)
	if err != nil {
		return fail(1, err)
	}
	d := drain{upstream: status.Printable(request.Upstream), addresses: answer.Addresses}
	subject := d.describe(answer.Report)
	if *undo {
		fmt.Println(subject, "is no longer drained.")
		return 0
	}
	d.warnOfLastServers(answer.Report)
	if left := d.requestsLeft(answer.Report); left > 0 {
		fmt.Printf("%s gets no new requests, and still has %d.\n", subject, left)
		if !*wait {
			return 0
		}
		err = d.wait(path, *timeout)
		if err != nil {
			return fail(1, err)
		}
	}
	fmt.Println(subject, "is drained.")
	return 0
}

// A drain is the addresses that the worker has taken out of an upstream, or of all if that is "".
type drain struct {
	upstream  string
	addresses []string
}

func (d drain) covers(s status.Server) bool { return slices.Contains(d.addresses, s.Address) }

func (d drain) upstreams(r *status.Report) (found []*status.Upstream) {
	for i := range r.Upstreams {
		u := &r.Upstreams[i]
		if (d.upstream == "" || strings.EqualFold(u.Name, d.upstream)) && slices.ContainsFunc(u.Servers, d.covers) {
			found = append(found, u)
		}
	}
	return found
}

func (d drain) describe(r *status.Report) string {
	var names []string
	for _, u := range d.upstreams(r) {
		names = append(names, `"`+u.Name+`"`)
	}
	return strings.Join(d.addresses, ", ") + " of " + strings.Join(names, ", ")
}

func (d drain) warnOfLastServers(r *status.Report) {
	for _, u := range d.upstreams(r) {
		if !slices.ContainsFunc(u.Servers, func(s status.Server) bool { return s.State == status.Up }) {
			fmt.Fprintf(os.Stderr, "warmline: \"%s\" has no server left, so its requests fail; --undo puts this one back\n", u.Name)
		}
	}
}

func (d drain) requestsLeft(r *status.Report) (n int) {
	for _, u := range d.upstreams(r) {
		for _, s := range u.Servers {
			if d.covers(s) {
				n += s.Active + s.Queued
			}
		}
	}
	return n
}

func (d drain) wait(path string, timeout time.Duration) error {
	for began := time.Now(); ; {
		time.Sleep(drainPoll)
		answer, err := control.Ask(path, control.Request{}, control.Timeout)
		if err != nil {
			return err
		}
		left := d.requestsLeft(answer.Report)
		if left == 0 {
			return nil
		}
		if timeout > 0 && time.Since(began) >= timeout {
			return fmt.Errorf("gave up after %v, with %d still running; the server stays drained", timeout, left)
		}
	}
}
