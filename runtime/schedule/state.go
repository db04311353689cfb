package schedule

import (
	"slices"

	"golang.org/x/sys/unix"

	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

// Thread is one that has not ended.
type Thread struct {
	Name   witness.Thread
	Number trace.ThreadID
	// Next is what it is waiting to do, unless it IsOutside.
	Next Op
	// IsOutside says that it sleeps in the kernel, in a call that the scheduler does not control.
	IsOutside bool

	seat     *seat
	kernel   kernelThread
	children int
	// changes is the count of its object's when it blocked, or joined a wait.
	changes   uint64
	blockedAt int // the turn
	// mayRetry lets it try again whatever is known, since not every release is seen, or handle a signal.
	mayRetry, isCancelled, isSerial bool
}

// TID is the kernel's number for it, once it has begun.
func (t *Thread) TID() int { return int(t.seat.tid.Load()) }

// object is what is known of a lock, semaphore, condition, barrier or futex.
type object struct {
	changes uint64 // releases, signals, or a barrier's rounds

	holders     []*Thread // once for each hold
	isExclusive bool

	waiters int
	// signals that no waiter has taken yet, each as the count of changes that it made. Any that was waiting then may.
	signals []uint64

	parties, arrived uint32
}

// State is the program between two turns.
type State struct {
	// Threads are in order of creation.
	Threads []*Thread
	// Last had the last turn. It is nil if that thread has ended.
	Last *Thread

	control   *control
	byNumber  map[trace.ThreadID]*Thread
	objects   map[uint64]*object
	strangers int
}

// Now is the virtual time in nanoseconds.
func (s *State) Now() int64 { return s.control.now }

// PlaceOf names where an operation is.
func (s *State) PlaceOf(op Op) witness.Place {
	place := witness.Place{Kind: op.Kind, Offset: op.Offset}
	if int(op.Module) < len(s.control.modules) {
		place.Module = unix.ByteSliceToString(s.control.modules[op.Module][:])
	}
	return place
}

func (s *State) object(addr uint64) *object {
	o := s.objects[addr]
	if o == nil {
		o = &object{}
		s.objects[addr] = o
	}
	return o
}

func (s *State) add(name witness.Thread, number trace.ThreadID, seat *seat) *Thread {
	t := &Thread{Name: name, Number: number, seat: seat, Next: Op{Kind: trace.Begin, Deadline: Never}}
	s.Threads, s.byNumber[number] = append(s.Threads, t), t
	return t
}

func (s *State) remove(t *Thread) {
	s.Threads = slices.DeleteFunc(s.Threads, func(other *Thread) bool { return other == t })
	delete(s.byNumber, t.Number)
	t.kernel.close()
}

// apply takes in what a thread has done.
func (s *State) apply(t *Thread, op Op) {
	switch op.Kind {
	case trace.Lock, trace.ReadLock:
		o := s.object(op.Object)
		o.holders, o.isExclusive = append(o.holders, t), op.Kind == trace.Lock
	case trace.Unlock:
		o := s.object(op.Object)
		// Another thread than the holder may unlock.
		if i := max(slices.Index(o.holders, t), 0); i < len(o.holders) {
			o.holders = slices.Delete(o.holders, i, i+1)
		}
		o.changes++
	case trace.Release, FutexWakes:
		s.object(op.Object).changes++
	case trace.CondSignal:
		s.object(op.Object).signal(1)
	case Broadcasts:
		o := s.object(op.Object)
		o.signal(o.waiters)
	case trace.Forget:
		if o := s.objects[op.Object]; o != nil {
			o.holders = nil
			o.changes++
		}
	case trace.BarrierInit:
		o := s.object(op.Object)
		o.parties, o.arrived = op.Arg, 0
	case trace.BarrierArrive:
		o := s.object(op.Object)
		t.changes = o.changes
		o.arrived++
		if t.isSerial = o.arrived >= o.parties; t.isSerial {
			o.arrived = 0
			o.changes++
		}
	case trace.Spawn:
		t.children++
		if index := op.Arg - 1; int(index) < len(s.control.seats) {
			s.add(t.Name.Child(t.children), trace.ThreadID(op.Object), &s.control.seats[index])
		}
	case FailsToSpawn:
		if child := s.byNumber[trace.ThreadID(op.Object)]; child != nil {
			s.remove(child)
		}
	case Cancels:
		if target := s.byNumber[trace.ThreadID(op.Object)]; target != nil {
			target.isCancelled = true
		}
	}
}

func (o *object) signal(times int) {
	o.changes++
	for range min(times, o.waiters-len(o.signals)) {
		o.signals = append(o.signals, o.changes)
	}
}

func (o *object) signalFor(t *Thread) int {
	return slices.IndexFunc(o.signals, func(made uint64) bool { return made > t.changes })
}

// park takes in what a thread is waiting to do.
func (s *State) park(t *Thread, turn int) {
	next := t.seat.next
	isRetry := t.mayRetry && next == t.Next
	t.Next, t.IsOutside, t.mayRetry = next, false, t.seat.wasSignalled.Load() != 0
	if !isRetry {
		t.blockedAt = turn
	}
	switch {
	case !next.IsBlocked:
	case next.Kind == trace.CondWake:
		o := s.object(next.Object)
		t.changes = o.changes
		o.waiters++
	case t.retries():
		t.changes = s.object(next.Object).changes
	}
}

// retries reports whether the thread itself finds out if it can go on.
func (t *Thread) retries() bool {
	kind := t.Next.Kind
	return kind == trace.Lock || kind == trace.ReadLock || kind == trace.Acquire || kind == FutexWaits
}

// blockers yields the threads that must move before t can, as far as they are known.
func (s *State) blockers(t *Thread) func(func(*Thread) bool) {
	return func(yield func(*Thread) bool) {
		if t.IsOutside {
			return
		}
		if other := s.byNumber[trace.ThreadID(t.Next.Object)]; t.Next.Kind == trace.Join && other != nil {
			yield(other)
			return
		}
		o := s.objects[t.Next.Object]
		if o == nil || t.Next.Kind != trace.Lock && (t.Next.Kind != trace.ReadLock || !o.isExclusive) {
			return
		}
		// Only an attempt shows whether a lock is recursive, or recovers from its holder's death.
		for _, holder := range o.holders {
			if (t.Next.IsBlocked || holder != t) && s.byNumber[holder.Number] != nil && !yield(holder) {
				return
			}
		}
	}
}

// canProceed reports whether what a thread waits for has happened.
func (s *State) canProceed(t *Thread) bool {
	for range s.blockers(t) {
		return false
	}
	switch kind := t.Next.Kind; {
	case !t.Next.IsBlocked || kind == trace.Join:
		return true
	case kind == Sleeps:
		return false
	case kind == trace.CondWake:
		return s.object(t.Next.Object).signalFor(t) >= 0
	}
	return s.object(t.Next.Object).changes != t.changes
}

func (t *Thread) heedsCancel() bool {
	kind := t.Next.Kind
	return t.isCancelled && t.Next.IsBlocked && (kind == trace.CondWake || kind == trace.Acquire || kind == trace.Join || kind == Sleeps)
}

// IsReady reports whether a thread can run without time passing.
func (s *State) IsReady(t *Thread) bool {
	return !t.IsOutside && (t.mayRetry || t.heedsCancel() || t.Next.Deadline <= s.Now() || s.canProceed(t))
}

// resume ends a thread's wait, and says how.
func (s *State) resume(t *Thread) verdict {
	canProceed := s.canProceed(t)
	if t.Next.Kind == trace.CondWake && t.Next.IsBlocked {
		o := s.object(t.Next.Object)
		if i := o.signalFor(t); i >= 0 {
			o.signals = slices.Delete(o.signals, i, i+1)
		}
		o.waiters--
	}
	switch {
	case canProceed && t.Next.Kind == trace.BarrierLeave && t.isSerial:
		return isSerial
	case canProceed:
		return proceed
	case t.heedsCancel():
		t.isCancelled = false
		return cancelled
	case t.Next.Deadline > s.Now() && t.mayRetry:
		return interrupted
	}
	s.control.now = max(s.Now(), t.Next.Deadline)
	return timedOut
}
