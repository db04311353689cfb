package detector

import (
	"cmp"
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// places is an unordered pair of code locations, the lesser first.
type places [2]trace.Location

// maxInstances bounds the pairs of stacks that are kept for a pair of places. A
// suppression that names a caller must not hide the races of other callers.
const maxInstances = 16

// pairs holds, for pairs of places, a hash of each pair of stacks that led there.
type pairs struct {
	seen   map[places][]uint64
	recent [256][2]*trace.Site // pairs of sites that are not new
}

// pruned keeps the first release and acquire of each pair of places.
type pruned struct {
	pairs
	found []finding.Pruned
}

// races keeps the first races of each pair of places.
type races struct {
	pairs
	found []finding.Race
	// observe, if set, hears of every racy range, repeats included.
	observe func(addr, size uint64)
}

func placeOf(site *trace.Site) trace.Location {
	if site.Via != "" && site.Caller != nil {
		return site.Caller.Location
	}
	return site.Location
}

func (r *pairs) recentOf(a, b *trace.Site) *[2]*trace.Site {
	return &r.recent[(a.Serial*31+b.Serial)%uint32(len(r.recent))]
}

// isNew reports whether this is the first race between the places of two sites
// by way of their stacks.
func (r *pairs) isNew(a, b *trace.Site) bool {
	recent := r.recentOf(a, b)
	if *recent == [2]*trace.Site{a, b} {
		return false
	}
	*recent = [2]*trace.Site{a, b}
	pair := places{placeOf(a), placeOf(b)}
	if cmp.Or(cmp.Compare(pair[0].Module, pair[1].Module), cmp.Compare(pair[0].Offset, pair[1].Offset)) > 0 {
		pair[0], pair[1] = pair[1], pair[0]
	}
	known := r.seen[pair]
	if len(known) == maxInstances {
		return false
	}
	stacks := hashOfStack(a) + hashOfStack(b)
	if slices.Contains(known, stacks) {
		return false
	}
	if r.seen == nil {
		r.seen = map[places][]uint64{}
	}
	r.seen[pair] = append(known, stacks)
	return true
}

func hashOfStack(site *trace.Site) (hash uint64) {
	const deepest = 64
	for depth := 0; site.Caller != nil && depth < deepest; depth++ {
		site = site.Caller
		hash = (hash ^ hash>>31 + site.Offset + uint64(site.Module)<<48) * hashFactor
	}
	return hash
}

// report takes a race on size bytes at addr.
func (d *Detector) report(t *thread, earlier, later labelID, addr, size uint64) {
	if d.isTransferred(t, earlier, later, addr) {
		return
	}
	h := &d.history
	first, second := h.sourceOf(earlier).site, h.sourceOf(later).site
	isKnown := *d.races.recentOf(first, second) == [2]*trace.Site{first, second}
	if d.windows.partial && !isKnown && d.isHandedOverUnseen(t, earlier, addr) {
		if d.pruned.isNew(first, second) {
			d.pruned.found = append(d.pruned.found, finding.Pruned{Race: d.describeRace(earlier, later, addr), Reason: finding.AddressTransfer})
		}
		return
	}
	if d.races.observe != nil {
		d.races.observe(addr, size)
	}
	if d.races.isNew(first, second) {
		d.races.found = append(d.races.found, d.describeRace(earlier, later, addr))
	}
}

func (d *Detector) describeRace(earlier, later labelID, addr uint64) finding.Race {
	h := &d.history
	return finding.Race{
		Addr:     addr,
		Accesses: [2]finding.Access{h.describe(earlier), h.describe(later)},
		Block:    d.shadow.allocationAt(addr, h.sourceOf(earlier).site.Kind == trace.Free),
	}
}

func (h *history) describe(made labelID) finding.Access {
	from, s := h.sourceOf(made), h.spanOf(made)
	access := finding.Access{Site: from.site, Size: from.size, Thread: *h.threadOf(s)}
	for id := s.locks; h.lockset(id).site != nil; id = h.lockset(id).earlier {
		set := h.lockset(id)
		// Of a recursive lock's holds, the first stands for all.
		access.Locks = slices.DeleteFunc(access.Locks, func(later finding.Lock) bool { return later.Addr == set.addr })
		access.Locks = append(access.Locks, finding.Lock{Addr: set.addr, Shared: set.site.Kind == trace.ReadLock, Taken: set.site})
	}
	slices.Reverse(access.Locks)
	return access
}
