package report

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Baseline holds the races of earlier reports. The zero value has none.
type Baseline struct {
	// A known race excuses a potential one, but not the other way round.
	races, potential outlines
}

// outlines has the outline of each race, by id and by alias.
type outlines map[string]knownRace

type knownRace struct{ id, outline string }

func (b outlines) add(race Race) {
	for i, id := range race.ids() {
		if _, listed := b[id]; i == 0 || !listed {
			b[id] = knownRace{race.ID, race.outline()}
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
		b.races, b.potential = outlines{}, outlines{}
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

// split separates the new races from the known. Ids follow line numbers, so
// after an edit a known race has another id and a new one may have its old id:
// where both reports have the source, outlines decide. A known race stands in
// for only one, so that a copy of a racy line is new.
func (b outlines) split(races []Race) (fresh []Race, known []Pruned) {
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
	fresh = []Race{}
	for i, race := range races {
		if !inPlace[i] {
			outline := race.outline()
			if outline == "" || vacant[outline] <= 0 {
				fresh = append(fresh, race)
				continue
			}
			vacant[outline]--
		}
		known = append(known, Pruned{Race: race, Reason: Suppressed, Baseline: true})
	}
	return fresh, known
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
