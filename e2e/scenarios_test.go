package e2e

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hardrace/internal/report"
)

var (
	scenarioName = regexp.MustCompile(`^SCENARIO\((\w+)\)`)
	scenarioMark = regexp.MustCompile(`// marks (.+)$`)
)

// scenarioLines gives the marked lines of each scenario of a program that uses scenario.h.
func (p *program) scenarioLines() map[string][]int {
	marked := map[string][]int{}
	for i, line := range p.lines {
		if name := scenarioName.FindStringSubmatch(line); name != nil && marked[name[1]] == nil {
			marked[name[1]] = []int{}
		}
		if names := scenarioMark.FindStringSubmatch(line); names != nil {
			for name := range strings.SplitSeq(names[1], ", ") {
				marked[name] = append(marked[name], i+1)
			}
		}
	}
	return marked
}

// forEachScenario uses one build of each file, unless -builds asks for others.
func forEachScenario(t *testing.T, files []string, test func(v verdict, lines []int)) {
	for _, file := range files {
		c := loadCase(t, "testdata/programs/"+file)
		for _, build := range c.builds(nil) {
			if *only == "" && build.name != optimised.name || *only != "" && !regexp.MustCompile("^(?:"+*only+")$").MatchString(build.name) {
				continue
			}
			p := c.compile(t, build)
			marked := p.scenarioLines()
			for _, name := range slices.Sorted(maps.Keys(marked)) {
				t.Run(build.name+"/"+name, func(t *testing.T) { test(verdict{newShell(t), p, scenario{form: name}}, marked[name]) })
			}
		}
	}
}

func (s shell) predict(argv ...string) (outcome, report.Report) {
	s.Helper()
	return s.finishRun(s.start(append([]string{tool(s.T), "predict", "--format", "json", "-o", s.path("report.json"), "--"}, argv...)...))
}

// findings gives the lines and the witness of each race and deadlock. A thread that only waits for the stuck ones to end is left out.
func (v verdict) findings(found report.Report) (lines [][]int, witnesses []string) {
	note := func(witness string, places ...report.Place) {
		var own []int
		for _, place := range places {
			frames := slices.DeleteFunc(v.ownFrames(place.Stack), func(f report.Frame) bool { return !scenarioMark.MatchString(v.program.lines[f.Line-1]) })
			if len(frames) > 0 {
				own = append(own, frames[0].Line)
			}
		}
		slices.Sort(own)
		lines, witnesses = append(lines, slices.Compact(own)), append(witnesses, witness)
	}
	for _, race := range found.Races {
		note(race.Witness, race.Accesses[0].Place, race.Accesses[1].Place)
	}
	for _, deadlock := range found.Deadlocks {
		var places []report.Place
		for _, waiter := range deadlock.Threads {
			places = append(places, waiter.Place)
		}
		note(deadlock.Witness, places...)
	}
	return lines, witnesses
}

var scenarioFiles = []string{"hidden_races.c", "hidden_deadlocks.c", "nothing_hidden.c", "hidden_in_std.cc"}

func TestScenariosArePredictedAndReplayed(t *testing.T) {
	t.Parallel()
	forEachScenario(t, scenarioFiles, func(v verdict, want []int) {
		_, found := v.sh.predict(v.program.app, v.scenario.form, "")
		lines, witnesses := v.findings(found)
		// Without symbols, the load and the store of one line are two places.
		lines = slices.CompactFunc(lines, slices.Equal)
		if len(want) == 0 && (len(lines) > 0 || found.Status() != 0) || len(want) > 0 && (len(lines) != 1 || !slices.Equal(lines[0], want)) {
			v.sh.Fatalf("found at lines %v with status %d, want %v; %+v", lines, found.Status(), want, found.Prediction)
		}
		for _, witness := range witnesses {
			for run := range *runs {
				if result := v.sh.hardrace("replay", witness); result.status != report.StatusFound {
					v.sh.Fatalf("replay %d: %s", run+1, result)
				}
			}
		}
	})
}

// With no replay to refute it, a prediction has only the trace to go by.
func TestNothingIsPredictedFromTracesOfCorrectPrograms(t *testing.T) {
	t.Parallel()
	traced := map[string]string{}
	shared := newShell(t)
	forEachScenario(t, []string{"nothing_hidden.c"}, func(v verdict, _ []int) {
		if traced[v.program.app] == "" {
			traced[v.program.app] = shared.instrument(v.program.app)
		}
		v.sh.succeed(traced[v.program.app], v.scenario.form, "")
		if result := v.sh.hardrace("predict", "hardrace-traces"); result.status != 0 {
			v.sh.Errorf("%s", result)
		}
	})
}
