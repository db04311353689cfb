package detector

// Synchronisation objects hang off the shadow block of their address, so that
// they go when their memory is given out anew.

const (
	recentObjectBits = 12
	maxSpareObjects  = 1024
)

type objectPool struct {
	recentObjects [1 << recentObjectBits]recentObject
	spareObjects  []*syncObject
	atomics       int // how many objects are atomic
	objects       int
	// A straggler's change of memory may drop objects that a later window has
	// made. While isLate is set their clocks go to orphans, which new objects start from.
	isLate, hasOrphans bool
	orphans            vectorClock
}

type recentObject struct {
	addr   uint64
	object *syncObject
}

func (p *objectPool) recentObjectAt(addr uint64) *recentObject {
	return &p.recentObjects[addr*hashFactor>>(64-recentObjectBits)]
}

// object finds or makes the object at addr.
func (s *shadow) object(addr uint64) *syncObject {
	recent := s.recentObjectAt(addr)
	if recent.addr != addr || recent.object == nil {
		*recent = recentObject{addr, s.loadObject(addr)}
	}
	return recent.object
}

func (s *shadow) loadObject(addr uint64) *syncObject {
	s.block(addr)
	in, offset := s.contentsAt(addr), addr%blockSize
	if m := in.objects; m != nil && m.has(offset) {
		return m.items[m.rank(offset)]
	}
	if in.objects == nil {
		in.objects = new(offsetMap[*syncObject])
	}
	var o *syncObject
	if len(s.spareObjects) > 0 {
		o = pop(&s.spareObjects)
	} else {
		o = &syncObject{fresh: true}
	}
	o.addr = addr
	if s.hasOrphans {
		o.clock.join(&s.orphans)
		o.fresh = false
	}
	in.objects.insert(offset, o)
	s.objects++
	return o
}

// atomicObject is object for the target of a locked instruction.
func (s *shadow) atomicObject(addr uint64) *syncObject {
	o := s.object(addr)
	if !o.atomic {
		o.atomic = true
		s.block(addr).atomics |= wordAt(addr)
		s.atomics++
	}
	return o
}

// nextAtomic returns the first atomic object from at up to end, or nil.
func (s *shadow) nextAtomic(at, end uint64) *syncObject {
	for at < end {
		b := s.existingBlock(at)
		if b == nil {
			at += regionSize - at%regionSize
			continue
		}
		base := at - at%blockSize
		if o := b.nextAtomic(s.contentsAt(at).objects, at-base, min(end-base, blockSize)); o != nil {
			return o
		}
		at = base + blockSize
	}
	return nil
}

func (b *block) nextAtomic(m *offsetMap[*syncObject], from, to uint64) *syncObject {
	if b.atomics&wordsTouching(from, to) == 0 {
		return nil
	}
	for offset := m.next(from, to); offset < to; offset = m.next(offset+1, to) {
		if o := m.items[m.rank(offset)]; o.atomic {
			return o
		}
	}
	return nil
}

func (s *shadow) forgetObject(addr uint64) {
	if b := s.existingBlock(addr); b != nil && s.contentsAt(addr).objects != nil {
		s.dropObjects(b, s.contentsAt(addr).objects, addr%blockSize, addr%blockSize+1)
	}
}

func (p *objectPool) adopt(o *syncObject) {
	p.hasOrphans = true
	p.orphans.join(&o.clock)
	p.orphans.join(&o.readers)
	if o.barrier != nil {
		o.barrier.isDropped = true
	}
}

func (s *shadow) dropObjects(b *block, m *offsetMap[*syncObject], from, to uint64) {
	for offset := m.next(from, to); offset < to; offset = m.next(offset+1, to) {
		o := m.remove(offset)
		s.objects--
		s.recentObjectAt(o.addr).object = nil
		if s.isLate {
			s.adopt(o)
		}
		if o.atomic {
			s.atomics--
			if word := offset &^ (wordSize - 1); b.nextAtomic(m, word, word+wordSize) == nil {
				b.atomics &^= wordAt(offset)
			}
		}
		if len(s.spareObjects) < maxSpareObjects {
			o.reset()
			s.spareObjects = append(s.spareObjects, o)
		}
	}
}
