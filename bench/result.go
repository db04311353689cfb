package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	// Version is that of the JSON form of Result.
	Version = 1
	// MaxRounds keeps the chances in estimate within floating point.
	MaxRounds     = 1000
	maxResultSize = 64 << 20
)

// Result is all that one command measured. Whatever Summarise fills in follows from the rest.
type Result struct {
	Version     int          `json:"version"`
	Hardrace    string       `json:"hardrace"`
	Host        string       `json:"host"`
	Seconds     float64      `json:"seconds"` // that measuring took
	Workloads   []Measured   `json:"workloads"`
	Means       []Mean       `json:"means"`
	BudgetMeans []BudgetMean `json:"budget_means,omitempty"`
	// Detection adds up the tallies of Bugs.
	Bugs      []Bug   `json:"bugs,omitempty"`
	Detection []Tally `json:"detection,omitempty"`
}

// Measured is what is known of one workload.
type Measured struct {
	Name    string   `json:"name"`
	Group   string   `json:"group"`
	Command []string `json:"command"`
	// Missing says why it could not be measured at all.
	Missing    string `json:"missing,omitempty"`
	ExitStatus int    `json:"exit_status"`
	// Main has most variants. Slow has the slow ones, Scaling other numbers of threads, and Budgets each budget.
	Main    Series   `json:"main"`
	Slow    Series   `json:"slow"`
	Scaling []Series `json:"scaling"`
	Budgets Series   `json:"budgets,omitzero"`
	Points  Points   `json:"points"`
}

// Series is some variants that took turns at one size, native among them. A part
// of the Size is 0 if the workload does not depend on it.
type Series struct {
	Size
	Cells []Cell `json:"variants"`
}

// Cell is one variant in one Series.
type Cell struct {
	Variant Variant `json:"variant"`
	// Missing says why it was not run, and Problem why its runs do not count.
	Missing string   `json:"missing,omitempty"`
	Problem string   `json:"problem,omitempty"`
	Output  Match    `json:"output,omitempty"`
	Samples []Sample `json:"samples"`
	// Races is the most that one run reported. Those of peers are their own count of warnings.
	Races  int      `json:"races"`
	Losses []string `json:"losses"`
	// These are for deployed binaries, and are measured once.
	Probes            int     `json:"probes,omitempty"`
	TraceBytes        uint64  `json:"trace_bytes,omitempty"`
	InstrumentSeconds float64 `json:"instrument_seconds,omitempty"`
	DetectSeconds     float64 `json:"detect_seconds,omitempty"`

	// Summarise fills these in if the runs count.
	Seconds              *Estimate `json:"seconds,omitempty"`
	Memory               *Estimate `json:"memory_bytes,omitempty"`
	OverNative           *Ratio    `json:"over_native,omitempty"`
	RunOver              *Ratio    `json:"run_over,omitempty"` // for a peer, Run's time over its own
	CPUOverNative        *Ratio    `json:"cpu_over_native,omitempty"`
	Throughput           *Estimate `json:"requests_per_second,omitempty"`
	ThroughputOverNative *Ratio    `json:"throughput_over_native,omitempty"`
}

// Sample is one run.
type Sample struct {
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
	Memory     uint64  `json:"memory_bytes"` // 0 if it ended too soon to be seen
	// Throughput is what a server's client saw, which leaves out its start and exit.
	Throughput float64 `json:"requests_per_second,omitempty"`
}

// Points counts a program's memory accesses by the rule that decides their tracing.
type Points struct {
	Rules []RuleCount `json:"rules"`
	// Size is that of the run in which executions were counted, and Missing says why there was none.
	Size
	Missing string `json:"missing,omitempty"`
}

// RuleCount is how many instructions fall under a rule, and how often they ran.
type RuleCount struct {
	Rule     string `json:"rule"`
	Static   uint64 `json:"static"`
	Executed uint64 `json:"executed"`
}

// Mean is a geometric mean over those workloads of a group on which both variants count.
type Mean struct {
	Group     string  `json:"group"` // empty for all workloads
	Variant   Variant `json:"variant"`
	Over      Variant `json:"over"`
	Workloads int     `json:"workloads"`
	Ratio
}

// Cell returns a variant's cell, or an empty one.
func (s Series) Cell(variant Variant) Cell {
	if i := slices.IndexFunc(s.Cells, func(c Cell) bool { return c.Variant == variant }); i >= 0 {
		return s.Cells[i]
	}
	return Cell{}
}

// Cell returns a variant's cell from the Main series, or else from the Slow one.
func (m Measured) Cell(variant Variant) Cell {
	if cell := m.Main.Cell(variant); cell.Variant != "" {
		return cell
	}
	return m.Slow.Cell(variant)
}

// AllSeries returns Main, Slow, Budgets and Scaling.
func (m Measured) AllSeries() []Series {
	return append([]Series{m.Main, m.Slow, m.Budgets}, m.Scaling...)
}

func (c Cell) counts() bool { return len(c.Samples) > 0 && c.Problem == "" }

func (s Series) summarise() {
	native, run := s.Cell(Native), s.Cell(Run)
	for i := range s.Cells {
		c := &s.Cells[i]
		c.Seconds, c.Memory, c.OverNative, c.RunOver = nil, nil, nil, nil
		c.CPUOverNative, c.Throughput, c.ThroughputOverNative = nil, nil, nil
		if !c.counts() {
			continue
		}
		var seconds, memory, throughput []float64
		for _, sample := range c.Samples {
			seconds, memory = append(seconds, sample.Seconds), append(memory, float64(sample.Memory))
			throughput = append(throughput, sample.Throughput)
		}
		c.Seconds, c.Memory = new(estimate(seconds)), new(estimate(memory))
		if slices.Min(throughput) > 0 {
			c.Throughput = new(estimate(throughput))
		}
		if c.Variant != Native && native.counts() {
			c.OverNative = pairedRatio(c.Samples, native.Samples)
			c.CPUOverNative = pairedRatioOf(c.Samples, native.Samples, func(s Sample) float64 { return s.CPUSeconds })
			c.ThroughputOverNative = pairedRatioOf(c.Samples, native.Samples, func(s Sample) float64 { return s.Throughput })
		}
		if c.Variant.IsPeer() && run.counts() {
			c.RunOver = pairedRatio(run.Samples, c.Samples)
		}
	}
}

// Groups returns the groups that have means: each if there are several, then "" for all.
func (r *Result) Groups() (groups []string) {
	for _, m := range r.Workloads {
		if !slices.Contains(groups, m.Group) {
			groups = append(groups, m.Group)
		}
	}
	if len(groups) == 1 {
		groups = nil
	}
	return append(groups, "")
}

// Summarise works out medians, ratios and means from the samples.
func (r *Result) Summarise() {
	for _, m := range r.Workloads {
		for _, series := range m.AllSeries() {
			series.summarise()
		}
	}
	r.summariseBudgets()
	r.summariseDetection()
	r.Means = []Mean{}
	for _, group := range r.Groups() {
		for _, variant := range AllVariants {
			r.addMean(group, variant, Native, func(m Measured) *Ratio { return m.Cell(variant).OverNative })
			r.addMean(group, Run, variant, func(m Measured) *Ratio { return m.Cell(variant).RunOver })
		}
	}
}

func (r *Result) addMean(group string, variant, over Variant, ratio func(Measured) *Ratio) {
	var ratios []*Ratio
	for _, m := range r.Workloads {
		if found := ratio(m); found != nil && (group == "" || m.Group == group) {
			ratios = append(ratios, found)
		}
	}
	if len(ratios) > 0 {
		r.Means = append(r.Means, Mean{group, variant, over, len(ratios), *GeometricMean(ratios)})
	}
}

// IsSound reports whether all runs of native and of hardrace count, and no race is false. A peer's trouble is its own.
func (r *Result) IsSound() bool {
	for _, m := range r.Workloads {
		for _, series := range m.AllSeries() {
			if slices.ContainsFunc(series.Cells, func(c Cell) bool { return c.Problem != "" && !c.Variant.IsPeer() }) {
				return false
			}
		}
		if m.Missing != "" {
			return false
		}
	}
	return !slices.ContainsFunc(r.Bugs, func(b Bug) bool { return !b.isSound() })
}

// ReadResult reads a Result that was saved as JSON.
func ReadResult(path string) (*Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var r Result
	err = json.NewDecoder(io.LimitReader(file, maxResultSize)).Decode(&r)
	if err == nil {
		err = r.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: is not a result of up to 64 MiB (%w); save one with `hardrace bench --save`", path, err)
	}
	r.Summarise()
	return &r, nil
}

func (r *Result) check() error {
	if r.Version != Version || len(r.Workloads)+len(r.Bugs) == 0 {
		return fmt.Errorf("it has version %d and %d workloads", r.Version, len(r.Workloads))
	}
	for _, bug := range r.Bugs {
		if err := bug.check(); err != nil {
			return err
		}
	}
	isImpossible := func(s Sample) bool {
		return s.Seconds < minFigure || max(s.Seconds, s.CPUSeconds, s.Throughput) > maxFigure
	}
	for _, m := range r.Workloads {
		for _, series := range m.AllSeries() {
			for _, c := range series.Cells {
				if len(c.Samples) > MaxRounds || len(series.Cells) > maxBudgets+1 || slices.ContainsFunc(c.Samples, isImpossible) {
					return fmt.Errorf("%q has impossible samples", m.Name)
				}
			}
		}
	}
	return nil
}
