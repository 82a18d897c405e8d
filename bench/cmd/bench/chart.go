package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// The chart has a panel for each row of the calls table, in two columns. Sizes are in pixels.
const (
	margin, headHeight      = 20, 64
	panelWidth, panelHeight = 430, 118
	labelWidth, barLength   = 76, 210
	barHeight, barPitch     = 14, 20
	panelsPerColumn         = 4
)

// chart draws CPU time per call. Each panel has its own linear scale, which starts at zero.
func chart(outcomes []outcome) []byte {
	var svg bytes.Buffer
	width, height := 2*margin+2*panelWidth, headHeight+panelsPerColumn*panelHeight+margin/2
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>Server CPU time per call</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
<text x="%d" y="30" font-size="17" font-weight="bold">Server CPU time per call</text>
<text x="%[3]d" y="48" fill="#59636e">Shorter is better. One core, validation on. Each panel has its own scale.</text>
`, width, height, margin)
	panel := 0
	for _, o := range outcomes {
		if o.table == callsTable {
			drawPanel(&svg, o, margin+panel/panelsPerColumn*panelWidth, headHeight+panel%panelsPerColumn*panelHeight)
			panel++
		}
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func drawPanel(svg *bytes.Buffer, o outcome, x, y int) {
	var figures []float64
	for i, e := range o.entries {
		if e.label != floor.label {
			figures = append(figures, o.samples[i].figure)
		}
	}
	fmt.Fprintf(svg, `<g transform="translate(%d %d)"><text y="14" font-size="13" font-weight="bold">%s</text>`+"\n", x, y, html.EscapeString(o.title))
	for i, figure := range figures {
		colour, weight, note := "#afb8c1", "normal", " ("+number(figure/figures[0])+"×)"
		if i == 0 {
			colour, weight, note = "#0969da", "bold", ""
		}
		top, length := 24+i*barPitch, max(1, barLength*figure/slices.Max(figures))
		fmt.Fprintf(svg, `<g font-weight="%s"><text y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%[2]d">%[10]s</text></g>`+"\n",
			weight, top+11, o.entries[i].label, labelWidth, top, length, barHeight, colour, labelWidth+length+6, o.cell(o.entries[i].label)+note)
	}
	svg.WriteString("</g>\n")
}
