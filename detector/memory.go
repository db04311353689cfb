package detector

import (
	"iter"
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

const (
	// heapAlignment is the least that any allocator rounds its blocks to.
	heapAlignment = 8
	maxDenseFree  = 16 << 20
)

// allocation is a heap block, mapping or stack.
type allocation struct {
	size   uint64
	site   *trace.Site
	thread trace.ThreadID
	// These date a heap block of a trace with gaps.
	slot   slot
	time   uint64
	window uint32 // its hash
	freed  bool
}

func (a *allocation) isOfWindow(w window) bool { return a.window == w.hash() }

func (d *Detector) allocate(t *thread, e *trace.Event) {
	a := allocation{size: e.Arg, site: e.Site, thread: t.id, window: t.window.hash()}
	if e.Site.Kind == trace.Alloc {
		d.shadow.largestBlock = max(d.shadow.largestBlock, e.Arg)
		if d.windows.partial {
			d.prepare(t)
			a.slot, a.time = t.slot, t.time
		}
	}
	d.shadow.isLate = t.window < d.windows.latest
	d.shadow.allocate(e.Addr, a)
	d.shadow.isLate = false
}

// end includes a heap block's padding. That is nobody's, and keeping it apart
// would take finer cells.
func (a *allocation) end(start uint64) uint64 {
	end := start + a.size
	if a.site.Kind == trace.Alloc && start%heapAlignment == 0 {
		end += -end % heapAlignment
	}
	return end
}

// allocate gives a range a new owner and no past.
func (s *shadow) allocate(addr uint64, a allocation) {
	a.size = clampSize(addr, a.size)
	if a.size == 0 {
		return
	}
	end := a.end(addr)
	s.largest = max(s.largest, a.size)
	from := addr % blockSize
	to := min(from+(end-addr), blockSize)
	b := s.block(addr)
	in := s.contentsAt(addr)
	s.resetBlock(b, in, from, to, from+1)
	s.reset(addr+(to-from), end)
	if in.allocations == nil {
		in.allocations = new(offsetMap[allocation])
	}
	if m := in.allocations; m.has(from) {
		m.items[m.rank(from)] = a
	} else {
		m.insert(from, a)
		s.allocations++
	}
}

// free writes all of a heap block. If size is not 0, it forgets a mapping.
func (d *Detector) free(t *thread, site *trace.Site, addr, size uint64) {
	if size != 0 {
		d.shadow.isLate = t.window < d.windows.latest
		d.shadow.reset(addr, addr+clampSize(addr, size))
		d.shadow.isLate = false
		return
	}
	a := d.shadow.startingAt(addr)
	if d.windows.partial && (a == nil || !a.isOfWindow(t.window)) {
		d.freeUnseen(t, site, addr)
		return
	}
	if a == nil || a.freed || a.site.Kind != trace.Alloc { // the block is empty, and this is an earlier one
		return
	}
	if d.threads.made > 1 || d.windows.partial { // else everything to come follows this
		d.prepare(t)
		d.writeBlock(t, d.cursorFor(t, &trace.Access{Size: a.size, Site: site}), addr, a.end(addr))
	}
	a.freed = true
}

// freeUnseen writes what any heap block has, since this one may have been
// allocated in a gap, with any size.
func (d *Detector) freeUnseen(t *thread, site *trace.Site, addr uint64) {
	if addr%heapAlignment == 0 && addr < addressLimit {
		d.prepare(t)
		d.sweep(t, d.cursorFor(t, &trace.Access{Size: heapAlignment, Site: site}), addr, addr+heapAlignment)
	}
	if a := d.shadow.startingAt(addr); a != nil && a.site.Kind == trace.Alloc {
		a.freed = true
	}
}

// startingAt returns the allocation that starts at addr, or nil.
func (s *shadow) startingAt(addr uint64) *allocation {
	if s.existingBlock(addr) == nil {
		return nil
	}
	if m := s.contentsAt(addr).allocations; m != nil && m.has(addr%blockSize) {
		return &m.items[m.rank(addr%blockSize)]
	}
	return nil
}

// heapBlockAt returns the heap block that holds addr, or nil. Only the last
// allocation to start at or before addr can be that.
func (s *shadow) heapBlockAt(addr uint64) *allocation {
	const farthest = 1 << 30
	for back := uint64(0); back <= min(addr, s.largestBlock, farthest); {
		at := addr - back
		if s.existingBlock(at) == nil {
			back += at%regionSize + 1
			continue
		}
		if m := s.contentsAt(at).allocations; m != nil {
			if offset, ok := m.last(at % blockSize); ok {
				if a, start := &m.items[m.rank(offset)], at-at%blockSize+offset; a.site.Kind == trace.Alloc && addr < a.end(start) {
					return a
				}
				return nil
			}
		}
		back += at%blockSize + 1
	}
	return nil
}

// writeBlock leaves out the untouched regions of a very large block.
func (d *Detector) writeBlock(t *thread, c *cursor, start, end uint64) {
	if end-start <= maxDenseFree {
		d.sweep(t, c, start, end)
		return
	}
	for _, key := range slices.Sorted(d.shadow.regionsWithin(start, end)) {
		d.sweep(t, c, max(start, key*regionSize), min(end, (key+1)*regionSize))
	}
}

// regionsWithin yields the keys of the known regions that meet a range, in no
// order. Its cost follows what is known, however large the range is.
func (s *shadow) regionsWithin(start, end uint64) iter.Seq[uint64] {
	first, last := start/regionSize, (end-1)/regionSize
	return func(yield func(uint64) bool) {
		if last-first > uint64(len(s.regions)) {
			for key := range s.regions {
				if first <= key && key <= last && !yield(key) {
					return
				}
			}
			return
		}
		for key := first; key <= last; key++ {
			if s.regions[key] != nil && !yield(key) {
				return
			}
		}
	}
}

// reset forgets the accesses, objects and allocations from start up to end.
func (s *shadow) reset(start, end uint64) {
	if start >= end {
		return
	}
	if from := start % regionSize; end-start < regionSize-from && s.cachedBlock(start) != nil {
		s.resetBlocks(s.recentAt(start).parts, from, from+(end-start))
		return
	}
	for key := range s.regionsWithin(start, end) {
		s.resetRegion(s.regions[key], key*regionSize, start, end)
	}
}

func (s *shadow) resetRegion(r *region, base, start, end uint64) {
	from, to := max(start, base)-base, min(end-base, regionSize)
	entire := to-from == regionSize
	if r.blocks == nil && !entire {
		s.loadBlock(base)
	}
	if r.blocks != nil {
		s.resetBlocks(r.parts, from, to)
	}
	if entire {
		s.dropRegion(r, base)
	}
}

func (s *shadow) resetBlocks(of parts, from, to uint64) {
	for at := from - from%blockSize; at < to; at += blockSize {
		b, in := &of.blocks[at/blockSize], &of.contents[at/blockSize]
		if b.isFine() || b.whole != 0 || *in != (contents{}) {
			start := max(from, at) - at
			s.resetBlock(b, in, start, min(to-at, blockSize), start)
		}
	}
}

// resetBlock keeps the allocations that start below keepBelow.
func (s *shadow) resetBlock(b *block, in *contents, from, to, keepBelow uint64) {
	if in.objects != nil {
		s.dropObjects(b, in.objects, from, to)
	}
	if m := in.allocations; m != nil {
		for offset := m.next(keepBelow, to); offset < to; offset = m.next(offset+1, to) {
			m.remove(offset)
			s.allocations--
		}
	}
	s.overwrite(b, from, to, 0)
	if to-from == blockSize {
		b.visitors = 0
	}
	if to-keepBelow == blockSize {
		*in = contents{}
	}
}

// allocationAt returns the innermost allocation that holds addr, or nil. It
// searches backwards, which suits something done once for each new race.
func (s *shadow) allocationAt(addr uint64, evenIfFreed bool) *finding.Block {
	keys := slices.Sorted(s.regionsWithin(addr-min(addr, s.largest), addr+1))
	for _, key := range slices.Backward(keys) {
		blocks := s.regions[key].contents
		for i := regionBlocks - 1; blocks != nil && i >= 0; i-- {
			if found := blocks[i].allocationAt(key*regionSize+uint64(i)*blockSize, addr, evenIfFreed); found != nil {
				return found
			}
		}
	}
	return nil
}

// allocationAt looks among those that start in the block at base.
func (in *contents) allocationAt(base, addr uint64, evenIfFreed bool) *finding.Block {
	m := in.allocations
	if m == nil {
		return nil
	}
	var found *finding.Block
	for offset := m.next(0, blockSize); offset < blockSize; offset = m.next(offset+1, blockSize) {
		if start, a := base+offset, m.items[m.rank(offset)]; start <= addr && addr-start < a.size && (evenIfFreed || !a.freed) {
			found = &finding.Block{Addr: start, Size: a.size, Site: a.site, Thread: a.thread}
		}
	}
	return found
}
