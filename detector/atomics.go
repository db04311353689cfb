package detector

import "hardrace/internal/trace"

// This file decides which accesses can race, and which are synchronisation.
// On x86 an atomic load or store is a plain move, so a plain move may be one.

// class is one bit for a sort of access, or a set of those.
type class uint8

const (
	plainRead   class = 1 << iota // by an instruction; may be an atomic load
	plainWrite                    // by an instruction; may be an atomic store
	libraryRead                   // as by memcpy: never atomic
	solidWrite                    // by a library function or an unlocked update: never atomic
	atomicRead                    // a plain load of an atomic object
	atomicWrite                   // a locked instruction, or a plain store to an atomic object

	// overwriting accesses start a byte's history anew. All others, atomic
	// writes included, join its reads.
	overwriting = plainWrite | solidWrite
	// ordinary reads supersede each other, so that one is mostly enough to keep.
	ordinary = plainRead | libraryRead
)

// rivalsOf has the classes that race with each unless ordered. It is symmetric.
var rivalsOf = [256]class{
	ordinary:    plainWrite | solidWrite, // those that both have
	plainRead:   plainWrite | solidWrite,
	plainWrite:  plainRead | libraryRead | plainWrite | solidWrite,
	libraryRead: plainWrite | solidWrite | atomicWrite,
	solidWrite:  plainRead | plainWrite | libraryRead | solidWrite | atomicRead | atomicWrite,
	atomicRead:  solidWrite,
	atomicWrite: libraryRead | solidWrite,
}

func (c class) rivals() class { return rivalsOf[c] }

// classOf classifies an access to memory that holds no atomic object.
func classOf(site *trace.Site) class {
	switch {
	case site.Kind == trace.Read && site.Via == "":
		return plainRead
	case site.Kind == trace.Read:
		return libraryRead
	case site.Kind == trace.Write && site.Via == "":
		return plainWrite
	}
	return solidWrite
}

const maxAtomicMove = 8

func mayBeAtomicMove(site *trace.Site) bool {
	return site.Kind != trace.Update && site.Via == "" && site.Size > 0 && site.Size <= maxAtomicMove
}

// beginAtomic checks the access before the release, so that whoever acquires
// the object follows the access too.
func (d *Detector) beginAtomic(t *thread, addr uint64, site *trace.Site, acquires bool) {
	if d.windows.partial && !d.shadow.object(addr).atomic { // it may have been in a gap
		d.prepare(t)
		d.releaseLate(t, d.shadow.object(addr))
	}
	o := d.shadow.atomicObject(addr)
	if acquires {
		t.acquire(o)
	}
	d.prepare(t)
	d.accessAs(t, atomicWrite, site, addr, addr+clampSize(addr, uint64(site.Size)))
	d.release(t, o)
}

// accessAmongAtomics handles a run of moves that ends at end. Each move that
// covers the address of an atomic object releases or acquires it.
func (d *Detector) accessAmongAtomics(t *thread, a *trace.Access, end uint64) {
	step, writes := uint64(a.Site.Size), a.Site.Kind == trace.Write
	for at := a.Addr; at < end; {
		o := d.shadow.nextAtomic(at, end)
		if o == nil {
			d.sweep(t, d.cursorFor(t, a), at, end)
			return
		}
		start := o.addr - (o.addr-at)%step
		if start > at {
			d.sweep(t, d.cursorFor(t, a), at, start)
		}
		at = min(start+step, end)
		if writes {
			d.accessAs(t, atomicWrite, a.Site, start, at)
		}
		for ; o != nil; o = d.shadow.nextAtomic(o.addr+1, at) {
			if writes {
				d.releaseByStore(t, o, a.Site)
			} else {
				t.acquire(o)
			}
		}
		if !writes {
			d.accessAs(t, atomicRead, a.Site, start, at)
		}
	}
}
