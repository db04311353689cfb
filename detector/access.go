package detector

import (
	"unsafe"

	"hardrace/internal/trace"
)

// maxVector is the size up to which cells are quicker checked than a block's mask.
const maxVector = 32

// prepare comes before t makes labels. Nothing else renumbers them.
func (d *Detector) prepare(t *thread) {
	if t.slot == noSlot || d.history.size > d.collector.nextCheck {
		d.makeReady(t)
	}
}

func (d *Detector) makeReady(t *thread) {
	d.collectIfDue()
	if t.slot == noSlot {
		d.assignSlot(t)
	}
}

func (d *Detector) accessAll(t *thread, batch []trace.Access) {
	for len(batch) > 0 {
		d.currentSpan(t)
		done := d.accessScalars(t, batch)
		if done == len(batch) {
			return
		}
		a := &batch[done]
		d.access(t, d.cursorFor(t, a), d.shadow.cachedBlock(a.Addr), a)
		batch = batch[done+1:]
	}
}

// accessScalars handles the usual case, and counts the leading accesses that are
// that: aligned, and one cell or two equal ones, whose past is seen at a glance to
// be no rival. It calls nothing, so that all it needs stays in registers. It needs
// the span of t.
func (d *Detector) accessScalars(t *thread, batch []trace.Access) int {
	const cellSize = wordSize
	_, _ = d.stamps, t.stamp // tests for nil, once
	for i := range batch {
		a := &batch[i]
		addr, size := a.Addr, a.Size
		c := d.cursorAt(t, a.Site, size)
		if c.site != a.Site || c.size != size {
			return i
		}
		if c.stamp != t.stamp {
			index := t.labels.length
			if index%tablePage == 0 {
				return i
			}
			t.labels.length++
			*t.labels.at(index) = label{c.source, t.span}
			d.history.size++
			c.setLabel(t, t.laneStart+labelID(index<<indexShift))
		}
		region := d.shadow.recentAt(addr)
		if region.key != addr/regionSize+1 {
			return i
		}
		b := region.blockAt(addr)
		scale := b.scale()
		toLast := size*scale - cellSize // in the array
		if toLast&^cellSize|addr&(size-1)|uint64(b.split|b.atomics)>>(addr/wordSize%64)&(size/wordSize|1) != 0 || !b.isFine() {
			return i
		}
		b.visit(t)
		first := unsafe.Add(unsafe.Pointer(b.cells), addr%blockSize*scale)
		last := (*cell)(unsafe.Add(first, toLast))
		past := *(*cell)(first)
		switch {
		case past != *last:
			return i
		case c.replaces(past, &t.view):
			past = past&c.keep | c.set
		case past == c.before:
			past = c.after
		default:
			return i
		}
		*(*cell)(first), *last = past, past
	}
	return len(batch)
}

// access handles any access. If b is not nil, it is the first block.
func (d *Detector) access(t *thread, c *cursor, b *block, a *trace.Access) {
	if from, size := a.Addr%blockSize, a.Size; b != nil && a.Stride == 0 && size-1 < blockSize-from {
		if touched := wordsTouching(from, from+size); b.atomics&touched == 0 {
			b.visit(t)
			switch {
			case size == 1 && b.split&touched != 0:
				p := &d.shadow.bytesAt(b, from)[from%wordSize]
				*p = d.update(t, c, *p, a.Addr, 1)
			case size <= maxVector && b.isFine() && b.aligns(from|size) && b.split&touched == 0:
				d.sweepCells(t, c, b.run(from, from+size), a.Addr, b.level())
			default:
				d.sweepBlock(t, c, b, a.Addr, size)
			}
			return
		}
	}
	end := a.Addr + clampSize(a.Addr, a.Size)
	switch {
	case d.stopped():
	case a.Stride != 0:
		d.accessStrided(t, c, a, end)
	case d.shadow.atomics > 0 && mayBeAtomicMove(a.Site):
		d.accessAmongAtomics(t, a, end)
	default:
		d.sweep(t, c, a.Addr, end)
	}
}

// accessAs gives an access a class other than its site's, and so its own label.
func (d *Detector) accessAs(t *thread, kind class, site *trace.Site, at, end uint64) {
	c := &d.atomicCursors[site.Serial%uint32(len(d.atomicCursors))]
	d.history.aim(c, site, kind, uint64(site.Size))
	d.history.relabel(c, t, d.currentSpan(t))
	b, from, size := d.shadow.cachedBlock(at), at%blockSize, end-at
	if b == nil || !b.isFine() || size-1 >= wordSize-from%wordSize || !b.aligns(from|size) || b.split&wordAt(from) != 0 {
		d.sweep(t, c, at, end)
		return
	}
	b.visit(t)
	d.sweepCells(t, c, b.run(from, from+size), at, b.level())
}
