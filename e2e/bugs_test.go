package e2e

import (
	"os"
	"sync/atomic"
	"testing"

	"hardrace/bench"
)

// plantedBug is one of bench.Bugs, built in a folder of its own.
type plantedBug struct {
	shell
	bench.Workload
	command []string
	native  outcome
}

// forEachBug keeps the programs short, unless they are to be repeated.
func forEachBug(t *testing.T, test func(plantedBug)) {
	bugs, err := bench.Bugs()
	must(t, err)
	scale := "0.1"
	if *runs > 1 {
		scale = "1"
	}
	for _, bug := range bugs {
		t.Run(bug.Name, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			app, err := bug.Build(t.Context(), sh.dir, "")
			must(t, err)
			command := []string{app, "2", scale}
			test(plantedBug{sh, bug, command, sh.run(command...)})
		})
	}
}

// countFinds deploys the program, and returns how many runs report its race. None may report another.
func (b plantedBug) countFinds(flags ...string) (finds int) {
	traced := b.instrument(b.command[0], flags...)
	for range *runs {
		wantSame(b.T, b.with("HARDRACE_MAX_SIZE=16G").run(append([]string{traced}, b.command[1:]...)...), b.native)
		found := b.detect()
		must(b.T, os.RemoveAll(b.path("hardrace-traces")))
		isFound, falseRaces := b.Judge(found)
		if len(falseRaces)+len(found.Losses) > 0 {
			b.Errorf("false races: %q; losses: %v", falseRaces, found.Losses)
		}
		if isFound {
			finds++
		}
	}
	b.Logf("found in %d of %d runs", finds, *runs)
	return finds
}

func TestBugsAreFoundByCompleteTracing(t *testing.T) {
	t.Parallel()
	forEachBug(t, func(b plantedBug) {
		if finds := b.countFinds(); finds < *runs {
			b.Errorf("the race was missed in %d of %d runs", *runs-finds, *runs)
		}
	})
}

// Sampling may miss any one race, so only many runs can be held to the rate.
func TestBugsAreFoundUnderABudget(t *testing.T) {
	const wantedPercent, enoughRuns = 90, 100
	t.Parallel()
	var finds, tries atomic.Int64
	t.Cleanup(func() {
		t.Logf("found in %d of %d runs in all", finds.Load(), tries.Load())
		if tries.Load() >= enoughRuns && 100*finds.Load() < wantedPercent*tries.Load() {
			t.Errorf("that is under %d%%", wantedPercent)
		}
		if tries.Load() > int64(*runs) && finds.Load() == 0 {
			t.Error("no program's race was found")
		}
	})
	forEachBug(t, func(b plantedBug) {
		finds.Add(int64(b.countFinds("--budget", "1%")))
		tries.Add(int64(*runs))
	})
}
