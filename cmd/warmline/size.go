package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"warmline/internal/conf"
	"warmline/internal/process"
	"warmline/internal/tools/size"
)

type sizeFlags struct {
	load           size.Load
	setup          size.Setup
	logs           []string
	format, config string
	workers        int
	asJSON         bool
}

func (f *sizeFlags) declare() *flag.FlagSet {
	flags := newFlags("size", "--rps N --latency T [--workers N] [--servers N] | --log FILE [--format FORMAT] [-c FILE]",
		`Recommends "keepalive N" for an upstream block, of nginx or of warmline, from figures or from an access log.`)
	limits := size.DefaultLimits()
	flags.Float64Var(&f.load.Rate, "rps", 0, "requests a second, for the whole block")
	flags.DurationVar(&f.load.Latency, "latency", 0, "mean `time` that a request holds a connection, such as 50ms")
	flags.DurationVar(&f.load.Slowest, "p99", 0, "99th percentile of that `time` (default 3 times the mean)")
	flags.IntVar(&f.load.Burst, "burst", 1, "requests that arrive at the same moment")
	flags.IntVar(&f.workers, "workers", 0, "worker_processes (default 1, or as in the configuration)")
	flags.IntVar(&f.setup.Servers, "servers", 1, "servers in the block")
	flags.Func("log", "access log to replay, plain or gzipped; - is standard input; more `files` may follow", func(path string) error {
		f.logs = append(f.logs, path)
		return nil
	})
	flags.StringVar(&f.format, "format", "", "the log's log_format, or its name in the configuration")
	flags.StringVar(&f.config, "c", "", "configuration `file`, for the format, the workers and the upstream blocks")
	flags.DurationVar(&f.setup.IdleTimeout, "keepalive-timeout", limits.IdleTimeout, "the block's keepalive_timeout")
	flags.IntVar(&f.setup.Requests, "keepalive-requests", limits.Requests, "the block's keepalive_requests")
	flags.IntVar(&f.setup.Ports, "ports", size.DefaultPorts, "local ports for connections to one server")
	flags.IntVar(&f.setup.BackendWorkers, "backend-workers", 0, "connections that one server can serve at once")
	flags.Func("keepalive", "further `sizes` for the table, such as 16,32", func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			n, ok := conf.ParseNumber(text)
			f.setup.Sizes = append(f.setup.Sizes, n)
			if !ok {
				return errors.New("write whole numbers with commas between them")
			}
		}
		return nil
	})
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	return flags
}

func runSize(args []string) int {
	f := &sizeFlags{setup: size.Setup{Workers: 1}}
	operands, status := parseFlags(f.declare(), args)
	if status >= 0 {
		return status
	}
	report, err := f.answer(operands)
	switch {
	case err != nil:
		return fail(2, err)
	case !f.asJSON:
		report.WriteText(os.Stdout)
		return 0
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	err = out.Encode(report)
	if err != nil {
		return fail(2, err)
	}
	return 0
}

func (f *sizeFlags) answer(operands []string) (*size.Report, error) {
	if f.config != "" {
		if err := f.setup.ReadConfig(process.Disk(), f.config); err != nil {
			return nil, err
		}
	}
	f.setup.Workers = cmp.Or(f.workers, f.setup.Workers)
	switch byFigures := f.load != (size.Load{Burst: 1}); {
	case byFigures == (f.logs != nil):
		return nil, errors.New("give either --rps and --latency, or --log; see warmline size --help")
	case byFigures && operands != nil:
		return nil, fmt.Errorf("unexpected argument %q", operands[0])
	case byFigures:
		f.load.Slowest = cmp.Or(f.load.Slowest, 3*f.load.Latency)
		return size.Estimate(f.load, f.setup)
	}
	log, err := size.NewLog(f.setup)
	if err != nil {
		return nil, err
	}
	meter := &progress{shown: term.IsTerminal(int(os.Stderr.Fd()))}
	defer meter.show("")
	for _, path := range append(f.logs, operands...) {
		if err := meter.read(log, path, f.format); err != nil {
			return nil, err
		}
	}
	meter.show("replaying...")
	return log.Replay()
}

// A progress is a line on a terminal that tells how far a file has been read.
type progress struct {
	shown       bool
	name        string
	input       io.Reader
	done, total int64
	last        time.Time
}

func (p *progress) read(log *size.Log, path, format string) (err error) {
	file := os.Stdin
	p.name = "standard input"
	if path != "-" {
		file, err = os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		p.name = path
	}
	p.input = file
	p.done = 0
	p.total = 0
	if info, err := file.Stat(); err == nil {
		p.total = info.Size()
	}
	return log.Read(p.name, p, format)
}

func (p *progress) Read(b []byte) (int, error) {
	n, err := p.input.Read(b)
	p.done += int64(n)
	if p.shown && time.Since(p.last) > 200*time.Millisecond {
		text := fmt.Sprintf("reading %s: %d MB", p.name, p.done>>20)
		p.last = time.Now()
		if p.total > 0 {
			text += fmt.Sprintf(", %d%%", min(100*p.done/p.total, 100))
		}
		p.show(text)
	}
	return n, err
}

func (p *progress) show(text string) {
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K", text)
	}
}
