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
	latest := make(frontier, len(t.Names.Variables))
	sweep(t, std.Release, std.Acquire, func(index int32, before moment) {
		e := t.Events[index]
		if e.Op != std.Read && e.Op != std.Write {
			return
		}
		rival := latest.add(t, index, before)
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

// frontier has the accesses to each variable that no later one stands for. One does if it
// follows the earlier, and conflicts with all that the earlier does.
type frontier [][]int32

// add returns the latest access that conflicts with a new one and does not precede it, or -1.
func (f frontier) add(t *std.Trace, index int32, before moment) (rival int32) {
	e, rival := t.Events[index], int32(-1)
	f[e.Operand] = append(slices.DeleteFunc(f[e.Operand], func(earlier int32) bool {
		other := t.Events[earlier]
		if before.follows(other.Thread, earlier) {
			return e.Op == std.Write || other.Op == std.Read
		}
		if e.Op == std.Write || other.Op == std.Write {
			rival = earlier
		}
		return false
	}), index)
	return rival
}
