package detector

import (
	"math/bits"

	"hardrace/internal/trace"
)

const (
	cursorCount     = 4096
	sizedCursorBits = 10

	// noUnit is no access's size.
	noUnit = -1
)

// cursor applies one label to cells. It is valid while its thread has the same
// stamp.
type cursor struct {
	site  *trace.Site
	stamp uint64
	// A cell whose labels the thread follows becomes cell&keep | set, unless
	// that keeps any of its reads.
	keep, set cell
	// The last change that raised no race. Neighbours mostly share a past, and
	// what a thread follows once it follows for good.
	before, after cell
	label         labelID
	source        sourceID
	// unit is the size of an access that is one cell at level, or noUnit.
	unit          int32
	class, rivals class
	level         uint8
}

// sizedCursor is for a site whose size varies, and serves one size.
type sizedCursor struct {
	cursor
	size uint64
}

// aim readies c for a site. It still needs a label, and has only its marks.
func (h *history) aim(c *cursor, site *trace.Site, kind class) {
	if c.site == site && c.class == kind {
		return
	}
	c.source = sourceID(h.sources.add())
	*h.sources.at(uint32(c.source)) = source{site, kind}
	h.size++
	c.site, c.class, c.rivals = site, kind, kind.rivals()
	c.unit, c.level = noUnit, wordLevel
	if size := site.Size; size <= wordSize && size&(size-1) == 0 && size != 0 {
		c.unit, c.level = int32(size), uint8(bits.TrailingZeros8(size))
	}
	var marks labelID
	if kind&ordinary != 0 {
		marks = ordinaryMark
	} else if kind == atomicWrite {
		marks = atomicWriteMark
	}
	c.label, c.keep = marks, 0
	if kind&overwriting == 0 {
		c.keep = makeCell(^labelID(0), readSet(allMarks&^marks))
	}
}

// relabel gives c a new label in a span of t, which has a slot.
func (h *history) relabel(c *cursor, t *thread, in spanID) {
	lane := uint32(t.slot)
	if lane >= nearSlots || h.lanes[lane].length == laneLabels {
		lane = commonLane
	}
	labels := &h.lanes[lane]
	index := labels.add()
	*labels.at(index) = label{c.source, in}
	h.size++

	id := makeLabelID(lane, index) | c.label&allMarks
	set := makeCell(0, readSet(id))
	if c.class&overwriting != 0 {
		set = makeCell(id, 0)
	}
	c.stamp, c.label, c.set, c.before, c.after = t.stamp, id, set, 0, set
}

// cursorAt keeps apart threads that run the same code.
func (d *Detector) cursorAt(t *thread, site *trace.Site) *cursor {
	return &d.cursors[(site.Serial+uint32(t.slot)*1567)%cursorCount]
}

// cursorFor returns a valid cursor for an access that has its site's class.
func (d *Detector) cursorFor(t *thread, a *trace.Access) *cursor {
	site := a.Site
	if site.Size != 0 {
		c := d.cursorAt(t, site)
		if c.site != site {
			d.history.aim(c, site, classOf(site))
		} else if c.stamp == t.stamp {
			return c
		}
		d.history.relabel(c, t, d.currentSpan(t))
		return c
	}
	c := &d.sizedCursors[(uint64(site.Serial)<<20+uint64(t.slot)<<52+a.Size)*hashFactor>>(64-sizedCursorBits)]
	if c.site != site || c.stamp != t.stamp || c.size != a.Size {
		c.size = a.Size
		d.history.aim(&c.cursor, site, classOf(site))
		d.history.relabel(&c.cursor, t, d.newSpan(t, a.Size))
	}
	return &c.cursor
}

// replaces reports whether the access can be seen at a glance to follow all of
// a past, and to supersede its reads.
func (c *cursor) replaces(old cell, v *view) bool {
	return v.covers(uint32(old)) && v.covers(uint32(old>>32)) && (old&c.keep)>>32 == 0
}

// update checks an access against the past of size bytes at addr, and returns
// their new cell.
func (d *Detector) update(t *thread, c *cursor, old cell, addr, size uint64) cell {
	if c.replaces(old, &t.view) {
		c.before, c.after = old, old&c.keep|c.set
		return c.after
	}
	h := &d.history
	write, reads := old.write(), old.reads()
	racy := !h.follows(t, write) && d.check(t, write, c, addr, size)
	if reads != 0 && c.class != plainRead && h.classesOf(reads)&c.rivals != 0 {
		for rest := reads; rest != 0; {
			var read labelID
			read, rest = h.split(rest)
			racy = !h.follows(t, read) && d.check(t, read, c, addr, size) || racy
		}
	}
	updated := c.set
	if c.class&overwriting == 0 {
		updated = makeCell(write, h.addRead(t, reads, c))
	}
	if !racy {
		c.before, c.after = old, updated
	}
	return updated
}

// check reports a race with an access that is not followed, if it is a rival.
func (d *Detector) check(t *thread, earlier labelID, c *cursor, addr, size uint64) bool {
	if d.history.sourceOf(earlier).class&c.rivals == 0 || d.looseLocks && d.excludes(t, earlier, c, addr) {
		return false
	}
	d.report(earlier, c.label, addr, size)
	return true
}
