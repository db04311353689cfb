package detector

import (
	"slices"

	"hardrace/internal/trace"
)

// syncObject is whatever threads synchronise through at one address.
type syncObject struct {
	addr  uint64
	clock vectorClock // of every release, but those of a shared hold
	// A thread that keeps using an object of its own need not compare clocks.
	// knownTo is the serial of a thread that knows all of clock. toldBy is that
	// of one whose own clock is part of it, as long as its learnt is toldAt.
	knownTo, toldBy, toldAt uint64

	readers vectorClock // of the releases of shared holds
	owner   *thread     // of an exclusive hold
	barrier *barrier
	flag    *polled
	// A lock that was held since a gap is a gate in the windows before this.
	gateUntil window
	waiters   uint32 // on a condition variable
	atomic    bool   // a locked instruction or a poll has been here
	isLent    bool   // it was unlocked by a thread with no hold, so shared holds may be stale
	fresh     bool   // clock is zero
	gate      bool   // a lock that is used to make threads wait, and so orders even if loose
}

// reset keeps only the storage.
func (o *syncObject) reset() {
	o.clock.reset()
	o.readers.reset()
	*o = syncObject{clock: o.clock, readers: o.readers, fresh: true}
}

func (t *thread) acquire(o *syncObject) {
	if o.knownTo != t.serial && !o.fresh {
		t.learn(&o.clock)
		o.knownTo = t.serial
	}
}

func (d *Detector) release(t *thread, o *syncObject) {
	if o.toldBy != t.serial || o.toldAt != t.learnt {
		if o.knownTo == t.serial && t.clock.far != nil {
			o.clock.copyFrom(&t.clock)
		} else {
			o.clock.join(&t.clock)
		}
		o.toldBy, o.toldAt = t.serial, t.learnt
		if o.fresh {
			o.knownTo, o.fresh = t.serial, false
		}
	}
	if o.knownTo != t.serial {
		o.knownTo = 0
	}
	t.tellTime(&o.clock)
	d.tick(t)
}

// maxHeld bounds the holds remembered for a thread; the oldest give way. The
// cost is a shorter list in a report, and at worst an extra edge.
const maxHeld = 128

type heldLock struct {
	addr uint64
	site *trace.Site // its Kind gives the mode
	// set is this hold and all before it, or 0 if no label has needed that.
	set locksetID
}

func (d *Detector) lock(t *thread, addr uint64, site *trace.Site) {
	o := d.shadow.object(addr)
	if !d.looseLocks || o.gate || t.window < o.gateUntil {
		t.followHolders(o, site)
	}
	if site.Kind == trace.Lock {
		o.owner = t
	}
	if len(t.held) == maxHeld {
		t.dropHold(t.held[0].addr)
	}
	t.held = slices.Grow(t.held, 1)[:len(t.held)+1]
	hold := &t.held[len(t.held)-1]
	if len(t.held) > 1 || hold.addr != addr || hold.site != site { // else the last hold left its set
		hold.addr, hold.site, hold.set = addr, site, 0
	}
	d.restamp(t)
}

// followHolders orders t after the earlier holds that exclude one taken at site.
func (t *thread) followHolders(o *syncObject, site *trace.Site) {
	t.acquire(o)
	if site.Kind == trace.Lock && (len(o.readers.near) > 0 || o.readers.far != nil) {
		t.learn(&o.readers)
	}
}

func (d *Detector) unlock(t *thread, addr uint64) {
	o := d.shadow.object(addr)
	taken := t.dropHold(addr)
	if taken != nil && taken.Kind == trace.ReadLock {
		t.tell(&o.readers)
		d.tick(t)
		return
	}
	if taken == nil && d.windows.partial {
		o.gateUntil = max(o.gateUntil, t.window+1)
	}
	if taken == nil && o.owner != nil && o.owner != t && o.owner.window == t.window { // one thread unlocks for another
		o.owner.dropHold(addr)
		d.restamp(o.owner)
		o.gate = true
	}
	o.isLent = o.isLent || taken == nil
	o.owner = nil
	d.release(t, o)
}

// dropHold ends the latest hold of a lock and returns where that was taken,
// or nil if there is none.
func (t *thread) dropHold(addr uint64) *trace.Site {
	last := len(t.held) - 1
	for i := last; i >= 0; i-- {
		if t.held[i].addr != addr {
			continue
		}
		site := t.held[i].site
		if i == last {
			t.held = t.held[:last]
		} else {
			t.held = slices.Delete(t.held, i, i+1)
			forgetLocksets(t.held[i:])
		}
		return site
	}
	return nil
}

func forgetLocksets(held []heldLock) {
	for i := range held {
		held[i].set = 0
	}
}

// signal orders nothing if nobody waits: such a signal is lost. After a gap
// nobody knows who waits.
func (d *Detector) signal(t *thread, cond *syncObject) {
	if cond.waiters > 0 || d.windows.partial {
		d.release(t, cond)
	}
}

func (d *Detector) wake(t *thread, cond *syncObject, signalled bool) {
	if signalled {
		t.acquire(cond)
	}
	if d.windows.partial {
		return
	}
	if cond.waiters > 1 {
		cond.waiters--
		return
	}
	cond.clock.reset()
	cond.waiters, cond.knownTo, cond.toldBy, cond.fresh = 0, 0, 0, true
}
