package detector

import "hardrace/internal/trace"

const (
	cursorCount = 4096
	// These keep the cursors of other slots and sizes away from those of neighbouring sites.
	slotSpread, sizeSpread = 1567, 1129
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
	size          uint64 // its site's, or if that varies, the one that it serves
	source        sourceID
	class, rivals class
	marks         uint8 // of its labels
}

func (c *cursor) label() labelID { return labelID(c.set | c.set>>32) }

// aim readies c for a site. It still needs a label.
func (h *history) aim(c *cursor, site *trace.Site, kind class, size uint64) {
	if c.site == site && c.class == kind && c.size == size {
		return
	}
	c.source = sourceID(h.sources.add())
	s := h.sources.at(uint32(c.source))
	s.site, s.class, s.size = site, kind, size
	h.size++
	c.site, c.class, c.rivals, c.size = site, kind, kind.rivals(), size
	var marks labelID
	if kind&ordinary != 0 {
		marks = ordinaryMark
	} else if kind == atomicWrite {
		marks = atomicWriteMark
	}
	c.marks, c.keep = uint8(marks), 0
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

	c.setLabel(t, makeLabelID(lane, index))
}

func (c *cursor) setLabel(t *thread, id labelID) {
	set := cell(id|labelID(c.marks)) << (c.keep & 32) // among the reads, if it keeps the write
	c.stamp, c.set, c.before, c.after = t.stamp, set, 0, set
}

// cursorAt keeps apart threads that run the same code, and the sizes of a site.
func (d *Detector) cursorAt(t *thread, site *trace.Site, size uint64) *cursor {
	return &d.cursors[(site.Serial+t.cursorBase+uint32(size)*sizeSpread)%cursorCount]
}

// cursorFor returns a valid cursor for an access that has its site's class.
func (d *Detector) cursorFor(t *thread, a *trace.Access) *cursor {
	site, size := a.Site, uint64(a.Site.Size)
	if size == 0 {
		size = a.Size
	}
	c := d.cursorAt(t, site, size)
	if c.site != site || c.size != size {
		d.history.aim(c, site, classOf(site), size)
	} else if c.stamp == t.stamp {
		return c
	}
	d.history.relabel(c, t, d.currentSpan(t))
	return c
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
	if old == c.before {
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
	if t.window < d.windows.latest && h.isAheadOf(t, old) {
		return old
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
	if d.history.sourceOf(earlier).class&c.rivals == 0 || !d.history.inWindowOf(t, earlier) ||
		d.looseLocks && d.excludes(t, earlier, c, addr) {
		return false
	}
	d.report(t, earlier, c.label(), addr, size)
	return true
}
