package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const maxBaselineBytes = 256 << 20

// Baseline holds the races of earlier reports. The zero value has none.
type Baseline struct {
	// A known race excuses a potential one, but not the other way round.
	races, potential outlines
}

// outlines has the outline of each race, by id.
type outlines map[string]string

// Read adds the races of a JSON report, with those that its own baseline covered.
func (b *Baseline) Read(path string) error {
	text, err := readText(path, maxBaselineBytes)
	if err != nil {
		return fmt.Errorf("baseline %s: %w", path, err)
	}
	races, err := parseBaseline(text)
	if err != nil {
		return fmt.Errorf("baseline %s: %w; write one with --format json -o FILE", path, err)
	}
	if b.races == nil {
		b.races, b.potential = outlines{}, outlines{}
	}
	for _, race := range races {
		id, outline := strings.ToLower(race.ID), race.outline()
		if b.potential[id] = outline; !race.Potential {
			b.races[id] = outline
		}
	}
	return nil
}

func parseBaseline(text []byte) ([]Pruned, error) {
	var earlier struct {
		Version   int
		Races     []Pruned
		Potential []Race
		Pruned    []Pruned
	}
	err := json.Unmarshal(text, &earlier)
	lineAt := func(offset int64) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: not JSON: %w", lineAt(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("line %d: not a hardrace report: unexpected %s", lineAt(wrong.Offset), wrong.Value)
	}
	switch {
	case err != nil:
		return nil, err
	case earlier.Version == 0 || earlier.Races == nil:
		return nil, errors.New(`not a hardrace report: it needs "version" and "races"`)
	case earlier.Version != Version:
		return nil, fmt.Errorf("its version is %d, not %d", earlier.Version, Version)
	}
	races := earlier.Races
	for _, pruned := range earlier.Pruned {
		if pruned.Baseline {
			races = append(races, pruned)
		}
	}
	for _, race := range earlier.Potential {
		races = append(races, Pruned{Race: race, Potential: true})
	}
	if i := slices.IndexFunc(races, func(race Pruned) bool { return !raceID.MatchString(race.ID) }); i >= 0 {
		return nil, fmt.Errorf("race %d has the id %.40q, which is not 16 hexadecimal digits", i+1, races[i].ID)
	}
	return races, nil
}

// split separates the new races from the known. Ids follow line numbers, so
// after an edit a known race has another id and a new one may have its old id:
// where both reports have the source, outlines decide. A known race stands in
// for only one, so that a copy of a racy line is new.
func (b outlines) split(races []Race) (fresh []Race, known []Pruned) {
	vacant := make(map[string]int)
	for _, outline := range b {
		vacant[outline]++
	}
	inPlace := make([]bool, len(races))
	for i, race := range races {
		before, listed := b[race.ID]
		if now := race.outline(); listed && (before == now || before == "" || now == "") {
			inPlace[i] = true
			vacant[before]--
		}
	}
	fresh = []Race{}
	for i, race := range races {
		if !inPlace[i] {
			outline := race.outline()
			if outline == "" || vacant[outline] == 0 {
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
