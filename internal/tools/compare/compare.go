package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/process"
	"warmline/internal/tools/compare/edits"
	"warmline/internal/tools/compare/requests"
	"warmline/internal/tools/compare/side"
	"warmline/internal/tools/compare/site"
)

// A contender is a program with a configuration.
type contender struct {
	*site.Config
	// name is "nginx" or "warmline".
	name, file string
	plan       side.Plan
	facts      side.Facts
}

type comparison struct {
	Options
	old, new *contender
	// edits is nil if both sides have the same file.
	edits   *edits.Set
	list    requests.List
	reached map[*conf.Node]bool
	// uncertified has the names that ACME has given the new side no certificate for.
	uncertified map[string]bool
	findings    findings
	report      Report
}

// Run compares. The error is nil unless the outcome is Failed. The sides are this very program, started again: its
// main function must begin by asking [side.IsSide].
func Run(ctx context.Context, o Options) (*Report, Outcome, error) {
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	c := &comparison{
		Options: o, reached: map[*conf.Node]bool{}, uncertified: map[string]bool{},
		findings: findings{bySymptom: map[symptom]*finding{}},
	}
	for _, step := range []func(context.Context) error{c.load, c.chooseRequests, c.firstRun, c.secondRun} {
		if err := step(ctx); err != nil {
			return nil, Failed, cmp.Or(ctx.Err(), err)
		}
	}
	c.finishReport()
	if c.findings.overflowed && c.report.Outcome() == Same {
		return nil, Failed, fmt.Errorf("more than %d things vary from run to run, which may hide a difference", maxFindings)
	}
	return &c.report, c.report.Outcome(), nil
}

func (c *comparison) load(context.Context) (err error) {
	if c.Nginx == "" && c.With == "" {
		return errors.New("give --nginx PROGRAM or --with FILE; see warmline compare --help")
	}
	c.old, err = c.loadContender(c.Nginx, c.ConfFile)
	if err != nil {
		return err
	}
	if c.With == "" {
		c.new = &contender{Config: c.old.Config, name: "warmline", file: c.old.file, plan: c.old.plan}
		c.new.plan.Program, err = os.Executable()
		return err
	}
	file, err := filepath.Abs(c.With)
	if err != nil {
		return err
	}
	c.new, err = c.loadContender(c.Nginx, file)
	if err != nil {
		return err
	}
	c.edits = edits.Between(c.old.Main, c.new.Main)
	return nil
}

// loadContender takes "" for warmline.
func (c *comparison) loadContender(nginx, file string) (*contender, error) {
	paths := (&process.Options{ConfFile: file, Prefix: c.Prefix}).Paths()
	config, err := site.Load(process.Disk(), paths, c.Globals)
	if err != nil {
		return nil, err
	}
	one := &contender{Config: config, name: "warmline", file: paths.ConfFile}
	one.plan = side.Plan{Args: []string{"-c", paths.ConfFile}, Needs: config.Needs(), Patience: patience}
	if c.Prefix != "" {
		one.plan.Prefix = paths.Prefix
		one.plan.Args = append(one.plan.Args, "-p", paths.Prefix+"/")
	}
	if c.Globals != "" {
		one.plan.Args = append(one.plan.Args, "-g", c.Globals)
	}
	if nginx == "" {
		one.plan.Program, err = os.Executable()
		return one, err
	}
	one.name = "nginx"
	one.plan.Program, err = exec.LookPath(nginx)
	return one, err
}

func (c *comparison) chooseRequests(ctx context.Context) error {
	c.list.AddConfig(c.old.Config)
	if c.edits != nil {
		c.list.AddConfig(c.new.Config)
	}
	if c.Logs == nil {
		return nil
	}
	sampler := requests.NewSampler(&c.list, c.old.Config)
	for _, name := range c.Logs {
		if err := c.readLog(ctx, sampler, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	c.report.Log = &LogSummary{Lines: sampler.Lines, Skipped: sampler.Skipped, Kinds: sampler.Kinds}
	if sampler.Kinds >= requests.MaxKinds {
		c.note("The log has over %d kinds of request. Of the rest, one was taken for each location and method.", requests.MaxKinds)
	}
	return nil
}

func (c *comparison) readLog(ctx context.Context, sampler *requests.Sampler, name string) (err error) {
	file := os.Stdin
	if name != "-" {
		file, err = os.Open(name)
		if err != nil {
			return errors.Unwrap(err)
		}
		defer file.Close()
	}
	return sampler.Read(name, readerFunc(func(b []byte) (int, error) {
		c.Progress(fmt.Sprintf("reading %s: %d lines", name, sampler.Lines))
		n, err := file.Read(b)
		return n, cmp.Or(ctx.Err(), err)
	}), c.Format)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

func (c *comparison) note(format string, args ...any) {
	c.report.Notes = append(c.report.Notes, fmt.Sprintf(format, args...))
}

func (one *contender) String() string {
	version := cmp.Or(map[string]string{"warmline": process.Version}[one.name], one.facts.Version)
	return strings.TrimSpace(one.name+" "+version) + " with " + one.file
}

func (c *comparison) finishReport() {
	r := &c.report
	r.Old = c.old.String()
	r.New = c.new.String()
	r.Requests = len(c.list.All)
	r.Differences = c.findings.differences(c.list.All, c.edits == nil)
	r.Unreached = []Place{}
	listed := map[Place]bool{}
	for _, server := range c.new.Servers {
		for _, l := range server.All {
			if place := placeOf(l.Node); !c.reached[l.Node] && !listed[place] {
				listed[place] = true
				r.Unreached = append(r.Unreached, place)
			}
		}
	}
	if unsteady := c.findings.unsteady(); unsteady != nil {
		c.note("Ignored, since they vary from run to run: %s.", some(unsteady))
	}
	if c.findings.overflowed {
		c.note("There are more differences than were kept.")
	}
	if c.edits != nil && len(c.edits.All) > 0 && len(r.Differences) == 0 {
		var places []Place
		for _, n := range c.edits.All {
			places = append(places, placeOf(n))
		}
		c.note("No request showed an effect of these edits: %s.", somePlaces(places))
	}
	if len(c.uncertified) > 0 {
		c.note("A comparison orders no certificate, and none is stored, so handshakes were refused for %s.", some(slices.Sorted(maps.Keys(c.uncertified))))
	}
	if c.new.Uses("stream", "mail") {
		c.note("Only the http block is compared.")
	}
	if missing := c.new.facts.Missing; missing != nil {
		c.note("Neither side could see %s.", some(missing))
	}
	r.Notes = append([]string{}, r.Notes...)
}
