// Package detector finds data races in the ordered events of one process.
//
// It is a happens-before detector in the manner of FastTrack, exact to the
// byte. Shadow memory gives each byte a cell, which names the last write and
// the reads since. It names them by label: one label stands for all that a
// thread did at one site between two synchronisations. Labels that no cell
// names are collected, so memory follows the program's footprint and not the
// length of its trace.
package detector

import (
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// hashFactor spreads keys over the top bits of their product with it.
const hashFactor = 0x9e3779b97f4a7c15

// Detector is a trace.Sink. It is not safe for concurrent use.
type Detector struct {
	memory    slabs
	shadow    shadow
	history   history
	collector collector
	threads   threads
	races     races
	pruned    pruned
	transfers transfers
	modules   []trace.Module
	limits    limits
	windows   windows
	account   finding.Account

	lookahead lookahead

	// cursors caches the current label of each site, by Site.Serial.
	cursors       [cursorCount]cursor
	atomicCursors [256]cursor
	elements      [64]trace.Access // of a strided access
	// stamps counts the values that thread.stamp has had.
	stamps uint64
	// looseLocks is set in the second detector of a Hybrid.
	looseLocks bool
	steps      map[trace.Location]bool // see noteSteps
}

var _ trace.Sink = (*Detector)(nil)

// New returns a detector that has seen nothing.
func New() *Detector {
	d := new(Detector)
	d.limits.init()
	d.init()
	return d
}

func (d *Detector) init() {
	d.shadow.init(&d.memory)
	d.history.init(&d.memory)
	d.threads.init()
}

// Revision rises whenever the races, pruned pairs or losses of Findings may have changed.
func (d *Detector) Revision() int {
	return len(d.races.found) + len(d.pruned.found) + len(d.transfers.used) + len(d.limits.allLosses())
}

// Account returns the totals so far.
func (d *Detector) Account() finding.Account { return d.account }

// Findings returns the modules and races seen so far, and any loss of the
// detector's own. The caller knows the rest.
func (d *Detector) Findings() finding.Process {
	found := finding.Process{Modules: slices.Clone(d.modules), Pruned: slices.Clone(d.pruned.found), Losses: d.limits.allLosses()}
	found.Account, found.HasGaps = d.account, d.windows.partial
	found.Waits, found.Deadlocks = d.Waits(), d.Deadlocks()
	for _, race := range d.races.found {
		if sent, ok := d.transfers.asTransfer(race); ok {
			found.Pruned = append(found.Pruned, finding.Pruned{Race: sent, Reason: finding.AddressTransfer})
		} else if d.isWithinOpenMP(race) {
			found.Pruned = append(found.Pruned, finding.Pruned{Race: race, Reason: finding.AdHocSync})
		} else {
			found.Races = append(found.Races, race)
		}
	}
	return found
}

// Close gives back the memory of a detector that will not be used again. Its
// findings stay valid.
func (d *Detector) Close() { d.memory.release() }

// Module implements trace.Sink.
func (d *Detector) Module(module trace.Module) { d.modules = append(d.modules, module) }

func (d *Detector) handleEvent(t *thread, e *trace.Event) {
	switch e.Site.Kind {
	case trace.Read, trace.Write, trace.Update:
		d.move(t, e)
	case trace.AtomicBegin:
		d.beginAtomic(t, e.Addr, e.Site, e.Arg == 1)
	case trace.AtomicEnd, trace.Acquire:
		t.acquire(d.shadow.object(e.Addr))
	case trace.Release:
		d.release(t, d.shadow.object(e.Addr))
	case trace.Forget:
		d.shadow.forgetObject(e.Addr)

	case trace.Lock, trace.ReadLock:
		t.endWaitForLock()
		d.lock(t, e.Addr, e.Site)
	case trace.Unlock:
		t.endWaitForLock()
		t.wait.mutex = e.Addr
		d.unlock(t, e.Addr)

	case trace.Blocks:
		t.block(e)

	case trace.CondWait:
		if e.Arg == 0 {
			t.beginWait(e, trace.CondWake, 1) // the mutex is unlocked first
		}
		d.shadow.object(e.Addr).waiters++
	case trace.CondSignal:
		d.markGates(t)
		d.signal(t, d.shadow.object(e.Addr))
	case trace.CondWake:
		d.wake(t, d.shadow.object(e.Addr), e.Arg == 1)

	case trace.BarrierInit:
		d.shadow.object(e.Addr).barrier = &barrier{parties: e.Arg, window: t.window}
	case trace.BarrierArrive:
		t.beginWait(e, trace.BarrierLeave, 0)
		d.arrive(t, d.shadow.object(e.Addr))
	case trace.BarrierLeave:
		d.leave(t, e.Addr)

	case trace.Spawn:
		d.spawn(t, trace.ThreadID(e.Addr), e.Site, e.Arg == 1)
	case trace.End:
		d.end(t)
	case trace.Join:
		d.join(t, trace.ThreadID(e.Addr))
	case trace.Detach:
		d.threads.detach(trace.ThreadID(e.Addr))

	case trace.Offer:
		d.offer(t, e)
	case trace.Alloc:
		d.transfers.noteBlock(t, e.Addr, e.Arg)
		fallthrough
	case trace.Map, trace.Stack:
		d.allocate(t, e)
	case trace.Free:
		d.free(t, e.Site, e.Addr, e.Arg)

	case trace.Resume:
		d.resume(t, e.Arg)
	case trace.Account:
		if e.Addr < uint64(trace.Measures) {
			d.account[e.Addr] += e.Arg
		}
	}
}
