package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A table's head and rows have "|" between their cells.
type table struct {
	title, head string
	rows        []string
	// detail tables follow the others.
	detail bool
}

// A chart has a group of bars for each label, and a line at 1.
type chart struct {
	file, title    string
	series, labels []string
	values         [][]float64
}

var colours = []string{"#d9480f", "#868e96"}

type report struct {
	setting string
	tables  []*table
	charts  []*chart
	curves  *curveChart
}

func (r *report) add(t *table, format string, args ...any) {
	t.rows = append(t.rows, fmt.Sprintf(format, args...))
	if len(t.rows) == 1 {
		r.tables = append(r.tables, t)
	}
}

func (r *report) plot(c *chart, label string, values ...float64) {
	c.labels = append(c.labels, label)
	c.values = append(c.values, values)
	if len(c.labels) == 1 {
		r.charts = append(r.charts, c)
	}
}

func (r *report) write(dir string) error {
	text := "# Results\n\nWritten by `go run ./bench`. " + r.setting + "\n"
	for _, detail := range []bool{false, true} {
		for _, t := range r.tables {
			if t.detail == detail {
				text += t.markdown()
			}
		}
	}
	fmt.Print(text)
	errs := []error{os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "results.md"), []byte(text), 0o644)}
	for _, c := range r.charts {
		errs = append(errs, os.WriteFile(filepath.Join(dir, c.file), []byte(c.svg()), 0o644))
	}
	if c := r.curves; c != nil {
		errs = append(errs, os.WriteFile(filepath.Join(dir, c.file), []byte(c.svg()), 0o644))
	}
	progress("the results are in %s", dir)
	return errors.Join(errs...)
}

func (t *table) markdown() string {
	text := "\n## " + t.title + "\n\n"
	for _, row := range append([]string{t.head, strings.Repeat("---|", strings.Count(t.head, "|")) + "---"}, t.rows...) {
		text += "| " + strings.ReplaceAll(row, "|", " | ") + " |\n"
	}
	return text
}

func (c *chart) svg() string {
	const width, left, top, pitch, bar = 680, 100, 64, 30, 12
	height, unit := top+pitch*len(c.labels)+12, (width-left-50)/max(1, slices.Max(slices.Concat(c.values...)))
	var s strings.Builder
	fmt.Fprintf(&s, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`+"\n", width, height)
	fmt.Fprintf(&s, `<rect width="100%%" height="100%%" fill="#fff"/><text x="%d" y="22" font-size="15" font-weight="bold">%s</text>`+"\n", left, c.title)
	for i, name := range c.series {
		fmt.Fprintf(&s, `<rect x="%d" y="36" width="12" height="12" fill="%s"/><text x="%d" y="46">%s</text>`+"\n", left+150*i, colours[i], left+150*i+17, name)
	}
	fmt.Fprintf(&s, `<path d="M%.0f %dV%d" stroke="#212529" stroke-dasharray="3"/>`+"\n", left+unit, top-8, height-10)
	for row, label := range c.labels {
		fmt.Fprintf(&s, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, top+pitch*row+bar+2, label)
		for i, value := range c.values[row] {
			y := top + pitch*row + bar*i
			fmt.Fprintf(&s, `<rect x="%d" y="%d" width="%.0f" height="%d" fill="%s"/><text x="%.0f" y="%d" font-size="11">%.2f</text>`,
				left, y, value*unit, bar-1, colours[i], left+max(value, 1)*unit+4, y+bar-2, value)
		}
		s.WriteString("\n")
	}
	return s.String() + "</svg>\n"
}
