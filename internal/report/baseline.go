package report

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Baseline holds the races and deadlocks of earlier reports. The zero value has none.
type Baseline struct {
	// A known race excuses a potential one, but not the other way round.
	races, potential outlines
	deadlocks        outlines
}

// outlined is a race or a deadlock. Its first id is its own.
type outlined interface {
	ids() []string
	outline() string
}

// outlines has the outline of each race, by id and by alias.
type outlines map[string]knownRace

type knownRace struct{ id, outline string }

func (b outlines) add(race outlined) {
	for i, id := range race.ids() {
		if _, listed := b[id]; i == 0 || !listed {
			b[id] = knownRace{race.ids()[0], race.outline()}
		}
	}
}

// Read adds the races of a JSON report, with those that its own baseline covered.
func (b *Baseline) Read(path string) error {
	earlier, err := ReadFile(path)
	if err != nil {
		return fmt.Errorf("baseline %w", err)
	}
	if b.races == nil {
		b.races, b.potential, b.deadlocks = outlines{}, outlines{}, outlines{}
	}
	for _, deadlock := range earlier.Deadlocks {
		b.deadlocks.add(deadlock)
	}
	for _, pruned := range earlier.PrunedDeadlocks {
		if pruned.Baseline {
			b.deadlocks.add(pruned.Deadlock)
		}
	}
	for _, pruned := range earlier.Pruned {
		if pruned.Baseline && pruned.Potential {
			earlier.Potential = append(earlier.Potential, pruned.Race)
		} else if pruned.Baseline {
			earlier.Races = append(earlier.Races, pruned.Race)
		}
	}
	for _, race := range earlier.Races {
		b.races.add(race)
	}
	for _, race := range slices.Concat(earlier.Races, earlier.Potential) {
		b.potential.add(race)
	}
	return nil
}

// split separates the new races from the known.
func (b outlines) split(races []Race) (fresh []Race, known []Pruned) {
	fresh = []Race{}
	for i, isKnown := range areKnown(b, races) {
		if isKnown {
			known = append(known, Pruned{Race: races[i], Reason: Suppressed, Baseline: true})
		} else {
			fresh = append(fresh, races[i])
		}
	}
	return fresh, known
}

// areKnown says which entries the baseline has. Ids follow line numbers, so
// after an edit a known race has another id and a new one may have its old id:
// where both reports have the source, outlines decide. A known race stands in
// for only one, so that a copy of a racy line is new.
func areKnown[T outlined](b outlines, races []T) []bool {
	vacant := make(map[string]int)
	for id, known := range b {
		if id == known.id {
			vacant[known.outline]++
		}
	}
	inPlace := make([]bool, len(races))
	for i, race := range races {
		now := race.outline()
		for _, id := range race.ids() {
			if before, listed := b[id]; listed && (before.outline == now || before.outline == "" || now == "") {
				inPlace[i] = true
				vacant[before.outline]--
				break
			}
		}
	}
	for i, race := range races {
		if outline := race.outline(); !inPlace[i] && outline != "" && vacant[outline] > 0 {
			inPlace[i] = true
			vacant[outline]--
		}
	}
	return inPlace
}

// outline is a race's two positions with the text of each line in place of its
// number. It is empty unless both accesses have their source.
func (race Race) outline() string {
	var sides [2]string
	for i, access := range race.Accesses {
		hasSource := false
		for _, frame := range access.Stack {
			hasSource = hasSource || frame.Source != ""
			sides[i] += fmt.Sprintf("%q %q %q ", path.Base(frame.File), frame.Function, strings.Join(strings.Fields(frame.Source), ""))
			if !frame.Inlined {
				break
			}
		}
		if !hasSource {
			return ""
		}
	}
	return digest(min(sides[0], sides[1]), max(sides[0], sides[1]))
}
