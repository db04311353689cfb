package stdpredict

import (
	"cmp"
	"fmt"
	"slices"

	"hardrace/decoder/std"
)

// maxRivals bounds the accesses of one group that are paired with one later access.
const maxRivals = 256

// raceFinder pairs each access with the latest one that it can race with, of those
// whose locations have not been paired yet.
type raceFinder struct {
	*predictor
	// groups has the accesses to each variable, by thread, op and lockset.
	groups [][][]int32
	paired map[places]bool
	rivals []int32
}

func newRaceFinder(p *predictor) *raceFinder {
	return &raceFinder{predictor: p, groups: make([][][]int32, len(p.Names.Variables)), paired: map[places]bool{}}
}

func (f *raceFinder) visit(index int32, before moment) {
	e := f.Events[index]
	if e.Op != std.Read && e.Op != std.Write || !f.spend(len(f.groups[e.Operand])) {
		return
	}
	f.rivals = f.rivals[:0]
	isGrouped, isCut := false, false
	for i, group := range f.groups[e.Operand] {
		other := f.Events[group[0]]
		if other.Thread == e.Thread && other.Op == e.Op && f.locksets[group[0]].key == f.locksets[index].key {
			f.groups[e.Operand][i], isGrouped = append(group, index), true
		} else if conflict(other, e) && !before.follows(other.Thread, group[len(group)-1]) && !f.shareLock(group[0], index) {
			ordered, _ := slices.BinarySearch(group, before.timeOf(other.Thread))
			isCut = !f.addRivals(group[ordered:], index) || isCut
		}
	}
	if !isGrouped {
		f.groups[e.Operand] = append(f.groups[e.Operand], []int32{index})
	}
	slices.SortFunc(f.rivals, func(a, b int32) int { return cmp.Compare(b, a) })
	if !slices.ContainsFunc(f.rivals, func(rival int32) bool { return f.try(rival, index) }) && isCut {
		f.limits[reasonRepeats] = true
	}
}

// addRivals reports whether it took them all, or met a pair that is reported already.
func (f *raceFinder) addRivals(unordered []int32, index int32) bool {
	latest := unordered[max(len(unordered)-maxRivals, 0):]
	f.workLeft -= len(latest)
	isCovered, paired := len(latest) == len(unordered), int32(-1)
	for _, rival := range latest {
		if location := f.Events[rival].Location; location == paired || f.paired[f.placesOf(rival, index)] {
			isCovered, paired = true, location
		} else {
			f.rivals = append(f.rivals, rival)
		}
	}
	return isCovered
}

func (f *raceFinder) try(earlier, later int32) bool {
	w, isFound := f.reach(earlier, later)
	if !isFound {
		return false
	}
	w.add(earlier)
	w.add(later)
	w.Description = fmt.Sprintf("race on %s between %s and %s", f.Names.Variables[f.Events[later].Operand], f.describe(earlier), f.describe(later))
	race := f.race(earlier, later)
	race.Unconfirmed, f.paired[f.placesOf(earlier, later)] = true, true
	f.result.Process.Races, f.result.Races = append(f.result.Process.Races, race), append(f.result.Races, w)
	return true
}
