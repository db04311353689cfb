// Package present shows a bench.Result as text, as a page of charts or as an image.
package present

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"hardrace/bench"
	"hardrace/internal/terminal"
)

// section is one topic. Text shows all of it but the chart.
type section struct {
	Title, About string
	Header       []string
	Rows         [][]string
	chart        *chart
}

// chart has a value for each series and category, or nil.
type chart struct {
	unit       string
	shape      shape
	categories []string
	series     []series
}

type shape int

const (
	logBars shape = iota
	linearBars
	stackedShares
	lines
)

type series struct {
	name, colour string
	values       []*bench.Ratio
}

var colours = map[bench.Variant]string{
	bench.Native: "#8a8f98", bench.NoPrune: "#8ecae6", bench.Pruned: "#0072b2", bench.PTWrite: "#6a4c93", bench.Run: "#009e73",
	bench.ThreadSanitizer: "#e69f00", bench.Helgrind: "#d55e00", bench.DRD: "#cc79a7",
}

// point is a value that has no interval.
func point(value float64) *bench.Ratio {
	if value <= 0 {
		return nil
	}
	return &bench.Ratio{Estimate: bench.Estimate{Median: value, Low: value, High: value}}
}

// plain is a value that has nothing to be compared with.
func plain(e *bench.Estimate, unit float64) *bench.Ratio {
	if e == nil || e.Low <= 0 {
		return nil
	}
	return &bench.Ratio{Estimate: bench.Estimate{Median: e.Median / unit, Low: e.Low / unit, High: e.High / unit, Confidence: e.Confidence}}
}

// column is one fact about each workload: its text, and its value for the chart.
type column struct {
	name, colour string
	of           func(bench.Measured) (string, *bench.Ratio)
}

// tabulate makes a row and a category of each workload, and leaves out what is empty.
func tabulate(r *bench.Result, title, about, unit string, columns []column) section {
	s := section{Title: title, About: about, Header: []string{"workload"}, chart: &chart{unit: unit}}
	has := func(c column, m bench.Measured) bool { text, _ := c.of(m); return text != "" }
	var workloads []bench.Measured
	for _, m := range r.Workloads {
		if slices.ContainsFunc(columns, func(c column) bool { return has(c, m) }) {
			workloads, s.Rows = append(workloads, m), append(s.Rows, []string{m.Name})
			s.chart.categories = append(s.chart.categories, m.Name)
		}
	}
	for _, c := range columns {
		if !slices.ContainsFunc(workloads, func(m bench.Measured) bool { return has(c, m) }) {
			continue
		}
		s.Header = append(s.Header, c.name)
		charted := series{name: c.name, colour: c.colour}
		for i, m := range workloads {
			text, value := c.of(m)
			s.Rows[i], charted.values = append(s.Rows[i], text), append(charted.values, value)
		}
		s.chart.add(charted)
	}
	return s
}

func (c *chart) add(s series) {
	if slices.ContainsFunc(s.values, func(v *bench.Ratio) bool { return v != nil }) {
		c.series = append(c.series, s)
	}
}

// number has three significant digits, or is whole.
func number(x float64) string {
	if x <= 0 {
		return "0"
	}
	return fmt.Sprintf("%.*f", max(0, 2-int(math.Floor(math.Log10(x)))), x)
}

func interval(e bench.Estimate) string {
	if e.Confidence == 0 {
		return number(e.Median)
	}
	return fmt.Sprintf("%s (%s-%s)", number(e.Median), number(e.Low), number(e.High))
}

func ratio(r *bench.Ratio) string {
	switch {
	case r == nil:
		return ""
	case r.WithinNoise:
		return "~" + interval(r.Estimate)
	}
	return interval(r.Estimate)
}

func size(bytes float64) string {
	if bytes <= 0 {
		return ""
	}
	return humanize.IBytes(uint64(bytes))
}

func describe(size bench.Size) string {
	var parts []string
	if size.Threads != 0 {
		parts = append(parts, threads(size.Threads))
	}
	if size.Scale != 0 {
		parts = append(parts, fmt.Sprint("scale ", size.Scale))
	}
	return strings.Join(parts, ", ")
}

func threads(n int) string { return english.Plural(n, "thread", "") }

func heading(r *bench.Result) string {
	return terminal.Escape(fmt.Sprintf("hardrace %s on %s; measuring took %.0f s.", r.Hardrace, r.Host, r.Seconds))
}

// sections returns those that have rows, with all that a terminal would act on or hide spelt out.
func sections(r *bench.Result) []section {
	all := []section{budgetOverhead(r), detection(r), budgetDetails(r), overhead(r), againstPeers(r), memory(r), traces(r), stages(r), rules(r, false), rules(r, true), scaling(r), remarks(r)}
	all = slices.DeleteFunc(all, func(s section) bool { return len(s.Rows) == 0 })
	for _, s := range all {
		texts := append([][]string{s.Header}, s.Rows...)
		if s.chart != nil {
			texts = append(texts, s.chart.categories)
		}
		for _, row := range texts {
			for i := range row {
				row[i] = terminal.Escape(row[i])
			}
		}
	}
	return all
}
