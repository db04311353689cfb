package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"
)

// Config says how to measure.
type Config struct {
	Hardrace string // the tool's path
	Variants []Variant
	Size
	Rounds int
	// Slow variants run at SlowScale. They and the runs with Scaling's numbers of
	// threads get ExtraRounds.
	Slow        []Variant
	SlowScale   float64
	Scaling     []int
	ExtraRounds int
	// Count also counts how often each access is executed.
	Count   bool
	Timeout time.Duration // for one run
	// Stdin, if not nil, is for a workload that names no input. What the first run
	// takes of it is replayed to the others.
	Stdin *os.File
	// Progress hears what is about to be done.
	Progress func(string)
}

// Measure measures each workload in turn. Trouble with one is part of the result. It
// leaves no process or file behind, even if ctx ends.
func (c Config) Measure(ctx context.Context, workloads []Workload) (*Result, error) {
	if err := findAny(workloads); err != nil {
		return nil, err
	}
	start := time.Now()
	result := &Result{Version: Version, Host: describeHost()}
	for i, workload := range workloads {
		c.Progress(fmt.Sprintf("measuring %s (%d of %d)", workload.Name, i+1, len(workloads)))
		measured, err := c.measure(ctx, workload)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			if len(workloads) == 1 {
				return nil, fmt.Errorf("%s: %w", workload.Name, err)
			}
			measured.Missing = err.Error()
			c.Progress(workload.Name + ": " + measured.Missing)
		}
		result.Workloads = append(result.Workloads, measured)
	}
	result.Seconds = time.Since(start).Seconds()
	result.Summarise()
	return result, nil
}

// findAny fails at once if there is nothing to measure.
func findAny(workloads []Workload) (err error) {
	for _, w := range slices.Backward(workloads) {
		if _, err = w.find(); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s: %w", workloads[0].Name, err)
}

func (c Config) measure(ctx context.Context, workload Workload) (m Measured, err error) {
	m = Measured{Name: workload.Name, Group: workload.Group, Command: workload.Command, Scaling: []Series{}}
	m.Main.Cells, m.Slow.Cells, m.Points.Rules = []Cell{}, []Cell{}, []RuleCount{}
	s := &subject{config: c, Workload: workload, prepared: map[Variant]*prepared{}}
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return m, err
	}
	if s.scratch, err = os.MkdirTemp(temporary, "hardrace-bench-"); err != nil {
		return m, err
	}
	defer func() {
		killAll(startedIn(s.scratch))
		err = errors.Join(err, os.RemoveAll(s.scratch))
	}()
	if err := s.prepareNative(ctx); err != nil {
		return m, err
	}

	slow, main := split(c.Variants, c.Slow...)
	if m.Main, m.ExitStatus, err = s.series(ctx, c.Size, c.Rounds, main); err != nil {
		return m, err
	}
	// Other series are extras: if one fails, its native cell says why.
	if len(slow) > 0 {
		beside, _ := split(main, Run)
		m.Slow, _, _ = s.series(ctx, s.smallSize(), c.ExtraRounds, append(beside, slow...))
	}
	scaled, _ := split(main, Pruned, PTWrite, Run)
	for _, threads := range c.Scaling {
		if m.Main.Threads != 0 && threads != c.Threads {
			series, _, _ := s.series(ctx, Size{threads, c.Scale}, c.ExtraRounds, scaled)
			m.Scaling = append(m.Scaling, series)
		}
	}
	if slices.Contains(c.Variants, Pruned) {
		m.Points = s.countPoints(ctx)
	}
	return m, nil
}

// split sorts variants other than Native by whether they are wanted.
func split(variants []Variant, wanted ...Variant) (in, out []Variant) {
	for _, variant := range variants {
		switch {
		case variant == Native:
		case slices.Contains(wanted, variant):
			in = append(in, variant)
		default:
			out = append(out, variant)
		}
	}
	return in, out
}

// series times variants against native. They take turns, and each round starts with
// another, so that a change in the machine's load falls on all alike. It fails only if
// the native program does.
func (s *subject) series(ctx context.Context, size Size, rounds int, variants []Variant) (series Series, status int, err error) {
	series.Size = s.fit(size)
	for _, variant := range append([]Variant{Native}, variants...) {
		series.Cells = append(series.Cells, Cell{Variant: variant, Samples: []Sample{}, Losses: []string{}})
	}
	seen := make([][]behaviour, len(series.Cells))
	// An untimed run warms the page cache, and helps to tell which output varies.
	_, first, err := s.runOnce(ctx, &series.Cells[0], size)
	if err != nil {
		series.Cells[0].Problem = err.Error()
		return series, 0, err
	}
	seen[0] = append(seen[0], first)
	for i := range series.Cells {
		cell := &series.Cells[i]
		ready := s.prepare(ctx, cell.Variant)
		cell.Missing, cell.Problem, cell.InstrumentSeconds, cell.Probes = ready.missing, ready.problem, ready.seconds, ready.probes
	}
	for round := range rounds {
		for turn := range series.Cells {
			i := (round + turn) % len(series.Cells)
			cell := &series.Cells[i]
			if cell.Missing != "" || cell.Problem != "" {
				continue
			}
			sample, behaved, err := s.runOnce(ctx, cell, size)
			if err != nil {
				cell.Problem = err.Error()
				continue
			}
			cell.Samples, seen[i] = append(cell.Samples, sample), append(seen[i], behaved)
		}
	}
	for i := range series.Cells {
		for _, behaved := range seen[i] {
			series.Cells[i].judge(behaved.compare(seen[0]))
		}
	}
	return series, first.status, nil
}

// judge keeps the worst that was seen.
func (c *Cell) judge(match Match, difference string) {
	if slices.Index(matches, match) > slices.Index(matches, c.Output) {
		c.Output = match
	}
	if c.Problem == "" {
		c.Problem = difference
	}
}

func describeHost() string {
	host := fmt.Sprintf("%d cores", runtime.NumCPU())
	info, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		host += " of " + string(model[1])
	}
	return host
}
