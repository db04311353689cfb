package stdpredict

import (
	"slices"

	"hardrace/decoder/std"
	"hardrace/internal/finding"
)

// RacyEvents counts the accesses that conflict with an earlier one which does not happen
// before them, and returns the race of each with the latest such, without repeating
// locations and variable. The detector finds the same variables but fewer accesses, since
// it lets a write stand for all earlier accesses, even those that it raced with.
func RacyEvents(t *std.Trace) (count int, races []finding.Race) {
	type key struct {
		places
		variable int32
	}
	h, seen := newHistory(t), map[key]bool{}
	latest := make([][]int32, len(t.Names.Variables)) // each thread's last read and write
	sweep(t, std.Release, std.Acquire, func(index int32, before moment) {
		e := t.Events[index]
		if e.Op != std.Read && e.Op != std.Write {
			return
		}
		rival := int32(-1)
		latest[e.Operand] = append(slices.DeleteFunc(latest[e.Operand], func(earlier int32) bool {
			other := t.Events[earlier]
			if conflict(other, e) && !before.follows(other.Thread, earlier) {
				rival = earlier
			}
			return other.Thread == e.Thread && other.Op == e.Op
		}), index)
		if rival < 0 {
			return
		}
		count++
		if k := (key{h.placesOf(rival, index), e.Operand}); !seen[k] {
			seen[k], races = true, append(races, h.race(rival, index))
		}
	})
	return count, races
}

// conflict takes accesses to one variable.
func conflict(a, b std.Event) bool {
	return a.Thread != b.Thread && (a.Op == std.Write || b.Op == std.Write)
}
