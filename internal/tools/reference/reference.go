// Package reference writes docs/directives.md from the directive tables.
// To bring the page up to date: go test ./internal/tools/reference -update
package reference

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/process"
)

const intro = `# Directives

This page is generated from the directive tables. Every directive is implemented, or is accepted and has no
effect here, or is not supported and stops ` + "`warmline -t`" + `. Meanings are nginx's, as
[its manual](https://nginx.org/en/docs/) gives them, apart from [the differences](differences.md).
` + "`include file | mask;`" + ` may stand in any block. A refused block's own directives are refused with it.
`

// Page returns the whole page.
func Page() string {
	b := process.NewBuilder(engine.NewRuntime(nil), engine.Env{})
	byModule := map[string][]*conf.Entry{}
	for _, e := range b.Schema.Entries() {
		byModule[e.Module] = append(byModule[e.Module], e)
	}
	var page, refusals strings.Builder
	page.WriteString(intro)
	for _, module := range slices.Sorted(maps.Keys(byModule)) {
		entries := byModule[module]
		slices.SortStableFunc(entries, func(x, y *conf.Entry) int { return cmp.Compare(x.Name, y.Name) })
		writeModule(&page, module, entries)
		for _, row := range byReason(entries, conf.Unsupported) {
			fmt.Fprintf(&refusals, "| %s | %s\n", module, row)
		}
	}
	fmt.Fprintf(&page, "\n## Not supported\n\n| Module | Directives | What to do |\n|---|---|---|\n%s", &refusals)
	writeVariables(&page, b)
	return page.String()
}

func writeModule(page *strings.Builder, module string, entries []*conf.Entry) {
	var rows strings.Builder
	for _, e := range entries {
		if e.Support == conf.Implemented {
			fmt.Fprintf(&rows, "| %s | %s | %s | %s |\n", code(e.Usage()), code(e.Default), e.In, cell(e.Doc))
		}
	}
	inert := byReason(entries, conf.WithoutEffect)
	if rows.Len() > 0 || inert != nil {
		fmt.Fprintf(page, "\n## %s\n", module)
	}
	if rows.Len() > 0 {
		fmt.Fprintf(page, "\n| Directive | Default | Context | Meaning |\n|---|---|---|---|\n%s", &rows)
	}
	if inert != nil {
		fmt.Fprintf(page, "\n| Without effect | Why |\n|---|---|\n| %s\n", strings.Join(inert, "\n| "))
	}
}

// byReason returns the last two cells of a row for each reason that entries share.
func byReason(entries []*conf.Entry, support conf.Support) (rows []string) {
	names := map[string][]string{}
	for _, e := range entries {
		if e.Support == support {
			names[e.Doc] = append(names[e.Doc], code(e.Name))
		}
	}
	for reason, sharing := range names {
		rows = append(rows, fmt.Sprintf("%s | %s |", strings.Join(sharing, ", "), cell(reason)))
	}
	slices.Sort(rows)
	return rows
}

func cell(text string) string { return strings.ReplaceAll(text, "|", `\|`) }

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + cell(text) + "`"
}
