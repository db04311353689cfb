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
	// Budgets is what the variant Budget stands for.
	Budgets []Variant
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
	if len(c.finders()) == 0 {
		if workloads = slices.DeleteFunc(slices.Clone(workloads), Workload.isBug); len(workloads) == 0 {
			return nil, errors.New("programs with a planted race are run only in the variants pruned and budget")
		}
	}
	if err := findAny(workloads); err != nil {
		return nil, err
	}
	start := time.Now()
	result := &Result{Version: Version, Host: describeHost(), Workloads: []Measured{}}
	for i, workload := range workloads {
		c.Progress(fmt.Sprintf("measuring %s (%d of %d)", workload.Name, i+1, len(workloads)))
		measured := Measured{Name: workload.Name, Group: workload.Group, Command: workload.Command, Scaling: []Series{}}
		measured.Main.Cells, measured.Slow.Cells, measured.Points.Rules = []Cell{}, []Cell{}, []RuleCount{}
		var tallies []Tally
		err := c.withSubject(ctx, workload, func(s *subject) (err error) {
			if workload.isBug() {
				tallies, err = s.hunt(ctx)
				return err
			}
			return s.measure(ctx, &measured)
		})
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
		if workload.isBug() {
			result.Bugs = append(result.Bugs, Bug{workload.Name, c.Size, measured.Missing, tallies})
		} else {
			result.Workloads = append(result.Workloads, measured)
		}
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

// withSubject gives use a workload that is ready to run natively, and cleans up after it.
func (c Config) withSubject(ctx context.Context, workload Workload, use func(*subject) error) (err error) {
	s := &subject{config: c, Workload: workload, prepared: map[Variant]*prepared{}}
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return err
	}
	if s.scratch, err = os.MkdirTemp(temporary, "hardrace-bench-"); err != nil {
		return err
	}
	defer func() {
		killAll(startedIn(s.scratch))
		err = errors.Join(err, os.RemoveAll(s.scratch))
	}()
	if err := s.prepareNative(ctx); err != nil {
		return err
	}
	return use(s)
}

func (s *subject) measure(ctx context.Context, m *Measured) (err error) {
	c := s.config
	_, others := split(c.Variants, Budget)
	// Budgets come first and keep to themselves: what heavier variants leave behind would drown a hundredth.
	if budgets := c.budgets(); len(budgets) > 0 {
		s.isUnwatched = true
		m.Budgets, m.ExitStatus, err = s.series(ctx, c.Size, c.Rounds, budgets)
		s.isUnwatched = false
		if err != nil || len(others) == 0 {
			return err
		}
	}
	slow, main := split(others, c.Slow...)
	if m.Main, m.ExitStatus, err = s.series(ctx, c.Size, c.Rounds, main); err != nil {
		return err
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
	return nil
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

// series times variants against native. They take turns, so that a change in the
// machine's load falls on all alike. It fails only if the native program does.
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
			i := whoseTurn(round, turn, len(series.Cells))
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

// whoseTurn runs every second round backwards, so that each of any two variants is as often
// before the other as after it. Each pair of rounds starts with another.
func whoseTurn(round, turn, variants int) int {
	if round%2 == 1 {
		turn = variants - 1 - turn
	}
	return (round/2 + turn) % variants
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
