package report

import (
	"cmp"
	"maps"
	"slices"

	"hardrace/internal/finding"
)

// side and pair are the key under which races merge.
type side struct {
	position
	kind AccessKind
}

// pair is in the order of compareSides.
type pair [2]side

// compareSides puts a write before a read of the same position.
func compareSides(a, b side) int {
	return cmp.Or(cmp.Compare(a.exact, b.exact), cmp.Compare(b.kind, a.kind))
}

func comparePairs(a, b pair) int { return slices.CompareFunc(a[:], b[:], compareSides) }

func (p pair) asWrites() pair { return pair{{p[0].position, Write}, {p[1].position, Write}} }

// instance is a race as one process saw it, with accesses in the order of its pair.
type instance struct {
	finding.Race
	pairs [namings]pair
	namer *namer
	// pruned is the finding in its own order, unless the instance is a race.
	pruned *finding.Pruned
}

func newInstance(n *namer, race finding.Race) instance {
	in := instance{Race: race, namer: n}
	for by := range namings {
		p := &in.pairs[by]
		for i, access := range race.Accesses {
			p[i] = side{n.position(access.Site, by), kindOf(access)}
		}
		if cmp.Or(compareSides(p[0], p[1]), compareAccesses(race.Accesses[0], race.Accesses[1])) > 0 {
			if slices.Reverse(p[:]); by == byAllFiles {
				slices.Reverse(in.Accesses[:])
			}
		}
	}
	return in
}

func (in instance) pair() pair { return in.pairs[byAllFiles] }

func compareAccesses(a, b finding.Access) int {
	return cmp.Or(cmp.Compare(a.Site.Offset, b.Site.Offset), cmp.Compare(a.Thread.ID, b.Thread.ID))
}

// compareInstances puts first the one to show: by its evidence, and then two writes if there are such.
func compareInstances(a, b instance) int {
	return cmp.Or(
		Evidence(a.Evidence).compare(Evidence(b.Evidence)),
		comparePairs(a.pair(), b.pair()),
		slices.CompareFunc(a.Accesses[:], b.Accesses[:], compareAccesses),
		cmp.Compare(a.namer.process.PID, b.namer.process.PID),
		cmp.Compare(a.Addr, b.Addr))
}

// entry is all the instances that a report shows as one race.
type entry struct {
	id        string
	aliases   []string
	instances []instance
}

// positionsOf returns the pairs of positions that entries have, whatever their kinds.
func positionsOf(entries []entry) map[pair]bool {
	positions := make(map[pair]bool)
	for _, e := range entries {
		positions[e.instances[0].pair().asWrites()] = true
	}
	return positions
}

// mergeRaces leaves out the positions that are listed already.
func mergeRaces(namers []*namer, listed []entry, racesOf func(*finding.Process) []finding.Race) []entry {
	taken := positionsOf(listed)
	var instances []instance
	for _, n := range namers {
		for _, race := range racesOf(n.process) {
			if in := newInstance(n, race); !taken[in.pair().asWrites()] {
				instances = append(instances, in)
			}
		}
	}
	return entriesOf(instances)
}

// mergePruned leaves out positions that raced in any instance.
func mergePruned(namers []*namer, races []entry) []Pruned {
	raced := positionsOf(races)
	var instances []instance
	for _, n := range namers {
		for _, found := range n.process.Pruned {
			in := newInstance(n, found.Race)
			if in.pruned = &found; !raced[in.pair().asWrites()] {
				instances = append(instances, in)
			}
		}
	}
	var pruned []Pruned
	for _, e := range entriesOf(instances) {
		reason := slices.MinFunc(e.instances, compareInstances).pruned.Reason
		pruned = append(pruned, Pruned{Race: e.describe(e.instances), Reason: string(reason)})
	}
	return pruned
}

// entriesOf gives an entry every id that its instances have under any naming. Its
// own is the least by the modules' own files, of two writes if there are such.
func entriesOf(instances []instance) []entry {
	var pairs [namings]map[pair]bool
	var ids [namings]map[pair]string
	for by := range namings {
		pairs[by] = make(map[pair]bool)
		for _, in := range instances {
			pairs[by][in.pairs[by]] = true
		}
		ids[by] = identify(pairs[by])
	}
	groups := make(map[pair][]instance)
	for _, in := range instances {
		key := entryOf(in.pair(), pairs[byAllFiles])
		groups[key] = append(groups[key], in)
	}
	var entries []entry
	for _, key := range slices.SortedFunc(maps.Keys(groups), comparePairs) {
		e, all := entry{instances: groups[key]}, make(map[string]bool)
		for _, in := range e.instances {
			for by := range namings {
				all[ids[by][in.pairs[by]]] = true
			}
			if id := ids[byOwnFiles][in.pairs[byOwnFiles]]; in.pair() == key && (e.id == "" || id < e.id) {
				e.id = id
			}
		}
		e.aliases = aliasesOf(e.id, all)
		entries = append(entries, e)
	}
	return entries
}

// describe takes some of the instances of e.
func (e entry) describe(instances []instance) Race {
	shown := slices.MinFunc(instances, compareInstances)
	race := Race{ID: e.id, Aliases: e.aliases, Memory: shown.namer.wholeMemory(&shown.Race), OtherVariables: []string{}}
	race.Evidence = Evidence(shown.Evidence)
	accesses := shown.Accesses
	if shown.pruned != nil {
		accesses = shown.pruned.Accesses
	}
	for i, access := range accesses {
		race.Accesses[i] = shown.namer.access(access)
		if !race.Memory.hasBytes() {
			race.Accesses[i].Size = 0
		}
	}
	if race.Accesses[0].Kind == Read && shown.pruned == nil {
		slices.Reverse(race.Accesses[:])
	}
	processes := make(map[*namer]bool)
	var seen sightings
	for _, in := range instances {
		processes[in.namer] = true
		seen.add(in.namer.seen)
		if name := in.namer.memory(&in.Race).Name; name != "" && name != race.Memory.Name {
			race.OtherVariables = append(race.OtherVariables, name)
		}
	}
	race.Processes, race.Seen = len(processes), seen.seen()
	race.noteBuilds(shown.namer.builds())
	slices.Sort(race.OtherVariables)
	race.OtherVariables = slices.Compact(race.OtherVariables)
	return race
}
