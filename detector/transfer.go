package detector

import (
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// A thread cannot touch an object before it has the address. So if it got that
// from a plain store, its accesses to the object follow what the storer had done.
// Unlike a flag, such a transfer orders nothing else: it stays out of the vector
// clocks, and only excuses races on what was handed over.

const (
	// looseExtent is the size taken for an object that is no heap block.
	looseExtent = 256
	// maxParts is how many of a thread's latest blocks an object may point to.
	maxParts = 8
	// maxRelays bounds the threads that an address passes through.
	maxRelays = 4
	// Past these counts, the oldest parcels are forgotten and their races reported.
	maxRepeats  = 8 // of one object, by one thread through one place
	maxBucket   = 256
	maxParcels  = 1 << 18
	maxReadings = 1 << 16
)

// offer is a store of a pointer.
type offer struct {
	place  uint64
	site   *trace.Site
	sender *thread
	clock  vectorClock // all that came before it
	serial uint64
}

// extent is an object. If its thread has lately allocated it, born numbers the allocation.
type extent struct{ start, end, born uint64 }

// parcel is memory that an offer may lead to: what it points at, or else, if
// born is set, a block that may be a part of that.
type parcel struct {
	extent
	*offer
}

// reading is a thread's load of a place, unordered with a store to it.
type reading struct {
	place  uint64
	reader trace.ThreadID
}

// bucket is the parcels of about one size that start near each other.
type bucket uint64

func bucketOf(shift uint8, index uint64) bucket { return bucket(index<<8 | uint64(shift)) }

var bucketShifts = [...]uint8{8, 14, 20, 32}

type transfers struct {
	// parcels has the present generation, then the one before.
	parcels  [2]map[bucket][]parcel
	count    int
	offers   uint64
	births   uint64
	readings map[reading]bool
	// used has the stores through which an object is known to have gone.
	used map[trace.Location]bool
	// anyoneReads is set if the trace may leave out the loads.
	anyoneReads bool
}

func (ts *transfers) noteBlock(t *thread, addr, size uint64) {
	ts.births++
	t.blocks[t.allocated%maxParts] = extent{addr, addr + size, ts.births}
	t.allocated++
}

func (d *Detector) offer(t *thread, e *trace.Event) {
	d.prepare(t)
	if e.Arg != 0 {
		d.offerObject(t, e)
	}
	// Nobody acquires this unless the place proves to be a flag.
	allocated := t.allocated
	d.release(t, d.shadow.object(e.Addr))
	t.allocated = allocated
}

func (d *Detector) offerObject(t *thread, e *trace.Event) {
	object, isBlock := d.shadow.objectAt(e.Arg)
	if isBlock {
		d.markUntouched(t, e.Site, object)
	}
	ts := &d.transfers
	ts.offers++
	o := &offer{place: e.Addr, site: e.Site, sender: t, serial: ts.offers}
	t.tell(&o.clock)
	if ts.anyoneReads {
		ts.use(o)
	}
	ts.add(parcel{object, o})
	for _, block := range t.blocks[:min(t.allocated, maxParts)] {
		if block.start != object.start && !block.holds(e.Addr) {
			ts.add(parcel{block, o})
		}
	}
}

func (x extent) holds(addr uint64) bool { return x.start <= addr && addr < x.end }

// objectAt knows a heap block by a pointer to its start, or to near there.
func (s *shadow) objectAt(pointer uint64) (object extent, isBlock bool) {
	if s.existingBlock(pointer) != nil {
		if found := s.contentsAt(pointer).allocationAt(pointer-pointer%blockSize, pointer, false); found != nil && found.Site.Kind == trace.Alloc &&
			(found.Addr == pointer || found.Size <= looseExtent) {
			return extent{start: found.Addr, end: found.Addr + found.Size}, true
		}
	}
	return extent{start: pointer, end: pointer + looseExtent}, false
}

// markUntouched stands in for the writes that fill a new block, which are seldom
// recorded. A receiver's access meets the mark, and so shows that it followed the pointer.
func (d *Detector) markUntouched(t *thread, site *trace.Site, object extent) {
	for at := object.start; at%wordSize == 0 && at < min(object.end, object.start+looseExtent); at += wordSize {
		if d.shadow.isUntouched(at) {
			d.accessAs(t, plainWrite, site, at, at+wordSize)
		}
	}
}

func (ts *transfers) add(p parcel) {
	level := slices.IndexFunc(bucketShifts[:], func(shift uint8) bool { return p.end-p.start <= 1<<shift })
	if level < 0 {
		return
	}
	if ts.count%maxParcels == 0 {
		ts.parcels = [2]map[bucket][]parcel{{}, ts.parcels[0]}
	}
	key := bucketOf(bucketShifts[level], p.start>>bucketShifts[level])
	kept := ts.parcels[0][key]
	oldest, repeats := 0, 0
	for i, old := range slices.Backward(kept) {
		if old.start == p.start && old.end == p.end && (old.born == 0) == (p.born == 0) && old.place == p.place && old.sender == p.sender {
			if p.born != 0 && old.born == p.born { // only a part's first offer counts
				return
			}
			oldest, repeats = i, repeats+1
		}
	}
	if repeats >= maxRepeats {
		kept = slices.Delete(kept, oldest, oldest+1)
	} else {
		ts.count++
	}
	ts.parcels[0][key] = append(kept[max(len(kept)+1-maxBucket, 0):], p)
}

// eachAround visits the parcels that hold an address.
func (ts *transfers) eachAround(addr uint64, visit func(parcel)) {
	for _, generation := range ts.parcels {
		for _, shift := range bucketShifts {
			for back := range uint64(2) {
				for _, p := range generation[bucketOf(shift, addr>>shift-back)] {
					if p.holds(addr) {
						visit(p)
					}
				}
			}
		}
	}
}

// wayOf returns the offers, made before serial, by which a thread can have got an
// address: the latest that points at its object, and the first that followed the
// allocation of a block which the thread had no other way to know of.
func (ts *transfers) wayOf(receiver *thread, addr, serial uint64) [2]*offer {
	var object, part parcel
	ts.eachAround(addr, func(p parcel) {
		switch {
		case p.serial >= serial || p.sender == receiver || !ts.anyoneReads && !ts.readings[reading{p.place, receiver.id}]:
		case p.born == 0:
			if object.offer == nil || p.start > object.start || p.start == object.start && p.serial > object.serial {
				object = p
			}
		case p.born > part.born || p.born == part.born && p.serial < part.serial:
			part = p
		}
	})
	return [2]*offer{object.offer, part.offer}
}

// orders reports whether an access came before an offer by which a thread got its address.
func (ts *transfers) orders(earlier *span, receiver *thread, addr, serial uint64, relays int) bool {
	for _, o := range ts.wayOf(receiver, addr, serial) {
		if o == nil {
			continue
		}
		ts.use(o)
		if earlier.time <= o.clock.at(earlier.slot) || relays > 0 && ts.orders(earlier, o.sender, addr, o.serial, relays-1) {
			return true
		}
	}
	return false
}

func (ts *transfers) use(o *offer) {
	if ts.used == nil {
		ts.used = map[trace.Location]bool{}
	}
	ts.used[o.site.Location] = true
}

func isPointerMove(site *trace.Site, kind trace.Kind) bool {
	return site.Kind == kind && site.Size == maxAtomicMove && site.Via == ""
}

// isTransferred reports whether two unordered accesses are no race after all.
func (d *Detector) isTransferred(receiver *thread, earlier, later labelID, addr uint64) bool {
	h, ts := &d.history, &d.transfers
	first := h.sourceOf(earlier).site
	if (len(ts.readings) > 0 || ts.anyoneReads) &&
		ts.orders(h.spanOf(earlier), receiver, addr, ts.offers+1, maxRelays) || first.Kind == trace.Offer {
		return true
	}
	for _, pair := range [2][2]labelID{{earlier, later}, {later, earlier}} {
		if isPointerMove(h.sourceOf(pair[0]).site, trace.Write) && isPointerMove(h.sourceOf(pair[1]).site, trace.Read) {
			if ts.readings == nil || len(ts.readings) == maxReadings {
				ts.readings = map[reading]bool{}
			}
			ts.readings[reading{addr, h.threadOf(h.spanOf(pair[1])).ID}] = true
		}
	}
	return false
}

// asTransfer returns a race with its store first, if objects have gone that way.
func (ts *transfers) asTransfer(race finding.Race) (finding.Race, bool) {
	if race.Accesses[0].Site.Kind == trace.Read {
		slices.Reverse(race.Accesses[:])
	}
	store, load := race.Accesses[0].Site, race.Accesses[1].Site
	return race, isPointerMove(store, trace.Write) && isPointerMove(load, trace.Read) && ts.used[store.Location]
}
