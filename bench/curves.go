package main

import (
	"fmt"
	"slices"
	"strings"
)

// A curveChart has a panel for each kind of overload, with a line for each proxy.
type curveChart struct {
	file   string
	series []string
	panels []curvePanel
}

type curvePanel struct {
	title  string
	curves []curve
}

func (r *report) plotCurves(c *curveChart, panel curvePanel) {
	c.panels = append(c.panels, panel)
	r.curves = c
}

const panelWidth, plotWidth, plotHeight = 210, 150, 140

func (c *curveChart) svg() string {
	var s strings.Builder
	fmt.Fprintf(&s, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="280" font-family="sans-serif" font-size="12">`+"\n", panelWidth*len(c.panels)+20)
	s.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` +
		`<text x="50" y="22" font-size="15" font-weight="bold">Answers a second, by the multiple of capacity that is offered</text>` + "\n")
	for i, name := range c.series {
		fmt.Fprintf(&s, `<rect x="%d" y="36" width="12" height="12" fill="%s"/><text x="%d" y="46">%s</text>`+"\n", 50+150*i, colours[i], 67+150*i, name)
	}
	for i, panel := range c.panels {
		fmt.Fprintf(&s, `<g transform="translate(%d 245)">`+"\n%s</g>\n", 50+panelWidth*i, panel.svg())
	}
	return s.String() + "</svg>\n"
}

// svg draws upwards from the origin.
func (p curvePanel) svg() string {
	var s strings.Builder
	top := 1.0
	for _, c := range p.curves {
		top = max(top, slices.Max(c.served))
	}
	unit := plotWidth / slices.Max(multiples)
	fmt.Fprintf(&s, `<text y="%d" font-weight="bold">%s</text><path d="M0 %dV0H%d" fill="none" stroke="#212529"/>`, -plotHeight-20, p.title, -plotHeight, plotWidth)
	fmt.Fprintf(&s, `<text x="-5" y="%d" text-anchor="end">%.0f</text><text x="-5" y="4" text-anchor="end">0</text>`+"\n", 4-plotHeight, top)
	for _, multiple := range multiples[1:] {
		fmt.Fprintf(&s, `<text x="%.0f" y="16" text-anchor="middle">%g×</text>`, multiple*unit, multiple)
	}
	for i, c := range p.curves {
		points := "0,0"
		for j, rate := range c.served {
			points += fmt.Sprintf(" %.0f,%.0f", multiples[j]*unit, -rate/top*plotHeight)
		}
		fmt.Fprintf(&s, "\n"+`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, points, colours[i])
	}
	return s.String() + "\n"
}
