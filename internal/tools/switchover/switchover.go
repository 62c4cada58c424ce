// Package switchover is "warmline switch": it puts warmline in the place of nginx's program, and back.
//
// The program becomes a link to warmline, so units, init scripts, certbot and logrotate need no change.
// The running server is replaced by a binary upgrade, which passes the listeners on and can be taken back.
package switchover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"warmline/internal/process"
)

// An Action is what to do.
type Action int

// The actions.
const (
	Forward Action = iota
	Back
	// Refresh keeps a switch, and moves the running server to the warmline that is installed now.
	Refresh
)

// Options are the command's flags.
type Options struct {
	Action Action
	DryRun bool
	// Nginx is nginx's program, or "" for the one on the PATH.
	Nginx string
	// Trial is how long the new server must stay healthy before the old one is let go.
	Trial time.Duration
	// Compare fails if nginx and warmline treat the server's configuration differently. It may be nil.
	Compare func(ctx context.Context, nginx string, server *process.Options) error
	Out     io.Writer
}

// A step is one line of --dry-run.
type step struct {
	what string
	do   func(context.Context) error
	// undo, if set, is called when this step or a later one fails.
	undo func() error
	// settles tells that nothing can be taken back once it is done, so an interrupt is then ignored.
	settles bool
}

// A plan is what an action will do, and what to say once it has.
type plan struct {
	steps   []step
	outcome string
}

func (p *plan) add(s ...step) { p.steps = append(p.steps, s...) }

// Run carries the action out. If a step fails or ctx ends, it takes the earlier ones back.
func Run(ctx context.Context, o Options) error {
	if os.Geteuid() != 0 {
		return errors.New("switch needs root; try it with sudo")
	}
	if !o.DryRun {
		unlock, err := lock()
		if err != nil {
			return err
		}
		defer unlock()
	}
	r, err := readRecord(recordFile)
	if err != nil {
		return err
	}
	var p *plan
	switch {
	case o.Action == Forward:
		p, err = o.planForward(r)
	case r == nil:
		p = &plan{outcome: "There is no switch in force."}
	case o.Action == Back:
		p, err = o.planBack(r)
	default:
		p, err = o.planRefresh(r)
	}
	if err != nil {
		return err
	}
	return p.run(ctx, o.Out, o.DryRun)
}

func (p *plan) run(ctx context.Context, out io.Writer, dry bool) error {
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(out, format+"\n", args...) } // a lost terminal must not stop it
	settled := false
	for i, s := range p.steps {
		say("%d. %s", i+1, s.what)
		if dry {
			continue
		}
		err := s.do(ctx)
		settled = settled || s.settles
		if err == nil && !settled {
			err = context.Cause(ctx)
		}
		if err != nil {
			return takeBack(p.steps[:i+1], err)
		}
	}
	if dry && len(p.steps) > 0 {
		say("This was a dry run: nothing was changed.")
	} else {
		say("%s", p.outcome)
	}
	return nil
}

func takeBack(steps []step, cause error) error {
	var failures error
	for _, s := range slices.Backward(steps) {
		if s.undo != nil {
			failures = errors.Join(failures, s.undo())
		}
	}
	if failures != nil {
		return fmt.Errorf("%w\nNot everything could be put back: %w", cause, failures)
	}
	return fmt.Errorf("%w\nEverything is as it was before.", cause) //nolint:staticcheck // it is the command's last line
}

func (o *Options) planForward(earlier *record) (*plan, error) {
	r, err := o.recordFor(earlier)
	if err != nil {
		return nil, err
	}
	s, err := findServer(r)
	switch {
	case err != nil:
		return nil, err
	case r.inForce() && (s == nil || s.kind == warmline):
		return &plan{outcome: r.Program + " is warmline already."}, nil
	case s != nil && s.kind == warmline:
		return nil, fmt.Errorf("process %d is warmline already, but not through this command; put nginx back as it was replaced, and try again", s.pid)
	}
	options := r.optionsOf(s)
	p := &plan{outcome: r.Program + ` is warmline now. "warmline switch --back" undoes that.`}
	p.add(step{what: "Test " + options.Paths().ConfFile + " with warmline", do: func(context.Context) error {
		if process.Test(options, true, nil) != 0 {
			return errors.New(`warmline cannot run this configuration; "warmline check" lists every obstacle`)
		}
		return nil
	}})
	if o.Compare != nil {
		p.add(step{what: "Compare what nginx and warmline do with it, in isolation", do: func(ctx context.Context) error {
			return o.Compare(ctx, r.nginx(), options)
		}})
	}
	if !r.inForce() {
		p.add(r.installSteps()...)
	}
	if !r.Diverted {
		p.outcome += "\ndpkg does not own that file, so an upgrade of nginx will overwrite it. Switch again after one."
	}
	return p, o.addHandover(p, s, warmline, r.Warmline)
}

func (o *Options) planBack(r *record) (*plan, error) {
	s, err := findServer(r)
	if err != nil {
		return nil, err
	}
	p := &plan{outcome: r.Program + " is nginx again."}
	serves := s != nil && s.kind == warmline
	switch {
	case !exists(r.nginx()) && serves:
		return nil, fmt.Errorf("%s is gone; install nginx again, or stop the server first", r.nginx())
	case !exists(r.nginx()):
		p.outcome = "The switch is undone. nginx is not installed."
	case serves:
		p.add(step{what: "Test " + s.options.Paths().ConfFile + " with nginx", do: func(ctx context.Context) error {
			return testWithNginx(ctx, r.nginx(), s)
		}})
	}
	if r.inForce() {
		p.add(step{what: "Put nginx back at " + r.Program, do: ignoringContext(r.placeNginx), undo: r.placeWarmline})
	}
	if serves {
		err = o.addHandover(p, s, nginx, r.Program)
	}
	// nginx serves by now, so a failure to tidy up must take nothing back.
	p.add(step{what: "Remove what the switch had stored", settles: true, do: func(context.Context) error {
		if err := r.forget(); err != nil {
			p.outcome += fmt.Sprintf("\nRun this again to tidy up, which failed: %v", err)
		}
		return nil
	}})
	return p, err
}

func (o *Options) planRefresh(r *record) (*plan, error) {
	s, err := findServer(r)
	if err != nil {
		return nil, err
	}
	if !r.inForce() || s == nil || s.kind != warmline || s.pid.runs(r.Warmline) {
		return &plan{outcome: "No older warmline runs in nginx's place."}, nil
	}
	p := &plan{outcome: "The installed warmline serves now."}
	return p, o.addHandover(p, s, warmline, r.Warmline)
}

// addHandover adds the steps that replace s, if it runs, with the program.
func (o *Options) addHandover(p *plan, s *server, next kind, program string) error {
	if s == nil {
		p.outcome += "\nNo server of root's was running, and none was started."
		return nil
	}
	h, err := newHandover(s, next, program, o.Trial)
	if err == nil {
		p.add(h.steps()...)
	}
	return err
}

func testWithNginx(ctx context.Context, program string, s *server) error {
	test := exec.CommandContext(ctx, program, append(s.flags.words(), "-t", "-q")...)
	test.Dir = s.pid.path("cwd")
	out, err := test.CombinedOutput()
	if err != nil {
		return fmt.Errorf("nginx cannot run this configuration (%w); remove what only warmline knows, or stop the server first:\n%s", err, printable(out))
	}
	return nil
}

func ignoringContext(do func() error) func(context.Context) error {
	return func(context.Context) error { return do() }
}
