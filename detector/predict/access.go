package predict

import (
	"math"

	"hardrace/internal/trace"
)

// class says what an access does.
type class uint8

const (
	reading class = 1 << iota
	writing
	moving   // by one instruction that may be an atomic load or store
	atomic   // it is one, or a locked instruction. It counts as neither reading nor writing
	counting // a part of x++, which tells its thread nothing
	offered  // a load from where an address was left
)

// rivals reports whether two accesses race unless ordered.
func (c class) rivals(other class) bool {
	if (c|other)&atomic != 0 {
		return (c|other)&(writing|moving) == writing
	}
	return (c|other)&writing != 0
}

const (
	// maxNoted bounds the accesses of one segment whose order the search is told of.
	maxNoted = 64
	// lookahead is how many accesses have their pasts loaded at once.
	lookahead = 16
)

// Accesses implements trace.Sink.
func (p *Predictor) Accesses(id trace.ThreadID, batch []trace.Access) {
	t := p.threadOf(id)
	p.slideWindow()
	var counts uint // a bit for each access from this one on
	for i := 0; i < len(batch) && !p.hasStopped; i++ {
		if i%lookahead == 0 {
			p.memory.preload(batch[i:min(i+lookahead, len(batch))])
		}
		a := &batch[i]
		c := classOf(a.Site)
		if t.held != nil {
			if store := p.countingStore(batch[i:]); store >= 0 {
				counts |= 1 | 1<<store
			}
		}
		if counts&1 != 0 {
			c |= counting
		}
		counts >>= 1
		end := endOf(a.Addr, a.Size)
		if a.Stride == 0 || a.Site.Size == 0 {
			p.access(t, a.Site, c, a.Addr, end)
			continue
		}
		for at := a.Addr; at < end && !p.hasStopped; at += min(a.Stride, addressLimit) {
			p.access(t, a.Site, c, at, min(at+uint64(a.Site.Size), end))
		}
	}
}

func classOf(site *trace.Site) class {
	c := writing
	switch site.Kind {
	case trace.Update:
		return reading | writing
	case trace.Read:
		c = reading
	}
	if site.Via == "" && site.Size-1 < wordSize {
		c |= moving
	}
	return c
}

func (t *thread) visit(site *trace.Site, size uint64, c class) visit {
	if site.Size != 0 {
		size = uint64(site.Size)
	}
	v := visit{segment: t.currentSegment(), site: site, at: t.last, slot: uint16(t.slot), size: uint32(min(size, math.MaxUint32)), class: c}
	if t.held != nil {
		v.locks = t.held.exclusive
	}
	return v
}

func (p *Predictor) access(t *thread, site *trace.Site, c class, from, to uint64) {
	if c&moving != 0 {
		from = p.moveAmongMarks(t, site, c, from, to)
	}
	if from < to {
		p.accessPlainly(t, site, c, from, to)
	}
}

// moveAmongMarks handles a run of moves as far as the last that may synchronise, and returns where that ends.
func (p *Predictor) moveAmongMarks(t *thread, site *trace.Site, c class, from, to uint64) uint64 {
	size := uint64(site.Size)
	for at := from; at < to && p.memory.hasRoom(); at += size {
		pg := p.memory.page(at)
		if !pg.hasMarks {
			at += (pageSize - 1 - at%pageSize) / size * size
			continue
		}
		if !pg.isMarked(at) {
			continue
		}
		o := p.memory.existingObject(at)
		if o == nil || !o.isAtomic && (!o.isOffered || c&reading == 0) {
			continue
		}
		if from < at {
			p.accessPlainly(t, site, c, from, at)
		}
		if from = at + size; o.isAtomic {
			p.moveAtomic(t, o, site)
		} else {
			p.accessPlainly(t, site, c|offered, at, from)
		}
	}
	return from
}

func (p *Predictor) touchAtomic(t *thread, addr uint64, site *trace.Site) {
	p.touch(t, t.visit(site, 0, atomic), addr, endOf(addr, uint64(site.Size)))
}

// accessPlainly also tells the search of accesses under a lock, so that it can keep what each read saw.
func (p *Predictor) accessPlainly(t *thread, site *trace.Site, c class, from, to uint64) {
	if t.segment != nil && p.memory.isRepeat(t.segment, c, from, to) {
		return
	}
	v := t.visit(site, to-from, c)
	p.touch(t, v, from, to)
	if t.held == nil || site.Via != "" || v.segment.noted == maxNoted {
		return
	}
	v.segment.noted++
	if c&(reading|counting) == reading {
		t.section.noteRead(from)
		p.journal.add(t, record{arg: from, action: reads})
	}
	if c&writing != 0 {
		p.journal.add(t, record{arg: from, action: writes})
	}

}

func (p *Predictor) touch(t *thread, v visit, from, to uint64) {
	for from < to {
		if !p.memory.hasRoom() {
			p.stop(reasonMemory)
			return
		}
		pg, end := p.memory.page(from), min(to, from-from%pageSize+pageSize)
		if end-from == pageSize && pg.words == nil {
			v.bytes = math.MaxUint8
			pg.whole = p.changed(t, pg.whole, &v, from)
		} else {
			p.touchWords(t, p.memory.wordsOf(pg), &v, from, end)
		}
		from = end
	}
}

func (p *Predictor) touchWords(t *thread, words *[pageWords]*past, v *visit, from, to uint64) {
	for from < to {
		offset := from % wordSize
		size := min(to-from, wordSize-offset)
		v.bytes = uint8((1<<size - 1) << offset)
		i := wordIndex(from)
		before := words[i]
		after := p.changed(t, before, v, from-offset)
		words[i] = after
		// Neighbours mostly have one past, and go on having one.
		for from += size; size == wordSize && to-from >= wordSize && words[wordIndex(from)] == before; from += wordSize {
			words[wordIndex(from)] = after
			after.share()
		}
	}
}

// isRepeat reports whether a long segment has already made a small access, or a write in its place.
func (m *memory) isRepeat(s *segment, c class, from, to uint64) bool {
	const long = 1 << 12
	if s.accesses++; s.accesses < long || to-from > wordSize-from%wordSize {
		return false
	}
	pg := m.page(from)
	if pg.visitor != s {
		if pg.visitor = s; pg.done == nil {
			pg.done = new([pageWords][2]uint8)
		}
		clear(pg.done[:])
	}
	done, bytes := &pg.done[wordIndex(from)], uint8((1<<(to-from)-1)<<(from%wordSize))
	missing := bytes &^ done[0]
	if done[0] |= bytes; c&writing != 0 {
		missing = bytes &^ done[1]
		done[1] |= bytes
	}
	return missing == 0
}

// preload lets the misses of the cache overlap that these accesses are about to have.
func (m *memory) preload(batch []trace.Access) {
	var pasts [lookahead]*past
	for i := range batch {
		if pg := m.page(batch[i].Addr); pg.words != nil {
			pasts[i] = pg.words[wordIndex(batch[i].Addr)]
		}
	}
	for _, h := range pasts[:len(batch)] {
		if visits := h.all(); len(visits) > 0 {
			m.preloaded += visits[0].bytes + visits[len(visits)-1].bytes
		}
	}
}
