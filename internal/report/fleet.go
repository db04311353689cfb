package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

// Merger joins reports by race id. It keeps one instance of each race, so its
// memory follows the distinct races and hosts, and not the reports. Neither their
// order nor their grouping into earlier merges changes the result.
type Merger struct {
	options Options
	names   *renamer
	reports int
	// groups has an entry for each id and alias.
	groups map[string]*group

	total     Report // its counts, Complete and Coverage
	seen      sightings
	losses    map[string]int
	modules   map[Module]string // without their SymbolError, which is the value
	deadlocks deadlockSet
	failures  map[Failure]bool
}

// group is the entries that share an id. Only those of the best standing count.
type group struct {
	ids   map[string]bool
	shown Pruned // with no Reason if it is listed as a race or a potential one
	// fingerprint is the part of shown that merging does not change.
	fingerprint []byte

	processes int
	variables map[string]bool
	seen      sightings
	// Several entries of one report are mostly of the same processes.
	lastReport, lastProcesses int
}

// NewMerger returns a merger of no reports.
func NewMerger(options Options) *Merger {
	return &Merger{
		options: options, names: newRenamer(options.DebugDirs), groups: map[string]*group{}, total: Report{Complete: true},
		losses: map[string]int{}, modules: map[Module]string{}, deadlocks: deadlockSet{}, failures: map[Failure]bool{},
	}
}

// Merge is the report of a Merger that was given these.
func Merge(reports []*Report, options Options) *Report {
	m := NewMerger(options)
	for _, r := range reports {
		m.Add(r)
	}
	return m.Report()
}

// Add does not change r.
func (m *Merger) Add(r *Report) {
	m.reports++
	m.total.Processes += r.Processes
	m.total.Complete = m.total.Complete && r.Complete
	m.total.Coverage = m.total.Coverage.plus(r.Coverage)
	m.seen.add(r.Seen)
	builds := soleBuilds(r.Modules)
	add := func(entry Pruned) {
		entry.Race = m.names.rename(entry.Race, builds)
		m.addEntry(entry)
	}
	for _, race := range r.Races {
		add(Pruned{Race: race})
	}
	for _, race := range r.Potential {
		add(Pruned{Race: race, Potential: true})
	}
	for _, pruned := range r.Pruned {
		pruned.Reason = cmp.Or(pruned.Reason, Suppressed)
		add(pruned)
	}
	for _, loss := range r.Losses {
		m.losses[loss.Reason] += loss.Processes
	}
	for _, module := range r.Modules {
		problem := module.SymbolError
		module.SymbolError = ""
		m.modules[module] = max(m.modules[module], problem)
	}
	for _, deadlock := range r.Deadlocks {
		deadlock = m.names.renameDeadlock(deadlock)
		m.deadlocks.add(PrunedDeadlock{Deadlock: deadlock, Rule: m.options.Suppressions.matchDeadlock(deadlock)})
	}
	for _, pruned := range r.PrunedDeadlocks {
		pruned.Deadlock = m.names.renameDeadlock(pruned.Deadlock)
		m.deadlocks.add(pruned)
	}
	m.total.Prediction = m.total.Prediction.plus(r.Prediction)
	for _, failure := range r.Failures {
		m.failures[failure] = true
	}
}

func (m *Merger) addEntry(entry Pruned) {
	fresh := &group{
		ids: map[string]bool{}, shown: entry, variables: map[string]bool{},
		processes: entry.Processes, lastReport: m.reports, lastProcesses: entry.Processes,
	}
	fresh.seen.add(entry.Seen)
	for _, name := range append([]string{entry.Memory.Name}, entry.OtherVariables...) {
		fresh.variables[name] = true
	}
	entry.ID, entry.Aliases, entry.Processes, entry.OtherVariables, entry.Seen = "", nil, 0, nil, Seen{}
	fresh.fingerprint, _ = json.Marshal(entry) // nothing in it can fail
	joined := fresh
	for _, id := range fresh.shown.ids() {
		if known := m.groups[id]; known == nil {
			m.groups[id], joined.ids[id] = joined, true
		} else if known != joined {
			joined = m.join(known, joined)
		}
	}
}

// join keeps the larger group, so that nothing is moved often.
func (m *Merger) join(g, other *group) *group {
	if len(g.ids)+len(g.seen.hosts) < len(other.ids)+len(other.seen.hosts) {
		g, other = other, g
	}
	for id := range other.ids {
		m.groups[id], g.ids[id] = g, true
	}
	switch order := cmp.Compare(g.shown.standing(), other.shown.standing()); {
	case order > 0:
		other.ids = g.ids
		*g = *other
	case order == 0:
		g.absorb(other)
	}
	return g
}

func (g *group) absorb(other *group) {
	g.processes += other.processes
	if g.lastReport == other.lastReport {
		g.processes -= min(g.lastProcesses, other.lastProcesses)
		g.lastProcesses = max(g.lastProcesses, other.lastProcesses)
	} else if g.lastReport < other.lastReport {
		g.lastReport, g.lastProcesses = other.lastReport, other.lastProcesses
	}
	maps.Copy(g.variables, other.variables)
	g.seen.add(other.seen.seen())
	if cmp.Or(compareShown(other.shown.Race, g.shown.Race), bytes.Compare(other.fingerprint, g.fingerprint)) < 0 {
		g.shown, g.fingerprint = other.shown, other.fingerprint
	}
}

// standing is lower for a list that says more: a race anywhere is a race.
func (p Pruned) standing() int {
	standing := 0
	if p.Potential {
		standing = 2
	}
	switch p.Reason {
	case "":
		return standing
	case Suppressed:
		return standing + 1
	}
	return 4
}

// compareShown puts first an instance with better evidence, then one with source lines, and then one of two writes.
func compareShown(a, b Race) int {
	flaws := func(race Race) (flaws int) {
		for _, access := range race.Accesses {
			if len(access.Stack) == 0 || access.Stack[0].Line == 0 {
				flaws += 3
			}
			if access.Kind != Write {
				flaws++
			}
		}
		return flaws
	}
	return cmp.Or(a.compare(b.Evidence), cmp.Compare(flaws(a), flaws(b)), cmp.Compare(a.ID, b.ID))
}

// Report returns all that was added, with the suppressions and baseline applied.
func (m *Merger) Report() *Report {
	r := &Report{
		Version: Version, Complete: m.total.Complete && len(m.losses) == 0 && m.total.Coverage == nil,
		Processes: m.total.Processes, Coverage: m.total.Coverage, Seen: m.seen.seen(), Losses: listLosses(m.losses),
		Prediction: m.total.Prediction, Failures: slices.AppendSeq([]Failure{}, maps.Keys(m.failures)),
		Pruned: []Pruned{}, Modules: []Module{}, showPruned: m.options.ShowPruned, isMerged: true,
	}
	r.Deadlocks, r.PrunedDeadlocks = m.deadlocks.split(m.options.Baseline.deadlocks)
	slices.SortFunc(r.Failures, func(a, b Failure) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Witness, b.Witness)) })
	for module, problem := range m.modules {
		module.SymbolError = m.names.symbolError(module, problem)
		r.Modules = append(r.Modules, module)
	}
	slices.SortFunc(r.Modules, compareModules)
	for _, entry := range m.entries() {
		if entry.Reason == "" {
			if entry.Rule = m.options.Suppressions.matchNamed(entry.Race); entry.Rule != nil {
				entry.Reason = Suppressed
			}
		}
		switch {
		case entry.Reason != "":
			r.Pruned = append(r.Pruned, entry)
		case entry.Potential:
			r.Potential = append(r.Potential, entry.Race)
		default:
			r.Races = append(r.Races, entry.Race)
		}
	}
	var known, knownPotential []Pruned
	r.Races, known = m.options.Baseline.races.split(r.Races)
	r.Potential, knownPotential = m.options.Baseline.potential.split(r.Potential)
	r.Pruned = append(append(r.Pruned, known...), asPotential(knownPotential)...)
	return r
}

// entries are in source order.
func (m *Merger) entries() []Pruned {
	var entries []Pruned
	places := make(map[string]string)
	for id, g := range m.groups {
		if entry := g.shown; entry.ID == id {
			entry.Aliases, entry.Seen, entry.Processes = aliasesOf(id, g.ids), g.seen.seen(), min(g.processes, m.total.Processes)
			entry.OtherVariables = slices.DeleteFunc(sortedKeys(g.variables), func(name string) bool { return name == "" || name == entry.Memory.Name })
			a, b := entry.position(entry.Accesses[0]).exact, entry.position(entry.Accesses[1]).exact
			entries, places[id] = append(entries, entry), min(a, b)+max(a, b)
		}
	}
	slices.SortFunc(entries, func(a, b Pruned) int { return cmp.Or(cmp.Compare(places[a.ID], places[b.ID]), cmp.Compare(a.ID, b.ID)) })
	return entries
}
