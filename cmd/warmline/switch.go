package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"warmline/internal/engine"
	"warmline/internal/process"
	"warmline/internal/tools/compare"
	"warmline/internal/tools/switchover"
)

func runSwitch(args []string) int {
	flags := newFlags("switch", "[--back] [--dry-run] [--nginx PROGRAM] [--log FILE] [--no-compare] [--trial TIME]",
		"Tests and compares the configuration of the running nginx, and puts warmline in its place without closing the ports.\n"+
			"If warmline does not come up healthy, nginx is put back. It exits 1 if it did not switch.")
	o := switchover.Options{Out: os.Stdout}
	back := flags.Bool("back", false, "put nginx back")
	refresh := flags.Bool("refresh", false, "after installing a newer warmline, move a switched server to it; the packages do this")
	noCompare := flags.Bool("no-compare", false, "switch without comparing")
	flags.BoolVar(&o.DryRun, "dry-run", false, "list the steps, and change nothing")
	flags.StringVar(&o.Nginx, "nginx", "", "nginx's `program` (default the one on the PATH)")
	flags.DurationVar(&o.Trial, "trial", 3*time.Second, "`time` for which the new server must stay healthy")
	var logs []string
	flags.Func("log", "access log `file` to take the comparison's requests from; may be repeated", func(path string) error {
		logs = append(logs, path)
		return nil
	})
	switch operands, exit := parseFlags(flags, args); {
	case exit >= 0:
		return exit
	case len(operands) > 0:
		return fail(2, errors.New("switch takes only flags; try warmline switch --help"))
	case o.Trial < 0:
		return fail(2, errors.New("--trial may not be negative"))
	case *back && *refresh:
		return fail(2, errors.New("give either --back or --refresh"))
	case logs != nil && (*back || *refresh || *noCompare):
		return fail(2, errors.New("--log is for the comparison, and these flags make none"))
	case o.Nginx != "" && (*back || *refresh):
		return fail(2, errors.New("--nginx is only for making a switch, which remembers it"))
	case *back:
		o.Action = switchover.Back
	case *refresh:
		o.Action = switchover.Refresh
	case !*noCompare:
		o.Compare = func(ctx context.Context, nginx string, server *process.Options) error {
			return requireAlike(ctx, compare.Options{
				Nginx: nginx, ConfFile: server.Paths().ConfFile, Prefix: cmp.Or(server.Prefix, unusualPrefix(server)), Globals: server.Globals, Logs: logs,
			})
		}
	}
	// A session that breaks off must not leave the switch half made.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := switchover.Run(ctx, o); err != nil {
		return fail(1, err)
	}
	return 0
}

// unusualPrefix returns the prefix that nginx was built with, unless warmline's own is the same.
func unusualPrefix(server *process.Options) string {
	if server.BuiltPrefix == process.DefaultPrefix {
		return ""
	}
	return server.BuiltPrefix
}

func requireAlike(ctx context.Context, o compare.Options) error {
	report, outcome, err := compare.Run(ctx, o)
	if err != nil {
		return fmt.Errorf("cannot compare: %w\nTo switch without comparing, add --no-compare", err)
	}
	fmt.Println(report.Text())
	if outcome != compare.Same {
		return errors.New("warmline would behave differently; if the differences above do not matter, add --no-compare")
	}
	return nil
}

// adoptSwitch gives a server in nginx's place the defaults of that nginx.
func (f *serverFlags) adoptSwitch() error { return switchover.Adopt(&f.Options) }

// defaultPaths returns those of a start without flags.
func defaultPaths(program string) engine.Paths {
	o := process.Options{Program: program}
	_ = switchover.Adopt(&o) // adoptSwitch has reported a failure
	return o.Paths()
}
