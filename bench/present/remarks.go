package present

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"hardrace/bench"
)

// remarks says what is missing, failed or was found. Each remark appears once, with all that it holds for.
func remarks(r *bench.Result) section {
	var texts []string
	workloads := map[string][]string{}
	allSame := true
	remarkOn := func(name string) func(subject, text string) {
		return func(subject, text string) {
			if text == "" {
				return
			}
			if text = subject + text; workloads[text] == nil {
				texts = append(texts, text)
			}
			if !slices.Contains(workloads[text], name) {
				workloads[text] = append(workloads[text], name)
			}
		}
	}
	for _, bug := range r.Bugs {
		add := remarkOn(bug.Name)
		add("not measured: ", bug.Missing)
		for _, tally := range bug.Tallies {
			for _, problem := range tally.Problems {
				add(string(tally.Variant)+": ", problem)
				allSame = false
			}
		}
	}
	for _, m := range r.Workloads {
		add := remarkOn(m.Name)
		add("not measured: ", m.Missing)
		add("executions were not counted: ", m.Points.Missing)
		if m.ExitStatus != 0 {
			add("", fmt.Sprint("natively, it exits with status ", m.ExitStatus))
		}
		var races []string
		for _, variant := range bench.AllVariants {
			if n := m.Cell(variant).Races; n > 0 {
				races = append(races, fmt.Sprintf("%d by %s", n, variant))
			}
		}
		for _, c := range m.Budgets.Cells {
			if c.Races > 0 {
				races = append(races, fmt.Sprintf("%d by %s", c.Races, c.Variant))
			}
		}
		add("races or warnings reported: ", strings.Join(races, ", "))
		for _, series := range m.AllSeries() {
			for _, c := range series.Cells {
				add(string(c.Variant)+" is missing: ", c.Missing)
				add(strings.TrimSuffix(string(c.Variant)+" does not count at "+describe(series.Size), " at ")+": ", c.Problem)
				if c.Output != bench.Same && c.Output != bench.Differs {
					add("output: ", string(c.Output))
				}
				allSame = allSame && (c.Output == bench.Same || c.Output == "")
			}
		}
	}
	s := section{Title: "Remarks"}
	if allSame {
		s.Rows = append(s.Rows, []string{"Every run that is shown had the native standard output and exit status."})
	}
	for _, text := range texts {
		if names := workloads[text]; len(names) < len(r.Workloads) || slices.ContainsFunc(r.Bugs, func(b bench.Bug) bool { return b.Name == names[0] }) {
			text = english.WordSeries(names, "and") + ": " + text
		}
		s.Rows = append(s.Rows, []string{text})
	}
	return s
}
