package detector

// shortRun is the count of cells up to which it does not pay to look for equal ones.
const shortRun = 16

// sweep applies c to the bytes from at up to end.
func (d *Detector) sweep(t *thread, c *cursor, at, end uint64) {
	for at < end {
		b := d.shadow.cachedBlock(at)
		if b == nil {
			if r := d.shadow.region(at); r.blocks == nil && at%regionSize == 0 && end-at >= regionSize {
				r.whole = d.update(t, c, r.whole, at, regionSize)
				at += regionSize
				continue
			}
			b = d.shadow.loadBlock(at)
		}
		b.visit(t)
		size := min(end-at, blockSize-at%blockSize)
		if size == blockSize && !b.isFine() && b.whole == c.before {
			b.whole = c.after
		} else {
			d.sweepBlock(t, c, b, at, size)
		}
		at += size
	}
}

func (b *block) visit(t *thread) { b.visitors |= t.bit }

// isRepeat reports whether t has already done the same to all the touched words
// of b. If not, it notes that t now does so to the covered ones.
func (b *block) isRepeat(t *thread, c *cursor, touched, covered wordSet) bool {
	if c.class&(plainRead|plainWrite) == 0 {
		return false
	}
	if b.stamp != t.stamp {
		b.stamp, b.done = t.stamp, [2]wordSet{}
	}
	done := &b.done[c.class/plainWrite%2]
	if touched&^*done == 0 {
		return true
	}
	*done |= covered
	return false
}

// sweepBlock applies c to size bytes at addr, which are at least one and all in b.
func (d *Detector) sweepBlock(t *thread, c *cursor, b *block, addr, size uint64) {
	from := addr % blockSize
	to := from + size
	if c.class == solidWrite && c.site.Size == 0 && b.visitors == t.bit&^laterSlots { // nobody to race with
		d.shadow.overwrite(b, from, to, c.set)
		return
	}
	touched := wordsTouching(from, to)
	if b.isRepeat(t, c, touched, wordsCovered(from, to)) {
		return
	}
	if !b.isFine() && size == blockSize {
		b.whole = d.update(t, c, b.whole, addr, blockSize)
		return
	}
	if !b.isFine() || !b.aligns(from|to) {
		d.shadow.fitAccess(b, from, to, c.site.Size)
	}
	if touched&b.split == 0 {
		d.sweepCells(t, c, b.run(from, to), addr, b.level())
	} else {
		d.sweepWords(t, c, b, touched, addr, addr+size)
	}
	if size == blockSize && b.isUniform() {
		d.shadow.coarsen(b, *b.cells)
	}
}

// fitAccess is fit for any block, and an access whose elements have unit bytes.
// Half words are so common that the first one sets the level of its block.
func (p *cellPool) fitAccess(b *block, from, to uint64, unit uint8) {
	level := uint64(wordLevel)
	if unit == wordSize/2 && (from|to)%wordSize == wordSize/2 {
		level--
	}
	if !b.isFine() {
		p.refine(b, level)
	} else if level < b.level() {
		p.deepen(b, level)
	}
	if !b.aligns(from | to) {
		p.fit(b, from, to)
	}
}

// sweepWords applies c to some words of a fine block, as far as they lie from
// at up to end. Both must be in the block or at its end, and between cells.
func (d *Detector) sweepWords(t *thread, c *cursor, b *block, words wordSet, at, end uint64) {
	base, level := at-at%blockSize, b.level()
	for rest := words &^ b.split; rest != 0; {
		var from, to uint64
		from, to, rest = rest.firstRun()
		for from, to = max(from, at-base), min(to, end-base); from < to; from += 1 << level {
			switch p := b.cellAt(from); {
			case c.replaces(*p, &t.view):
				*p = *p&c.keep | c.set
			case *p == c.before:
				*p = c.after
			default:
				*p = d.update(t, c, *p, base+from, 1<<level)
			}
		}
	}
	for rest := words & b.split; rest != 0; rest &= rest - 1 {
		start := rest.first()
		from, to := max(start, at-base), min(start+wordSize, end-base)
		d.sweepCells(t, c, d.shadow.bytesAt(b, start)[from-start:to-start], base+from, 0)
		if b.aligns(from | to) {
			d.shadow.join(b, start)
		}
	}
}

// sweepCells applies c to cells of one level, the first of which is that of addr.
func (d *Detector) sweepCells(t *thread, c *cursor, cells []cell, addr, level uint64) {
	i := 0
	if len(cells) <= shortRun {
		for view := &t.view; i < len(cells) && c.replaces(cells[i], view); i++ {
			cells[i] = cells[i]&c.keep | c.set
		}
	}
	for ; i < len(cells); i++ {
		if i += replaceRun(cells[i:], c.before, c.after); i == len(cells) {
			return
		}
		if old := cells[i]; c.replaces(old, &t.view) {
			c.before, c.after = old, old&c.keep|c.set
			cells[i] = c.after
		} else {
			cells[i] = d.update(t, c, old, addr+uint64(i)<<(level%levels), 1<<(level%levels))
		}
	}
}

// replaceRun replaces the leading cells that equal before, and counts them.
func replaceRun(cells []cell, before, after cell) int {
	for i, old := range cells {
		if old != before {
			return i
		}
		cells[i] = after
	}
	return len(cells)
}
