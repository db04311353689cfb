package report

import "strings"

// Entry is a race or deadlock of a report, as a witness names it.
type Entry struct {
	IsDeadlock, IsSuppressed bool
	ID, Description          string
	Aliases                  []string
	// Evidence and Processes point into the report.
	*Evidence
	Processes *int
}

// Entries returns the races and deadlocks, with those that were suppressed.
func (r *Report) Entries() (entries []Entry) {
	addRace := func(race *Race, isSuppressed bool) {
		text := "on " + race.Memory.describe() + ": " + race.Accesses[0].sentence() + "; " + race.Accesses[1].sentence()
		entries = append(entries, Entry{false, isSuppressed, race.ID, text, race.Aliases, &race.Evidence, &race.Processes})
	}
	addDeadlock := func(d *Deadlock, isSuppressed bool) {
		text := d.describe()
		if len(d.Cycle) > 0 {
			text += ": " + strings.Join(d.sentences()[:min(len(d.Cycle), maxThreadsNamed)], "; ")
		}
		entries = append(entries, Entry{true, isSuppressed, d.ID, text, d.Aliases, &d.Evidence, &d.Processes})
	}
	for i := range r.Races {
		addRace(&r.Races[i], false)
	}
	for i := range r.Deadlocks {
		addDeadlock(&r.Deadlocks[i], false)
	}
	for i, pruned := range r.Pruned {
		if pruned.Reason == Suppressed && !pruned.Potential {
			addRace(&r.Pruned[i].Race, true)
		}
	}
	for i := range r.PrunedDeadlocks {
		addDeadlock(&r.PrunedDeadlocks[i].Deadlock, true)
	}
	return entries
}
