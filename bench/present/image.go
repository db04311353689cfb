package present

import (
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strings"

	"hardrace/bench"
	"hardrace/internal/terminal"
)

// The image's layout, in pixels.
const (
	imageWidth          = 760
	plotLeft, plotRight = 170, 735
	plotTop             = 62
	rowHeight           = 17
	legendStep          = 80
	maxLabel            = 24 // characters
)

// Image writes the overhead chart as a small SVG file: a row for each workload, and
// a dot for each variant. Unlike the page it has no script, so a README can show it.
func Image(w io.Writer, r *bench.Result) error {
	c := overhead(r).chart
	if len(c.series) == 0 {
		return errors.New("no variant that the image shows was measured beside native; budgets are charted on the html page")
	}
	low, high := 1.0, 2.0
	for _, s := range c.series {
		for _, value := range slices.DeleteFunc(slices.Clone(s.values), func(v *bench.Ratio) bool { return v == nil }) {
			low, high = min(low, value.Low), max(high, value.High)
		}
	}
	x := func(value float64) float64 {
		return plotLeft + (plotRight-plotLeft)*math.Log(value/low)/math.Log(high/low)
	}
	bottom := plotTop + rowHeight*len(c.categories)

	var svg strings.Builder
	add := func(element string) { svg.WriteString(element + "\n") }
	add(fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`, imageWidth, bottom+26))
	add(`<rect width="100%" height="100%" fill="#fff"/>`)
	add(`<text x="12" y="22" font-size="14" font-weight="bold">Wall time over native: medians and confidence intervals</text>`)
	for decade := math.Pow(10, math.Floor(math.Log10(low))); decade <= high; decade *= 10 {
		for _, tick := range []float64{decade, 2 * decade, 5 * decade} {
			if low <= tick && tick <= high {
				add(fmt.Sprintf(`<path d="M%.1f %dV%d" stroke="#d0d4d9"/><text x="%[1]f" y="%[4]d" text-anchor="middle">%.4g×</text>`, x(tick), plotTop, bottom, bottom+16, tick))
			}
		}
	}
	for i, name := range c.categories {
		y := plotTop + rowHeight*i + rowHeight/2
		label := html.EscapeString(fmt.Sprintf("%.*s", maxLabel, terminal.Escape(name)))
		add(fmt.Sprintf(`<path d="M%d %dH%d" stroke="#eef0f2"/><text x="%d" y="%d" text-anchor="end">%s</text>`, plotLeft, y, plotRight, plotLeft-10, y+4, label))
	}
	for i, s := range c.series {
		add(fmt.Sprintf(`<circle cx="%d" cy="43" r="4.5" fill="%s"/><text x="%d" y="47">%s</text>`, plotLeft+legendStep*i, s.colour, plotLeft+legendStep*i+9, s.name))
		for row, value := range s.values {
			if value == nil {
				continue
			}
			y, fill := plotTop+rowHeight*row+rowHeight/2, s.colour
			if value.WithinNoise {
				fill = "#fff"
			}
			add(fmt.Sprintf(`<g stroke="%s" stroke-width="1.5"><path d="M%.1f %dH%.1f"/><circle cx="%.1f" cy="%[3]d" r="3.5" fill="%[6]s"/></g>`,
				s.colour, x(value.Low), y, x(value.High), x(value.Median), fill))
		}
	}
	add("</svg>")
	_, err := io.WriteString(w, svg.String())
	return err
}
