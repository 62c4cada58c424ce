package main

import (
	"cmp"
	"fmt"
)

func (l *lab) compareCPU() error {
	t := &table{title: "CPU per request", head: "Case|Load|nginx µs|HAProxy µs|warmline µs|nginx ÷ warmline|Rate, warmline ÷ nginx"}
	c := &chart{file: "cpu.svg", title: "Requests for each second of CPU, nginx = 1", series: []string{"warmline", "HAProxy"}}
	for _, w := range workloads {
		if !l.wanted.MatchString("cpu/" + w.name) {
			continue
		}
		progress("cpu/%s", w.name)
		s := w.setup
		s.Pool = cmp.Or(s.Pool, tunedPool)
		s.Server = cmp.Or(s.Server, pass)
		var err error
		s.Backend, err = l.need(w.backend, false)
		if err != nil {
			return err
		}
		all := []*contender{{program: "nginx", setup: s, load: w.load}, {program: "warmline", setup: s, load: w.load}}
		if s.HAProxy != "" {
			all = append(all, &contender{program: "haproxy", setup: s, load: w.load})
		}
		err = l.faultlessContest(all...)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		theirs, ours, third := all[0], all[1], ""
		bars := []float64{theirs.ratio(cpu, ours)}
		if len(all) > 2 {
			third = fmt.Sprintf("%.1f", all[2].median(cpu))
			bars = append(bars, theirs.ratio(cpu, all[2]))
		}
		l.report.add(t, "%s|%s|%.1f|%s|%.1f|**%.2f**|%.2f", w.name, w.about, theirs.median(cpu), third, ours.median(cpu), bars[0], ours.ratio(rate, theirs))
		l.report.plot(c, w.name, bars...)
	}
	return nil
}

func (l *lab) faultlessContest(contenders ...*contender) error {
	err := l.contest(contenders...)
	for _, c := range contenders {
		if err == nil && c.failed() > 0 {
			err = fmt.Errorf("%s failed %.0f requests", c.program, c.failed())
		}
	}
	return err
}
