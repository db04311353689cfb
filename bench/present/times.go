package present

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"hardrace/bench"
)

const noiseKey = "A ~ or a pale bar marks a difference that is within noise."

func larger(a, b bench.Size) bench.Size {
	return bench.Size{Threads: max(a.Threads, b.Threads), Scale: max(a.Scale, b.Scale)}
}

// rounds says how one series was measured.
func rounds(native bench.Cell, size bench.Size) string {
	text := english.Plural(len(native.Samples), "round", "")
	if size := describe(size); size != "" {
		text += " at " + size
	}
	if confidence := native.Seconds.Confidence; confidence > 0 {
		return text + fmt.Sprintf(", with %.0f%% confidence intervals", 100*confidence)
	}
	return text + ", which cannot tell a difference from noise"
}

// method says how each kind of series was measured.
func method(r *bench.Result) string {
	var sentences []string
	for _, isSlow := range []bool{false, true} {
		var size bench.Size
		var names []string
		var native bench.Cell
		for _, m := range r.Workloads {
			s := m.Main
			if isSlow {
				s = m.Slow
			}
			if cell := s.Cell(bench.Native); cell.Seconds != nil {
				native, size = cell, larger(size, s.Size)
			}
			for _, c := range s.Cells {
				if isSlow && c.Seconds != nil && m.Main.Cell(c.Variant).Variant == "" && !slices.Contains(names, string(c.Variant)) {
					names = append(names, string(c.Variant))
				}
			}
		}
		if native.Seconds == nil || isSlow && len(names) == 0 {
			continue
		}
		text := rounds(native, size)
		if isSlow {
			text = fmt.Sprintf("For %s, against runs of the same size: %s", english.WordSeries(names, "and"), text)
		}
		sentences = append(sentences, text+".")
	}
	return strings.Join(sentences, " ")
}

func overhead(r *bench.Result) section {
	columns := []column{{name: "native, s", of: func(m bench.Measured) (string, *bench.Ratio) {
		if seconds := m.Cell(bench.Native).Seconds; seconds != nil {
			return interval(*seconds), nil
		}
		return "", nil
	}}}
	for _, variant := range bench.AllVariants[1:] {
		columns = append(columns, column{string(variant), colours[variant], func(m bench.Measured) (string, *bench.Ratio) {
			cell := m.Cell(variant)
			if cell.Problem != "" {
				return "see remarks", nil
			}
			return ratio(cell.OverNative), cell.OverNative
		}})
	}
	s := tabulate(r, "Overhead", "Median wall time over native. "+method(r)+" "+noiseKey, "times native", columns)
	s.addMeans(r, func(mean bench.Mean, name string) bool {
		return mean.Over == bench.Native && string(mean.Variant) == name
	})
	return s
}

func againstPeers(r *bench.Result) section {
	var columns []column
	for _, variant := range bench.AllVariants {
		columns = append(columns, column{"run / " + string(variant), colours[variant], func(m bench.Measured) (string, *bench.Ratio) {
			return ratio(m.Cell(variant).RunOver), m.Cell(variant).RunOver
		}})
	}
	s := tabulate(r, "Against other detectors", "Wall time of hardrace run over the other tool's, at the same size. Below 1, hardrace is faster.", "ratio", columns)
	s.addMeans(r, func(mean bench.Mean, name string) bool { return name == "run / "+string(mean.Over) })
	return s
}

// addMeans adds a row and a category for each group's geometric means.
func (s *section) addMeans(r *bench.Result, isFor func(mean bench.Mean, column string) bool) {
	if len(s.Rows) < 2 {
		return
	}
	for _, group := range r.Groups() {
		find := func(column string) (*bench.Ratio, int) {
			for _, mean := range r.Means {
				if mean.Group == group && isFor(mean, column) {
					return &mean.Ratio, mean.Workloads
				}
			}
			return nil, 0
		}
		row := []string{strings.TrimSuffix("geo. mean, "+group, ", ")}
		for _, name := range s.Header[1:] {
			text := ""
			if mean, n := find(name); mean != nil {
				text = fmt.Sprintf("%s of %d", ratio(mean), n)
			}
			row = append(row, text)
		}
		s.Rows, s.chart.categories = append(s.Rows, row), append(s.chart.categories, row[0])
		for i, charted := range s.chart.series {
			mean, _ := find(charted.name)
			s.chart.series[i].values = append(charted.values, mean)
		}
	}
}

func stages(r *bench.Result) section {
	stage := func(name, colour string, variant bench.Variant, seconds func(bench.Cell) float64) column {
		return column{name, colour, func(m bench.Measured) (string, *bench.Ratio) {
			if value := point(seconds(m.Cell(variant))); value != nil {
				return number(value.Median), point(1000 * value.Median)
			}
			return "", nil
		}}
	}
	median := func(c bench.Cell) float64 { return cmp.Or(c.Seconds, &bench.Estimate{}).Median }
	return tabulate(r, "Time per stage", "Seconds. Instrumenting includes static analysis and libraries, and is done once. Detecting includes decoding. "+
		"The run variant records and detects at the same time.", "milliseconds", []column{
		stage("instrument", "#6a4c93", bench.Pruned, func(c bench.Cell) float64 { return c.InstrumentSeconds }),
		stage("record", colours[bench.Pruned], bench.Pruned, median),
		stage("detect", "#e69f00", bench.Pruned, func(c bench.Cell) float64 { return c.DetectSeconds }),
		stage("run", colours[bench.Run], bench.Run, median),
	})
}

func scaling(r *bench.Result) section {
	s := section{Title: "Scaling with threads", Header: []string{"workload", "variant"}, chart: &chart{unit: "times native", shape: lines},
		About: "Wall time over native with as many threads. The chart has geometric means over the workloads that were measured with every number."}
	byThreads := make([]map[int]bench.Series, len(r.Workloads))
	var counts []int
	for i, m := range r.Workloads {
		byThreads[i] = map[int]bench.Series{}
		for _, other := range m.Scaling {
			byThreads[i][other.Threads], byThreads[i][m.Main.Threads] = other, m.Main
		}
		counts = slices.AppendSeq(counts, maps.Keys(byThreads[i]))
	}
	slices.Sort(counts)
	counts = slices.Compact(counts)
	for _, n := range counts {
		s.Header, s.chart.categories = append(s.Header, threads(n)), append(s.chart.categories, threads(n))
	}
	complete := map[bench.Variant][][]*bench.Ratio{}
	for i, m := range r.Workloads {
		for _, variant := range bench.AllVariants {
			row := []string{m.Name, string(variant)}
			var values []*bench.Ratio
			for _, n := range counts {
				value := byThreads[i][n].Cell(variant).OverNative
				if row = append(row, ratio(value)); value != nil {
					values = append(values, value)
				}
			}
			if len(values) > 1 {
				s.Rows = append(s.Rows, row)
			}
			if len(values) > 1 && len(values) == len(counts) {
				complete[variant] = append(complete[variant], values)
			}
		}
	}
	for _, variant := range bench.AllVariants {
		if complete[variant] == nil {
			continue
		}
		row, means := []string{"geo. mean", string(variant)}, series{name: string(variant), colour: colours[variant]}
		for i := range counts {
			var ratios []*bench.Ratio
			for _, values := range complete[variant] {
				ratios = append(ratios, values[i])
			}
			mean := bench.GeometricMean(ratios)
			row, means.values = append(row, ratio(mean)), append(means.values, mean)
		}
		if s.chart.add(means); len(complete[variant]) > 1 {
			s.Rows = append(s.Rows, row)
		}
	}
	return s
}
