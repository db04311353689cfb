package detector

import (
	"maps"
	"slices"

	"hardrace/internal/trace"
)

// twin is the detector done plainly: a vector clock for each thread, and every
// access to each byte.
type twin struct {
	clocks  map[trace.ThreadID]twinClock
	held    map[trace.ThreadID][]twinHold
	rounds  map[trace.ThreadID]twinClock // of the barrier that a thread waits in
	objects map[uint64]*twinObject
	bytes   map[uint64][]*twinAccess
	sizes   map[uint64][2]uint64 // of allocations, without and with padding

	// must and may have the bytes that raced since they were last cleared. An
	// atomic access may race with what a later plain access has replaced.
	must, may map[uint64]bool
	pairs     map[[2]*twinAccess]bool
}

type twinClock map[trace.ThreadID]int

func (c twinClock) join(other twinClock) {
	for id, time := range other {
		c[id] = max(c[id], time)
	}
}

type twinHold struct {
	addr   uint64
	shared bool
}

type twinObject struct {
	clock, readers   twinClock
	waiters, parties int
	arrivals         int
	atomic           bool
}

type twinAccess struct {
	thread trace.ThreadID
	time   int
	class  class
	site   *trace.Site
	size   uint64
	held   []twinHold
}

func newTwin() *twin {
	return &twin{
		clocks: map[trace.ThreadID]twinClock{}, held: map[trace.ThreadID][]twinHold{},
		rounds: map[trace.ThreadID]twinClock{}, objects: map[uint64]*twinObject{}, bytes: map[uint64][]*twinAccess{},
		sizes: map[uint64][2]uint64{}, must: map[uint64]bool{}, may: map[uint64]bool{}, pairs: map[[2]*twinAccess]bool{},
	}
}

func (w *twin) clock(id trace.ThreadID) twinClock {
	if w.clocks[id] == nil {
		w.clocks[id] = twinClock{id: 1}
	}
	return w.clocks[id]
}

func (w *twin) object(addr uint64) *twinObject {
	if w.objects[addr] == nil {
		w.objects[addr] = &twinObject{clock: twinClock{}, readers: twinClock{}}
	}
	return w.objects[addr]
}

func (w *twin) release(id trace.ThreadID, into twinClock) {
	into.join(w.clock(id))
	w.clock(id)[id]++
}

func conflict(a, b class) bool {
	writes := (a|b)&(plainWrite|solidWrite|atomicWrite) != 0
	atomic, neverAtomic := (a|b)&(atomicRead|atomicWrite) != 0, (a|b)&(libraryRead|solidWrite) != 0
	return writes && (!atomic || neverAtomic)
}

func (w *twin) touch(id trace.ThreadID, kind class, site *trace.Site, addr, size uint64) {
	w.touchPadded(id, kind, site, addr, size, size)
}

func (w *twin) touchPadded(id trace.ThreadID, kind class, site *trace.Site, addr, size, padded uint64) {
	clock := w.clock(id)
	now := &twinAccess{thread: id, time: clock[id], class: kind, site: site, size: size, held: slices.Clone(w.held[id])}
	for at := addr; at < addr+padded; at++ {
		var replaced class // what an atomic access need no longer be checked against
		for _, past := range slices.Backward(w.bytes[at]) {
			if past.time > clock[past.thread] && conflict(past.class, kind) {
				w.may[at], w.pairs[[2]*twinAccess{past, now}] = true, true
				if past.class&replaced == 0 {
					w.must[at] = true
				}
			}
			if past.class&(plainWrite|plainRead) != 0 && (kind&(atomicRead|atomicWrite) != 0 || w.hasAtomic(at)) {
				replaced |= map[class]class{plainWrite: ^class(0), plainRead: libraryRead}[past.class]
			}
		}
		w.bytes[at] = append(w.bytes[at], now)
	}
}

func (w *twin) hasAtomic(addr uint64) bool {
	return slices.ContainsFunc(w.bytes[addr], func(a *twinAccess) bool { return a.class&(atomicRead|atomicWrite) != 0 })
}

func (w *twin) access(id trace.ThreadID, a trace.Access) {
	unit := uint64(a.Site.Size)
	if unit == 0 {
		w.touch(id, classOf(a.Site), a.Site, a.Addr, a.Size)
		return
	}
	for at := a.Addr; at < a.Addr+a.Size; at += max(a.Stride, unit) {
		w.move(id, a.Site, at, min(unit, a.Addr+a.Size-at))
	}
}

// move is one execution of an instruction.
func (w *twin) move(id trace.ThreadID, site *trace.Site, addr, size uint64) {
	var atomics []*twinObject
	for at := addr; at < addr+size && site.Kind != trace.Update && site.Size <= 8; at++ {
		if o := w.objects[at]; o != nil && o.atomic {
			atomics = append(atomics, o)
		}
	}
	switch {
	case atomics == nil:
		w.touch(id, classOf(site), site, addr, size)
	case site.Kind == trace.Write:
		w.touch(id, atomicWrite, site, addr, size)
		for _, o := range atomics {
			w.release(id, o.clock)
		}
	default:
		for _, o := range atomics {
			w.clock(id).join(o.clock)
		}
		w.touch(id, atomicRead, site, addr, size)
	}
}

func (w *twin) event(e trace.Event) {
	id, clock := e.Thread, w.clock(e.Thread)
	switch e.Site.Kind {
	case trace.Spawn:
		w.release(id, w.clock(trace.ThreadID(e.Addr)))
	case trace.Join:
		clock.join(w.clock(trace.ThreadID(e.Addr)))
	case trace.Begin, trace.End, trace.Detach:
	case trace.Forget:
		delete(w.objects, e.Addr)
	case trace.Alloc, trace.Map, trace.Stack, trace.Free:
		start, end := erasedBy(e)
		maps.DeleteFunc(w.sizes, func(addr uint64, _ [2]uint64) bool { return start <= addr && addr < end })
		if e.Site.Kind == trace.Alloc {
			w.sizes[e.Addr] = [2]uint64{e.Arg, end - start}
		} else if e.Site.Kind == trace.Free && e.Arg == 0 {
			size := w.sizes[e.Addr]
			w.touchPadded(id, solidWrite, e.Site, e.Addr, size[0], size[1])
			delete(w.sizes, e.Addr)
		}
		maps.DeleteFunc(w.objects, func(addr uint64, _ *twinObject) bool { return start <= addr && addr < end })
		for at := start; at < end; at++ {
			delete(w.bytes, at)
		}
	default:
		w.synchronise(e, clock, w.object(e.Addr))
	}
}

// erasedBy returns the bytes that have no past after an event.
func erasedBy(e trace.Event) (start, end uint64) {
	switch kind := e.Site.Kind; {
	case kind == trace.Alloc && e.Addr%8 == 0:
		return e.Addr, e.Addr + (e.Arg+7)/8*8
	case kind >= trace.Alloc && kind <= trace.Stack:
		return e.Addr, e.Addr + e.Arg
	}
	return 0, 0
}

func (w *twin) synchronise(e trace.Event, clock twinClock, o *twinObject) {
	id := e.Thread
	switch e.Site.Kind {
	case trace.AtomicBegin:
		o.atomic = true
		if e.Arg == 1 {
			clock.join(o.clock)
		}
		w.touch(id, atomicWrite, e.Site, e.Addr, uint64(e.Site.Size))
		w.release(id, o.clock)
	case trace.Release:
		w.release(id, o.clock)
	case trace.AtomicEnd, trace.Acquire:
		clock.join(o.clock)
	case trace.Lock, trace.ReadLock:
		clock.join(o.clock)
		if e.Site.Kind == trace.Lock {
			clock.join(o.readers)
		}
		w.held[id] = append(w.held[id], twinHold{e.Addr, e.Site.Kind == trace.ReadLock})
	case trace.Unlock:
		i := slices.IndexFunc(w.held[id], func(h twinHold) bool { return h.addr == e.Addr })
		if w.held[id][i].shared {
			w.release(id, o.readers)
		} else {
			w.release(id, o.clock)
		}
		w.held[id] = slices.Delete(w.held[id], i, i+1)
	case trace.CondWait:
		o.waiters++
	case trace.CondSignal:
		if o.waiters > 0 {
			w.release(id, o.clock)
		}
	case trace.CondWake:
		if e.Arg == 1 {
			clock.join(o.clock)
		}
		if o.waiters = max(o.waiters-1, 0); o.waiters == 0 {
			clear(o.clock)
		}
	case trace.BarrierInit:
		o.parties = int(e.Arg)
	case trace.BarrierArrive:
		w.rounds[id] = o.clock
		w.release(id, o.clock)
		if o.arrivals++; o.arrivals == o.parties {
			o.arrivals, o.clock = 0, twinClock{}
		}
	case trace.BarrierLeave:
		clock.join(w.rounds[id])
	}
}
