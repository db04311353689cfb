package report

import (
	"fmt"
	"slices"
	"strings"

	"hardrace/internal/trace"
)

// note is a sentence about a race's background, and the place it speaks of.
type note struct {
	text string
	Place
}

func (n note) sentence() string { return n.text + n.inFunction() }

func (race Race) remarks(r *Report) []string {
	remarks := race.Evidence.remarks()
	if len(race.OtherVariables) > 0 {
		remarks = append(remarks, "also on "+strings.Join(race.OtherVariables, ", "))
	}
	if r.Processes > 1 && (r.Prediction == nil || r.isMerged) {
		remarks = append(remarks, fmt.Sprintf("seen in %d of %d processes", race.Processes, r.Processes))
	}
	if seen := race.whereAndWhen(); r.isMerged && seen != "" {
		remarks = append(remarks, seen)
	}
	return remarks
}

func (race Race) notes() []note {
	var notes []note
	if allocation, known := race.allocation(); known {
		notes = append(notes, allocation)
	}
	notes = slices.Concat(notes, race.Accesses[0].lockings(), race.Accesses[1].lockings())
	low, high := race.Accesses[0], race.Accesses[1]
	if low.Thread > high.Thread {
		low, high = high, low
	}
	if a, b := low.Created, high.Created; a != nil && b != nil && a.Thread == b.Thread && a.Via == b.Via &&
		slices.EqualFunc(a.Stack, b.Stack, looksSame) {
		text := fmt.Sprintf("%s created threads %d and %d", threadName(a.Thread), low.Thread, high.Thread)
		return append(notes, note{text, a.Place})
	}
	return slices.Concat(notes, low.creation(), high.creation())
}

func (race Race) allocation() (note, bool) {
	origin := race.Memory.Allocated
	if origin == nil || race.Memory.Kind == Stack {
		return note{}, false
	}
	deed := " allocated the memory"
	if race.Memory.Kind == Descriptor {
		deed = " opened the descriptor"
	}
	return note{threadName(origin.Thread) + deed, origin.Place}, true
}

func (a Access) lockings() []note {
	var notes []note
	for _, lock := range a.Locks {
		notes = append(notes, note{a.who() + " took " + lock.describe(), lock.Place})
	}
	return notes
}

// creation is empty for the main thread and those of an STD trace.
func (a Access) creation() []note {
	switch {
	case a.Created != nil:
		return []note{{threadName(a.Created.Thread) + " created " + threadName(a.Thread), a.Created.Place}}
	case a.Thread != trace.MainThread && a.ThreadName == "":
		return []note{{text: "the creation of " + threadName(a.Thread) + " was not seen"}}
	}
	return nil
}
