package report

import (
	"cmp"
	"slices"

	"hardrace/internal/finding"
)

// Options say how to build a report. The zero value is ready to use.
type Options struct {
	Suppressions Suppressions
	Baseline     Baseline
	// DebugDirs are searched for separate debug files.
	DebugDirs []string
	// ShowPruned lists pruned pairs in every format, as JSON always does.
	ShowPruned bool
}

// Build merges and names the findings of processes. It opens a module's file
// only if a race needs a name from it.
func Build(processes []finding.Process, options Options) *Report {
	modules := newModuleSet(options.DebugDirs)
	namers := make([]*namer, len(processes))
	here := hereAndNow()
	var seen sightings
	var coverage *Coverage
	var racyEvents *int
	for i := range processes {
		namers[i] = newNamer(&processes[i], modules)
		namers[i].seen = here.of(&processes[i])
		seen.add(namers[i].seen)
		racyEvents = cmp.Or(racyEvents, processes[i].RacyEvents)
		coverage = coverage.plus(coverageOf(&processes[i]))
	}
	entries := mergeRaces(namers, nil, func(p *finding.Process) []finding.Race { return p.Races })
	lucky := mergeRaces(namers, entries, func(p *finding.Process) []finding.Race { return p.Potential })
	races, pruned := options.sift(entries, options.Baseline.races)
	potential, setAside := options.sift(lucky, options.Baseline.potential)
	pruned = append(append(pruned, asPotential(setAside)...), mergePruned(namers, slices.Concat(entries, lucky))...)
	deadlocks, prunedDeadlocks := mergeDeadlocks(namers, &options.Suppressions).split(options.Baseline.deadlocks)
	losses := mergeLosses(processes)
	return &Report{
		Version:   Version,
		Complete:  len(losses) == 0 && coverage == nil,
		Seen:      seen.seen(),
		Coverage:  coverage,
		Races:     races,
		Potential: potential,
		Deadlocks: deadlocks,
		Pruned:    pruned,
		Failures:  []Failure{},
		Processes: len(processes),
		Losses:    losses,
		Modules:   modules.summary(), // after the races, which find the faults in symbols

		RacyEvents:      racyEvents,
		PrunedDeadlocks: prunedDeadlocks,
		showPruned:      options.ShowPruned,
	}
}

func asPotential(setAside []Pruned) []Pruned {
	for i := range setAside {
		setAside[i].Potential = true
	}
	return setAside
}

// sift suppresses an entry only if rules cover every instance of it.
func (o Options) sift(entries []entry, baseline outlines) ([]Race, []Pruned) {
	var races []Race
	pruned := []Pruned{}
	for _, e := range entries {
		covered := func(in instance) bool { return o.Suppressions.match(e, in) != nil }
		if left := slices.DeleteFunc(slices.Clone(e.instances), covered); len(left) > 0 {
			races = append(races, e.describe(left))
			continue
		}
		rule := o.Suppressions.match(e, slices.MinFunc(e.instances, compareInstances))
		pruned = append(pruned, Pruned{Race: e.describe(e.instances), Reason: Suppressed, Rule: rule})
	}
	races, known := baseline.split(races)
	return races, append(pruned, known...)
}

func mergeLosses(processes []finding.Process) []Loss {
	counts := make(map[string]int)
	for _, process := range processes {
		seen := make(map[string]bool)
		for _, loss := range process.Losses {
			if !seen[loss.Reason] {
				seen[loss.Reason] = true
				counts[loss.Reason]++
			}
		}
	}
	return listLosses(counts)
}

func listLosses(counts map[string]int) []Loss {
	losses := []Loss{}
	for _, reason := range sortedKeys(counts) {
		losses = append(losses, Loss{Reason: reason, Processes: counts[reason]})
	}
	return losses
}
