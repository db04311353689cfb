package present

import (
	"fmt"
	"slices"

	"hardrace/bench"
)

// percent shows how far a ratio is above 1, or with a sign of -1 how far below.
func percent(r *bench.Ratio, sign float64) *bench.Ratio {
	if r == nil {
		return nil
	}
	above := func(x float64) float64 { return 100 * sign * (x - 1) }
	shown := *r
	shown.Median, shown.Low, shown.High = above(r.Median), min(above(r.Low), above(r.High)), max(above(r.Low), above(r.High))
	return &shown
}

func signed(p *bench.Ratio) string {
	if p == nil {
		return ""
	}
	text := fmt.Sprintf("%+.2f%%", p.Median)
	if p.Confidence > 0 {
		text += fmt.Sprintf(" (%+.2f to %+.2f)", p.Low, p.High)
	}
	if p.WithinNoise {
		text = "~" + text
	}
	return text
}

func budgetOverhead(r *bench.Result) section {
	s := section{Title: "Overhead against the budget", Header: []string{"budget", "workloads"}, chart: &chart{unit: "% over native", shape: linearBars}}
	costs := []series{{name: "wall time", colour: colours[bench.Pruned]}, {name: "CPU time", colour: colours[bench.DRD]},
		{name: "memcached's throughput lost", colour: colours[bench.ThreadSanitizer]}}
	var native bench.Cell
	var size bench.Size
	for _, mean := range r.BudgetMeans {
		var throughput *bench.Ratio
		for _, m := range r.Workloads {
			if cell := m.Budgets.Cell(mean.Variant); cell.OverNative != nil {
				native, size = m.Budgets.Cell(bench.Native), larger(size, m.Budgets.Size)
				if cell.ThroughputOverNative != nil {
					throughput = cell.ThroughputOverNative
				}
			}
		}
		for i, value := range []*bench.Ratio{percent(mean.Wall, 1), percent(mean.CPU, 1), percent(throughput, -1)} {
			costs[i].values = append(costs[i].values, value)
		}
		s.Rows = append(s.Rows, []string{mean.Variant.Share(), fmt.Sprint(mean.Workloads)})
		s.chart.categories = append(s.chart.categories, string(mean.Variant))
	}
	for _, cost := range costs {
		s.chart.add(cost)
	}
	for _, cost := range s.chart.series {
		s.Header = append(s.Header, cost.name)
		for i, value := range cost.values {
			s.Rows[i] = append(s.Rows[i], signed(value))
		}
	}
	if native.Seconds != nil {
		s.About = "The deployed binary against native: geometric means of the workloads' medians. " + rounds(native, size) + ". " + noiseKey
	}
	return s
}

func budgetDetails(r *bench.Result) section {
	s := section{Title: "Each workload under a budget", About: "Medians, against native in the same round. CPU time is user and system time together.",
		Header: []string{"workload", "budget", "native, s", "wall time", "CPU time", "trace", "requests a second"}}
	hasThroughput := false
	for _, m := range r.Workloads {
		native := m.Budgets.Cell(bench.Native)
		for _, c := range m.Budgets.Cells {
			if c.OverNative == nil {
				continue
			}
			throughput := ""
			if c.Throughput != nil && native.Throughput != nil {
				throughput, hasThroughput = number(c.Throughput.Median)+" against "+number(native.Throughput.Median), true
			}
			s.Rows = append(s.Rows, []string{m.Name, c.Variant.Share(), number(native.Seconds.Median),
				signed(percent(c.OverNative, 1)), signed(percent(c.CPUOverNative, 1)), size(float64(c.TraceBytes)), throughput})
		}
	}
	if !hasThroughput {
		s.Header = s.Header[:len(s.Header)-1]
		for i, row := range s.Rows {
			s.Rows[i] = row[:len(s.Header)]
		}
	}
	return s
}

func detection(r *bench.Result) section {
	s := section{Title: "Detection against the budget", Header: []string{"program"}, chart: &chart{unit: "% of runs", shape: stackedShares}}
	tried := slices.DeleteFunc(slices.Clone(r.Detection), func(t bench.Tally) bool { return t.Rate == nil })
	if len(tried) == 0 {
		return s
	}
	s.About = "Runs that reported the planted race, at " + describe(r.Bugs[0].Size) + ", with 95% confidence intervals. Any other race is false."
	for _, bug := range r.Bugs {
		row := []string{bug.Name}
		for _, all := range tried {
			tally := bug.Tally(all.Variant)
			row = append(row, fmt.Sprintf("%d of %d", tally.Found, tally.Runs))
		}
		s.Rows = append(s.Rows, row)
	}
	rates, falses, charted := []string{"all, %"}, []string{"runs with a false race"}, series{name: "planted race reported", colour: colours[bench.Run]}
	for _, all := range tried {
		name := string(all.Variant)
		if all.Variant == bench.Pruned {
			name = "complete"
		}
		rate := bench.Estimate{Median: 100 * all.Rate.Median, Low: 100 * all.Rate.Low, High: 100 * all.Rate.High, Confidence: all.Rate.Confidence}
		s.Header, s.chart.categories = append(s.Header, name), append(s.chart.categories, name)
		rates, falses = append(rates, interval(rate)), append(falses, fmt.Sprint(all.False))
		charted.values = append(charted.values, &bench.Ratio{Estimate: rate})
	}
	s.chart.add(charted)
	s.Rows = append(s.Rows, rates, falses)
	return s
}
