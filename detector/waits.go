package detector

import (
	"maps"
	"math"
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// wait is the last thing that a thread did which may block it without a time limit.
type wait struct {
	site        *trace.Site
	addr, mutex uint64
	kind        trace.Kind
	// It began with the thread's record number since, and lasts through number until.
	since, until uint64
}

// untilLocked is the end of a wait for a lock. That cannot be cancelled, so records meanwhile are a signal handler's.
const untilLocked = math.MaxUint64

// beginWait takes an event after which the thread makes that many more records before it sleeps.
func (t *thread) beginWait(e *trace.Event, kind trace.Kind, records uint64) {
	t.wait = wait{site: e.Site, addr: e.Addr, kind: kind, since: t.records, until: t.records + records}
}

func (t *thread) block(e *trace.Event) {
	switch kind := trace.Kind(e.Arg); kind {
	case trace.Lock, trace.ReadLock:
		t.beginWait(e, kind, untilLocked-t.records)
	case trace.Acquire, trace.Join:
		t.beginWait(e, kind, 0)
	default:
		t.wait = wait{}
	}
}

func (t *thread) endWaitForLock() {
	if t.wait.until == untilLocked {
		t.wait.until = 0
	}
}

func (t *thread) isWaiting() bool { return t.wait.site != nil && t.records <= t.wait.until && !t.ended }

// Waits returns the threads that are in a wait with no time limit, and those that
// ended with a lock which one of them wants. A trace with gaps does not tell.
func (d *Detector) Waits() (waits []finding.Wait) {
	if d.windows.partial || d.stopped() {
		return nil
	}
	gone := map[*thread]bool{}
	var abandoned []finding.Wait
	for _, id := range slices.Sorted(maps.Keys(d.threads.byID)) {
		t := d.threads.byID[id]
		if !t.isWaiting() {
			continue
		}
		wait := finding.Wait{Thread: *t.origin, For: t.wait.kind, Addr: t.wait.addr, Site: t.wait.site, Locks: d.locksOf(t), Mutex: t.wait.mutex, Serial: t.wait.since}
		if waits = append(waits, wait); !wait.IsForLock() {
			continue
		}
		if owner := d.shadow.object(wait.Addr).owner; owner != nil && owner.ended && !gone[owner] {
			gone[owner] = true
			abandoned = append(abandoned, finding.Wait{Thread: *owner.origin, For: trace.End, Locks: d.locksOf(owner)})
		}
	}
	return append(waits, abandoned...)
}

// locksOf leaves out the holds that ended unseen, as when a lock is made anew.
func (d *Detector) locksOf(t *thread) (locks []finding.Lock) {
	for _, hold := range t.held {
		o, isShared := d.shadow.object(hold.addr), hold.site.Kind == trace.ReadLock
		isRecursive := o.owner == nil && !o.fresh // an inner unlock clears the owner
		isListed := slices.ContainsFunc(locks, func(lock finding.Lock) bool { return lock.Addr == hold.addr })
		if !isListed && (o.owner == t || isRecursive || isShared && o.owner == nil) && (!isShared || !o.isLent) {
			locks = append(locks, finding.Lock{Addr: hold.addr, Shared: isShared, Taken: hold.site})
		}
	}
	return locks
}

// Deadlocks returns the cycles that the trace proves, whatever other threads may do. A thread that waits for
// itself, or for a lock that one thread has unlocked for another, may be using a mutex as a semaphore.
func (d *Detector) Deadlocks() []finding.Deadlock {
	cycles, _ := finding.Cycles(slices.DeleteFunc(d.Waits(), func(wait finding.Wait) bool {
		return wait.IsForLock() && d.shadow.object(wait.Addr).gate
	}))
	return slices.DeleteFunc(cycles, func(cycle finding.Deadlock) bool {
		first := cycle.Waits[0]
		return cycle.Cycle == 1 && !slices.ContainsFunc(first.Locks, func(lock finding.Lock) bool { return lock.Addr == first.Addr && lock.Shared })
	})
}
