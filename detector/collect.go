package detector

import (
	"math/bits"
)

const (
	// A collection visits every cell and every survivor. These trade its time
	// against the memory of the entries made in between.
	minBudget          = 1 << 16
	cellsPerEntry      = 8
	entriesPerSurvivor = 3
	maxExtraEntries    = 3 << 20
)

// collector drops the entries that no cell names. The rest keep their order.
type collector struct {
	survivors int // of the last collection
	nextCheck int // size of the history below which none is due
	slotDebt  int // see assignSlot

	lanes                           [commonLane + 1]marks
	sources, spans, locksets, reads marks
}

// collectionBudget is how many entries pay for one collection.
func (d *Detector) collectionBudget() int {
	c := &d.collector
	extra := min(entriesPerSurvivor*c.survivors, maxExtraEntries)
	return min(minBudget+c.survivors/2+extra+d.shadow.cells/cellsPerEntry, maxSurvivors/2)
}

// collectIfDue may invalidate every cursor.
func (d *Detector) collectIfDue() {
	c := &d.collector
	if d.history.size-c.survivors > d.collectionBudget() {
		d.collect()
	}
	c.nextCheck = c.survivors + d.collectionBudget()
}

func (d *Detector) collect() {
	h, c := &d.history, &d.collector
	c.mark(h, &d.shadow)
	if c.survivors > d.limits.maxSurvivors {
		d.limits.stop(reasonNoLabels)
	}
	c.renumberCells(&d.shadow)
	c.compact(h)
	h.size, c.slotDebt, c.nextCheck = c.survivors, 0, 0
	clear(h.readMemo[:])
	clear(d.cursors[:])
	clear(h.locksetMemo[:])
	clear(h.nodeMemo[:])
	clear(d.atomicCursors[:])

	slots := d.threads.slots.all
	for i := range slots {
		slots[i].lastAccess = 0
		if t := slots[i].tenant; t != nil {
			forgetLocksets(t.held[:cap(t.held)])
			t.view.reset(t.slot)
			t.sinceTick, t.bare = noLabelYet, 0
			d.restamp(t)
		}
	}
	for i := uint32(1); i < h.spans.length; i++ {
		s := h.spans.at(i)
		slots[s.slot].lastAccess = s.time
	}
}

// mark finds the survivors, and counts them.
func (c *collector) mark(h *history, s *shadow) {
	for lane := range c.lanes {
		c.lanes[lane].reset(h.lanes[lane].length)
	}
	c.sources.reset(h.sources.length)
	c.spans.reset(h.spans.length)
	c.locksets.reset(h.locksets.length)
	c.reads.reset(h.reads.length)
	c.markLabel(0)

	var last cell
	for cells := range s.allCells {
		for _, past := range cells {
			if past == last {
				continue
			}
			last = past
			c.markLabel(past.write())
			set := past.reads()
			for ; set >= readList && !c.reads.has(uint32(set-readList)); set = h.node(set).rest {
				c.reads.add(uint32(set - readList))
				c.markLabel(h.node(set).label)
			}
			if set < readList {
				c.markLabel(labelID(set))
			}
		}
	}

	c.survivors = c.reads.number()
	for lane := range c.lanes {
		c.survivors += c.lanes[lane].number()
		for i := range c.lanes[lane].all {
			l := h.lanes[lane].at(i)
			c.sources.add(uint32(l.source))
			c.spans.add(uint32(l.span))
		}
	}
	c.locksets.add(0)
	for i := range c.spans.all {
		for set := h.spans.at(i).locks; !c.locksets.has(uint32(set)); set = h.lockset(set).earlier {
			c.locksets.add(uint32(set))
		}
	}
	c.survivors += c.sources.number() + c.spans.number() + c.locksets.number()
}

func (c *collector) markLabel(id labelID) { c.lanes[id.lane()].add(id.index()) }

func (c *collector) newLabelID(id labelID) labelID {
	lane := id.lane()
	return makeLabelID(lane, c.lanes[lane].rank(id.index())) | id&allMarks
}

func (c *collector) newReadSet(set readSet) readSet {
	if set < readList {
		return readSet(c.newLabelID(labelID(set)))
	}
	return readList + readSet(c.reads.rank(uint32(set-readList)))
}

func (c *collector) renumberCells(s *shadow) {
	var before, after cell
	for cells := range s.allCells {
		for i, old := range cells {
			if old != before {
				before, after = old, makeCell(c.newLabelID(old.write()), c.newReadSet(old.reads()))
			}
			cells[i] = after
		}
	}
}

func (c *collector) compact(h *history) {
	for lane := range h.lanes {
		h.lanes[lane].keep(&c.lanes[lane], func(l *label) {
			*l = label{sourceID(c.sources.rank(uint32(l.source))), spanID(c.spans.rank(uint32(l.span)))}
		})
	}
	h.sources.keep(&c.sources, func(*source) {})
	h.spans.keep(&c.spans, func(s *span) { s.locks = locksetID(c.locksets.rank(uint32(s.locks))) })
	h.locksets.keep(&c.locksets, func(set *lockset) { set.earlier = locksetID(c.locksets.rank(uint32(set.earlier))) })
	h.reads.keep(&c.reads, func(n *readNode) { n.label, n.rest = c.newLabelID(n.label), c.newReadSet(n.rest) })
}

// marks is a set of indices in a table.
type marks struct{ groups []markGroup }

type markGroup struct {
	bits  uint32
	below uint32 // members of earlier groups, once numbered
}

func (m *marks) reset(length uint32) {
	m.groups = append(m.groups[:0], make([]markGroup, length/32+1)...)
}

func (m *marks) add(i uint32)      { m.groups[i/32].bits |= 1 << (i % 32) }
func (m *marks) has(i uint32) bool { return m.groups[i/32].bits>>(i%32)&1 != 0 }

// number readies the set for rank, and returns its size.
func (m *marks) number() int {
	total := 0
	for i := range m.groups {
		m.groups[i].below = uint32(total)
		total += bits.OnesCount32(m.groups[i].bits)
	}
	return total
}

// rank counts the members below i.
func (m *marks) rank(i uint32) uint32 {
	group := m.groups[i/32]
	return group.below + uint32(bits.OnesCount32(group.bits&(1<<(i%32)-1)))
}

func (m *marks) all(yield func(uint32) bool) {
	for i, group := range m.groups {
		for rest := group.bits; rest != 0; rest &= rest - 1 {
			if !yield(uint32(i*32 + bits.TrailingZeros32(rest))) {
				return
			}
		}
	}
}
