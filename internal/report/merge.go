package report

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// position is what makes two instructions the same to a reader: the source line
// and every call that it was inlined through or, failing that, the address.
type position struct {
	exact string
	// portable leaves out directories, so that it survives a build elsewhere.
	portable string
}

func (n *namer) position(site *trace.Site) position {
	located := locatedSite(site)
	if located == nil {
		text := fmt.Sprintf("via %q", site.Via)
		return position{text, text}
	}
	binary := n.binaries[located.Module]
	if binary == nil {
		// The offset may be a run-time address.
		return position{fmt.Sprintf("unknown %#x", located.Offset), "unknown"}
	}
	frames := binary.framesAt(located.Offset)
	if frames[0].Line == 0 {
		text := fmt.Sprintf("code %q %#x", binary.identity(), located.Offset)
		return position{text, text}
	}
	var p position
	for _, frame := range frames {
		// Line numbers are padded so that positions sort in source order.
		const format = "%q %010d %q "
		p.exact += fmt.Sprintf(format, frame.File, frame.Line, frame.Function)
		p.portable += fmt.Sprintf(format, path.Base(frame.File), frame.Line, frame.Function)
	}
	return p
}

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
	pair  pair
	namer *namer
	// pruned is the finding in its own order, unless the instance is a race.
	pruned *finding.Pruned
}

func newInstance(n *namer, race finding.Race) instance {
	in := instance{Race: race, namer: n}
	for i, access := range race.Accesses {
		in.pair[i] = side{n.position(access.Site), kindOf(access)}
	}
	if cmp.Or(compareSides(in.pair[0], in.pair[1]), compareAccesses(race.Accesses[0], race.Accesses[1])) > 0 {
		slices.Reverse(in.pair[:])
		slices.Reverse(in.Accesses[:])
	}
	return in
}

func compareAccesses(a, b finding.Access) int {
	return cmp.Or(cmp.Compare(a.Site.Offset, b.Site.Offset), cmp.Compare(a.Thread.ID, b.Thread.ID))
}

// compareInstances puts first the one to show: two writes if there are such.
func compareInstances(a, b instance) int {
	return cmp.Or(
		comparePairs(a.pair, b.pair),
		slices.CompareFunc(a.Accesses[:], b.Accesses[:], compareAccesses),
		cmp.Compare(a.namer.process.PID, b.namer.process.PID),
		cmp.Compare(a.Addr, b.Addr))
}

// entry is all the instances that a report shows as one race.
type entry struct {
	id        string
	instances []instance
}

// positionsOf returns the pairs of positions that entries have, whatever their kinds.
func positionsOf(entries []entry) map[pair]bool {
	positions := make(map[pair]bool)
	for _, e := range entries {
		positions[e.instances[0].pair.asWrites()] = true
	}
	return positions
}

// mergeRaces leaves out the positions that are listed already.
func mergeRaces(namers []*namer, listed []entry, racesOf func(*finding.Process) []finding.Race) []entry {
	taken := positionsOf(listed)
	groups := make(map[pair][]instance)
	for _, n := range namers {
		for _, race := range racesOf(n.process) {
			if in := newInstance(n, race); !taken[in.pair.asWrites()] {
				groups[in.pair] = append(groups[in.pair], in)
			}
		}
	}
	return entriesOf(groups)
}

// mergePruned leaves out positions that raced in any instance.
func mergePruned(namers []*namer, races []entry) []Pruned {
	raced := positionsOf(races)
	groups := make(map[pair][]instance)
	for _, n := range namers {
		for _, found := range n.process.Pruned {
			in := newInstance(n, found.Race)
			if in.pruned = &found; !raced[in.pair.asWrites()] {
				groups[in.pair] = append(groups[in.pair], in)
			}
		}
	}
	var pruned []Pruned
	for _, e := range entriesOf(groups) {
		reason := slices.MinFunc(e.instances, compareInstances).pruned.Reason
		pruned = append(pruned, Pruned{Race: describeRace(e.id, e.instances), Reason: string(reason)})
	}
	return pruned
}

func entriesOf(groups map[pair][]instance) []entry {
	// The read in x++ races wherever its write does, and tells nothing more.
	for _, key := range slices.Collect(maps.Keys(groups)) {
		if writes := key.asWrites(); key != writes && groups[writes] != nil {
			groups[writes] = append(groups[writes], groups[key]...)
			delete(groups, key)
		}
	}
	keys := slices.SortedFunc(maps.Keys(groups), comparePairs)
	entries := make([]entry, len(keys))
	for i, id := range identify(keys) {
		entries[i] = entry{id, groups[keys[i]]}
	}
	return entries
}

// identify gives each pair an id. It ignores kinds, because one run may catch the
// read of a statement and the next its write, unless two pairs would then share one.
func identify(pairs []pair) []string {
	ids := make([]string, len(pairs))
	uses := make(map[string]int)
	for i, p := range pairs {
		ids[i] = digest(min(p[0].portable, p[1].portable), max(p[0].portable, p[1].portable))
		uses[ids[i]]++
	}
	for i, p := range pairs {
		if uses[ids[i]] > 1 {
			ids[i] = digest(p[0].exact, string(p[0].kind), p[1].exact, string(p[1].kind))
		}
	}
	return ids
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}

func describeRace(id string, instances []instance) Race {
	shown := slices.MinFunc(instances, compareInstances)
	race := Race{ID: id, Memory: shown.namer.wholeMemory(&shown.Race), OtherVariables: []string{}}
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
	for _, in := range instances {
		processes[in.namer] = true
		if name := in.namer.memory(&in.Race).Name; name != "" && name != race.Memory.Name {
			race.OtherVariables = append(race.OtherVariables, name)
		}
	}
	race.Processes = len(processes)
	slices.Sort(race.OtherVariables)
	race.OtherVariables = slices.Compact(race.OtherVariables)
	return race
}
