package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"hardrace/internal/report"
)

const onePercent = "budget=1%"

// A sample of what crossing between two copies has to survive. The flag -backend runs every case.
var budgetCases = []string{
	"life/fork.c", "life/own_malloc.c", "life/fiber.c", "life/signal_storm.c", "unwinding/lock_guard.cc", "libraries/plugin.c",
	"memory/heap_reuse.c", "atomics/clh_lock.c",
}

func TestBudgetChangesNoProgramAndInventsNoRace(t *testing.T) {
	t.Parallel()
	for i, name := range budgetCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := compileProgram(t, name)
			p.testTraced(t, onePercent, ways[i%len(ways)].prepare, p.runOriginal(t))
		})
	}
}

// runBusy returns what a deployed programs/busy.c said, and the report on it.
func runBusy(sh shell, traced, form string) (outcome, report.Report) {
	sh.Helper()
	must(sh.T, os.RemoveAll(sh.path("hardrace-traces")))
	result := sh.run(traced, form)
	if result.status != 0 {
		sh.Fatalf("%s: %s", form, result)
	}
	return result, sh.detect()
}

func TestColdBranchOfHotCodeIsTracedWithItsStack(t *testing.T) {
	t.Parallel()
	sh := newShell(t).recordingBy(onePercent)
	_, found := runBusy(sh, sh.instrument(compileProgram(t, "programs/busy.c").app), "racy")
	if len(found.Races) != 1 || found.Complete || found.Coverage == nil || found.Coverage.HotSpots == 0 {
		t.Fatalf("want one race in a sampled run that had hot code: %+v, %+v", found.Races, found.Coverage)
	}
	for _, access := range found.Races[0].Accesses {
		var names []string
		for _, frame := range access.Stack {
			names = append(names, frame.Function)
		}
		if want := []string{"tally", "serve", "work"}; !slices.Equal(names, want) || access.Created == nil || len(access.Created.Stack) == 0 {
			t.Errorf("the stack is %v, want %v, in a thread with an origin: %+v", names, want, access.Created)
		}
	}
}

func TestUnseenSynchronisationCausesNoReport(t *testing.T) {
	t.Parallel()
	sh := newShell(t).recordingBy(onePercent)
	traced := sh.instrument(compileProgram(t, "programs/busy.c").app)
	for _, form := range []string{"spinlock", "mutex", "ring", "piped"} {
		for run := range 2 * *runs {
			budget := []string{"1%", "30%"}[run%2]
			_, found := runBusy(sh.with("HARDRACE_BUDGET="+budget), traced, form)
			for _, race := range found.Races {
				t.Errorf("%s at %s: false report\n  %s\n  %s", form, budget, describe(race.Accesses[0]), describe(race.Accesses[1]))
			}
		}
	}
}

func TestBudgetIsChangedByTheEnvironment(t *testing.T) {
	t.Parallel()
	sh, app := newShell(t).recordingBy(onePercent), compileProgram(t, "programs/busy.c").app
	traced := sh.instrument(app)
	for setting, want := range map[string]float64{"": 1, "2.5%": 2.5, "40": 40, "0": 0, "101%": 1, "lots": 1} {
		result, found := runBusy(sh.with("HARDRACE_BUDGET="+setting), traced, "racy")
		isBad := setting != "" && want == 1
		if got := found.Coverage.BudgetPercent; got < 0.98*want || got > 1.02*want || strings.Contains(result.stderr, "is ignored") != isBad {
			t.Errorf("%q gives a budget of %v, want %v: %s", setting, got, want, result)
		}
		if len(found.Races) > 0 != (want > 0) {
			t.Errorf("%q gives %d races", setting, len(found.Races))
		}
	}
	for _, flags := range [][]string{{"--budget", "0%"}, {"--budget", "NaN"}, {"--budget", "1%", "--backend", "ptwrite"}} {
		result := sh.hardrace(append([]string{"instrument", app, "-o", "refused"}, flags...)...)
		if _, err := os.Stat(sh.path("refused")); result.status != 2 || !strings.Contains(result.stderr, "--budget") || err == nil {
			t.Errorf("%v is not refused: %s", flags, result)
		}
	}
}
