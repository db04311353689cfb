package replay

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

// Results are findings together with their witnesses, which are named only once a report has given them ids.
type Results struct {
	Processes  []finding.Process
	Prediction report.Prediction
	// ExitStatus is that of the recorded run, if that ended by itself.
	ExitStatus *int

	// repeats counts the Processes that are only further runs of the first.
	repeats   int
	witnesses []func() witness.Witness
}

// token stands for a witness in finding.Evidence until Report saves it.
func (r *Results) token(w witness.Witness) string {
	return r.lazyToken(func() witness.Witness { return w })
}

func (r *Results) lazyToken(w func() witness.Witness) string {
	r.witnesses = append(r.witnesses, w)
	return strconv.Itoa(len(r.witnesses) - 1)
}

func (r *Results) cutShort(format string, count int) {
	if count > 0 {
		r.Prediction.Limits = append(r.Prediction.Limits, fmt.Sprintf(format, count))
	}
}

func (r *Results) addLimit(reason string) {
	if !slices.Contains(r.Prediction.Limits, reason) {
		r.Prediction.Limits = append(r.Prediction.Limits, reason)
	}
}

// Report saves a witness for each finding that is not suppressed. The report is whole even if that fails.
func (r *Results) Report(options report.Options, folder witness.Folder) (found *report.Report, err error) {
	found = report.Build(r.Processes, options)
	found.Processes -= r.repeats
	found.ExitStatus, found.Prediction = r.ExitStatus, &r.Prediction
	found.Complete = found.Complete && len(r.Prediction.Limits) == 0
	for _, entry := range found.Entries() {
		*entry.Processes = min(*entry.Processes, found.Processes)
		index, unwitnessed := strconv.Atoi(entry.Witness)
		if entry.Witness = ""; unwitnessed != nil || entry.IsSuppressed {
			continue
		}
		w := r.witnesses[index]()
		w.Finding = witness.Finding{Kind: kindOf(entry), ID: entry.ID, Aliases: entry.Aliases, Description: cmp.Or(w.Finding.Description, entry.Description)}
		path, failure := folder.Save(entry.ID, &w)
		if err = cmp.Or(err, failure); failure == nil {
			entry.Witness = path
		}
	}
	return found, err
}

func kindOf(entry report.Entry) witness.FindingKind {
	if entry.IsDeadlock {
		return witness.Deadlock
	}
	return witness.Race
}

// key tells findings apart without symbols. It is the same in every run, and may be finer than an id.
type key string

// keyer has the names of a process's modules.
type keyer map[trace.ModuleID]string

func keyerOf(process *finding.Process) keyer {
	names := keyer{}
	for _, module := range process.Modules {
		names[module.ID] = filepath.Base(module.Path)
	}
	return names
}

// place has so many frames of a stack.
func (k keyer) place(site *trace.Site, frames int) (text string) {
	for ; site != nil && frames > 0; site = site.Caller {
		if site.Via == "" {
			text += fmt.Sprintf("%q %x ", k[site.Module], site.Offset)
			frames--
		}
	}
	return text
}

func keyOf(kind string, places []string) key {
	slices.Sort(places)
	return key(kind + strings.Join(slices.Compact(places), "|"))
}

func (k keyer) race(race *finding.Race) key {
	return keyOf("race", []string{k.place(race.Accesses[0].Site, 1), k.place(race.Accesses[1].Site, 1)})
}

// deadlock goes by stacks, since all of a program's locks may be taken by one wrapper.
func (k keyer) deadlock(deadlock *finding.Deadlock) key {
	const frames = 16
	var places []string
	for _, wait := range deadlock.Waits[:cmp.Or(deadlock.Cycle, len(deadlock.Waits))] {
		if deadlock.Cycle > 0 || wait.For != trace.Join {
			places = append(places, k.place(wait.Site, frames))
		}
	}
	return keyOf("deadlock", places)
}

// evidence yields that of each race and deadlock of a process, with its key.
func evidence(process *finding.Process) func(yield func(key, *finding.Evidence) bool) {
	return func(yield func(key, *finding.Evidence) bool) {
		k := keyerOf(process)
		for i := range process.Races {
			if !yield(k.race(&process.Races[i]), &process.Races[i].Evidence) {
				return
			}
		}
		for i := range process.Deadlocks {
			if !yield(k.deadlock(&process.Deadlocks[i]), &process.Deadlocks[i].Evidence) {
				return
			}
		}
	}
}
