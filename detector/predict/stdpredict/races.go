package stdpredict

import (
	"cmp"
	"fmt"
	"slices"

	"hardrace/decoder/std"
)

// maxRivals bounds the accesses of one list that are paired with one later access.
const maxRivals = 256

// raceFinder pairs each access with the latest one that it can race with, of those
// whose locations have not been paired yet.
type raceFinder struct {
	*predictor
	latest frontier
	// reads and writes have the groups of each variable.
	reads, writes [][]*group
	groups        map[groupKey]*group
	paired        map[places]bool
	rivals        []int32
}

// group is the reads or the writes of one variable under one lockset, in a list for each thread.
type group struct {
	*lockset
	lists [][]int32
	// opposed has the conflicting groups that share no lock with it, of so many reads and writes.
	opposed               []*group
	readsSeen, writesSeen int
}

type groupKey struct {
	lockset  *lockset
	variable int32
	op       std.Op
}

func newRaceFinder(p *predictor) *raceFinder {
	count := len(p.Names.Variables)
	return &raceFinder{
		predictor: p, latest: make(frontier, count), reads: make([][]*group, count), writes: make([][]*group, count),
		groups: map[groupKey]*group{}, paired: map[places]bool{},
	}
}

func (f *raceFinder) visit(index int32, before moment) {
	e := f.Events[index]
	if e.Op != std.Read && e.Op != std.Write || !f.spend(1) {
		return
	}
	g := f.remember(index)
	if f.latest.add(f.Trace, index, before) >= 0 {
		g.writesSeen += f.oppose(g, f.writes[e.Operand][g.writesSeen:])
		if e.Op == std.Write {
			g.readsSeen += f.oppose(g, f.reads[e.Operand][g.readsSeen:])
		}
		isCut := f.gather(g.opposed, index, before)
		slices.SortFunc(f.rivals, func(a, b int32) int { return cmp.Compare(b, a) })
		if !slices.ContainsFunc(f.rivals, func(rival int32) bool { return f.try(rival, index) }) && isCut {
			f.limits[reasonRepeats] = true
		}
	}
}

func (f *raceFinder) oppose(g *group, others []*group) (seen int) {
	for _, other := range others {
		if !g.meets(other.lockset) {
			g.opposed = append(g.opposed, other)
		}
	}
	f.workLeft -= len(others)
	return len(others)
}

func (f *raceFinder) remember(index int32) *group {
	e := f.Events[index]
	key, all := groupKey{f.held[index].lockset, e.Operand, e.Op}, f.reads
	if e.Op == std.Write {
		all = f.writes
	}
	g := f.groups[key]
	if g == nil {
		g = &group{lockset: key.lockset}
		f.groups[key], all[e.Operand] = g, append(all[e.Operand], g)
	}
	i, isKnown := slices.BinarySearchFunc(g.lists, e.Thread, func(list []int32, thread int32) int { return int(f.Events[list[0]].Thread - thread) })
	if !isKnown {
		g.lists = slices.Insert(g.lists, i, nil)
	}
	g.lists[i] = append(g.lists[i], index)
	return g
}

// gather lists the rivals of an access, and reports whether a limit left some out.
func (f *raceFinder) gather(groups []*group, index int32, before moment) (isCut bool) {
	f.rivals = f.rivals[:0]
	for _, g := range groups {
		f.workLeft -= len(g.lists)
		for _, list := range g.lists {
			if thread := f.Events[list[0]].Thread; thread != before.thread && !before.follows(thread, list[len(list)-1]) {
				ordered, _ := slices.BinarySearch(list, before.timeOf(thread))
				isCut = !f.addRivals(list[ordered:], index) || isCut
			}
		}
	}
	return isCut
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
