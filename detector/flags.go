package detector

import (
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// polled is what an object has once a thread is known to poll it.
type polled struct {
	// The latest plain store, until a poll has been paired with it.
	site   *trace.Site
	thread *finding.Thread
	slot   slot
	time   uint64
}

// move handles a plain move that was recorded in order.
func (d *Detector) move(t *thread, e *trace.Event) {
	site := e.Site
	end := e.Addr + clampSize(e.Addr, uint64(site.Size))
	if end == e.Addr {
		return
	}
	d.prepare(t)
	o := d.shadow.object(e.Addr)
	if e.Arg&trace.MoveIsFlag != 0 && o.flag == nil {
		d.shadow.atomicObject(e.Addr).flag = new(polled)
	}
	switch {
	case site.Kind == trace.Read:
		if e.Arg&trace.MoveLearns != 0 {
			d.releaseLate(t, o)
		}
		d.notePruned(t, o, e)
		t.acquire(o)
		d.accessAs(t, atomicRead, site, e.Addr, end)
		return
	case o.flag != nil && site.Kind == trace.Update:
		// Compilers fold the load and the store of a counter that has one writer.
		d.accessAs(t, plainWrite, site, e.Addr, end)
	case o.atomic && site.Kind == trace.Write:
		d.accessAs(t, atomicWrite, site, e.Addr, end)
	default: // what the runtime knew as a flag has been freed
		d.accessAs(t, classOf(site), site, e.Addr, end)
	}
	d.releaseByStore(t, o, site)
}

func (d *Detector) releaseByStore(t *thread, o *syncObject, site *trace.Site) {
	if o.flag != nil {
		*o.flag = polled{site, t.origin, t.slot, t.time}
	}
	d.release(t, o)
}

// releaseLate makes a release of a store that came before its flag was known. The
// filter may have hidden later ones, so it is put at the end of its epoch.
func (d *Detector) releaseLate(t *thread, o *syncObject) {
	h, store := &d.history, d.shadow.pastOf(o.addr).write()
	if store == 0 || h.sourceOf(store).site.Via != "" || h.sourceOf(store).site.Size > maxAtomicMove {
		return
	}
	s := h.spanOf(store)
	isReleased := s.time <= o.clock.at(s.slot)
	if o.flag != nil && (!isReleased || o.flag.site == nil) {
		*o.flag = polled{h.sourceOf(store).site, h.threadOf(s), s.slot, s.time}
	}
	if isReleased {
		return
	}
	// What the storer knew at the time is not kept; what it knows now includes that. A
	// store that the poller follows is mostly an initialisation, for which it is far too much.
	storer := d.threads.slots.all[s.slot].latest
	var known vectorClock
	if !h.follows(t, store) {
		known.copyFrom(&storer.clock)
	}
	known.set(s.slot, s.time)
	o.clock.join(&known)
	o.knownTo, o.fresh = 0, false
	if storer.slot == s.slot && storer.time == s.time {
		d.tick(storer)
	}
}

// notePruned lists a poll and the store that it follows, if nothing else orders them.
func (d *Detector) notePruned(t *thread, o *syncObject, poll *trace.Event) {
	f := o.flag
	if f == nil || f.site == nil || f.slot == t.slot || f.time <= t.clock.at(f.slot) || !d.pruned.isNew(f.site, poll.Site) {
		return
	}
	reason := finding.AdHocSync
	if poll.Arg&trace.MoveSawPointer != 0 {
		reason = finding.AddressTransfer
	}
	d.pruned.found = append(d.pruned.found, finding.Pruned{Reason: reason, Race: finding.Race{
		Addr: o.addr,
		Accesses: [2]finding.Access{
			{Site: f.site, Size: uint64(f.site.Size), Thread: *f.thread},
			{Site: poll.Site, Size: uint64(poll.Site.Size), Thread: *t.origin},
		},
		Block: d.shadow.allocationAt(o.addr, false),
	}})
}

// isWithinOpenMP reports whether both accesses are an OpenMP runtime's own.
func (d *Detector) isWithinOpenMP(race finding.Race) bool {
	first, second := placeOf(race.Accesses[0].Site), placeOf(race.Accesses[1].Site)
	return first.Module == second.Module && slices.ContainsFunc(d.modules, func(m trace.Module) bool {
		return m.ID == first.Module && m.Manifest != nil && m.Manifest.IsOpenMP(first.Offset) && m.Manifest.IsOpenMP(second.Offset)
	})
}
