package present

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"hardrace/bench"
	"hardrace/internal/terminal"
	"hardrace/vsa"
)

const mebibyte = 1 << 20

func memory(r *bench.Result) section {
	var columns []column
	for _, variant := range bench.AllVariants {
		columns = append(columns, column{string(variant), colours[variant], func(m bench.Measured) (string, *bench.Ratio) {
			peak := m.Main.Cell(variant).Memory
			if peak == nil && m.Slow.Size == m.Main.Size {
				peak = m.Slow.Cell(variant).Memory
			}
			if peak == nil {
				return "", nil
			}
			return size(peak.Median), plain(peak, mebibyte)
		}})
	}
	return tabulate(r, "Peak memory", "Median of the resident memory of all processes together: for run, the program and the detector. "+
		"Variants that ran at a smaller scale are left out.", "MiB", columns)
}

func traces(r *bench.Result) section {
	var columns []column
	for _, variant := range bench.AllVariants {
		if variant.IsDeployed() {
			columns = append(columns, column{string(variant), colours[variant], func(m bench.Measured) (string, *bench.Ratio) {
				bytes := float64(m.Cell(variant).TraceBytes)
				return size(bytes), point(bytes / mebibyte)
			}})
		}
	}
	columns = append(columns, column{name: "lost", of: func(m bench.Measured) (string, *bench.Ratio) {
		var text string
		var lossy []string
		for _, variant := range bench.AllVariants {
			if cell := m.Cell(variant); len(cell.Losses) > 0 {
				lossy = append(lossy, string(variant))
			} else if cell.Seconds != nil && (variant.IsDeployed() || variant == bench.Run) {
				text = "nothing"
			}
		}
		if len(lossy) > 0 {
			text = "part, in " + english.WordSeries(lossy, "and")
		}
		return text, nil
	}})
	return tabulate(r, "Trace size and loss", "The files that one run of a deployed binary leaves.", "MiB", columns)
}

// ruleColours has blues for the accesses that are recorded, which come first.
var ruleColours = []string{"#023e8a", "#000000", "#0077b6", "#00a6d6", "#7fd3ea", "#c4ecf5", "#009e73", "#8fd19e", "#b5a642", "#e69f00",
	"#f0e442", "#8c564b", "#d55e00", "#cc79a7", "#6a4c93", "#8a8f98"}

// rules shows how the accesses are shared among the rules: as they stand in the code, or as executed.
func rules(r *bench.Result, executed bool) section {
	title, about := "Static trace points by rule", "Instructions that access memory, in all traced modules, by the rule that decides their tracing. "+
		"Only those under \"traced\" have a probe of their own; with --no-prune, all would."
	if executed {
		title, about = "Executed trace points by rule", "How often those instructions ran, as Callgrind counted in the original program at the scale of the slow variants."
	}
	count := func(m bench.Measured, rule string) (ofRule, total uint64) {
		for _, counted := range m.Points.Rules {
			n := counted.Static
			if executed {
				n = counted.Executed
			}
			if total += n; counted.Rule == rule {
				ofRule = n
			}
		}
		return ofRule, total
	}
	columns := []column{{name: "all", of: func(m bench.Measured) (string, *bench.Ratio) {
		if _, total := count(m, ""); total > 0 {
			return humanize.Comma(int64(total)), nil
		}
		return "", nil
	}}}
	// A saved result may have rules that this build lacks.
	var names []string
	for rule := vsa.Traced; rule < vsa.RuleCount; rule++ {
		names = append(names, rule.String())
	}
	for _, m := range r.Workloads {
		for _, counted := range m.Points.Rules {
			if !slices.Contains(names, counted.Rule) {
				names = append(names, counted.Rule)
			}
		}
	}
	for i, name := range names {
		columns = append(columns, column{terminal.Escape(name), ruleColours[i%len(ruleColours)], func(m bench.Measured) (string, *bench.Ratio) {
			n, total := count(m, name)
			if n == 0 {
				return "", nil
			}
			share := 100 * float64(n) / float64(total)
			return fmt.Sprintf("%.1f%%", share), point(share)
		}})
	}
	s := tabulate(r, title, about, "% of accesses", columns)
	s.chart.shape = stackedShares
	return s
}
