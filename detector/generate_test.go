package detector

import (
	"math/rand/v2"
	"slices"

	"hardrace/internal/trace"
)

const (
	// The generated programs' data straddles a region's boundary.
	dataStart = 3*regionSize - blockSize - 40
	dataSize  = 3 * blockSize

	barrierAddr = 0x1000
)

// program makes up a run that a real program could have had.
type program struct {
	*rand.Rand
	sites
	sink interface {
		Accesses(trace.ThreadID, []trace.Access)
		Event(trace.Event)
	}
	running   []*actor
	joinable  []trace.ThreadID // have ended
	threads   trace.ThreadID
	holders   map[uint64]int // of each lock; -1 if exclusive
	parties   int
	allocated uint64 // last
	arrived   []*actor

	// These vary by seed, so that some runs dwell on each feature.
	window       uint64 // of the data that is used
	syncPercent  int
	atomics, far bool
	sizes        []uint8
}

type actor struct {
	id                trace.ThreadID
	held              []uint64
	detached, blocked bool
	resume            *trace.Event // that ends its wait
}

func (p *program) one(in int) bool { return p.IntN(in) == 0 }

func pick[T uint8 | uint64 | trace.Kind | *actor | int](p *program, from ...T) T {
	return from[p.IntN(len(from))]
}

func (p *program) emit(a *actor, kind trace.Kind, addr, arg uint64) {
	p.sink.Event(trace.Event{Thread: a.id, Site: p.at(kind, 0, 0), Addr: addr, Arg: arg})
}

func (p *program) start() {
	p.running, p.holders = []*actor{{}}, map[uint64]int{}
	p.window, p.syncPercent = pick[uint64](p, 16, 100, dataSize), pick(p, 20, 60, 85)
	p.atomics, p.far = p.one(3), p.one(8)
	p.sizes = [][]uint8{{8}, {4}, {8, 16, 32}, {1, 2, 4, 8, 10, 16}}[p.IntN(4)]
	p.parties = 2 + p.IntN(2)
	p.emit(p.running[0], trace.BarrierInit, barrierAddr, uint64(p.parties))
	if p.far { // idle threads that keep slots
		for i := range pick(p, nearSlots-2, nearSlots+pageSlots*(pageLinks+2)) {
			idle := p.spawn(p.running[0])
			p.running = p.running[:1]
			p.sink.Accesses(idle.id, []trace.Access{{Addr: 0x100000 + uint64(i), Size: 1, Site: p.at(trace.Write, 1, 0)}})
		}
	}
	for range 1 + p.IntN(7) {
		p.spawn(p.running[0])
	}
}

func (p *program) spawn(parent *actor) *actor {
	p.threads++
	child := &actor{id: p.threads, detached: p.one(3)}
	var detached uint64
	if child.detached {
		detached = 1
	}
	p.emit(parent, trace.Spawn, uint64(child.id), detached)
	p.emit(child, trace.Begin, uint64(child.id), 0)
	p.running = append(p.running, child)
	return child
}

func (p *program) step() {
	a := pick(p, p.running...)
	switch {
	case a.blocked:
	case a.resume != nil:
		p.sink.Event(*a.resume)
		if a.resume.Addr == barrierAddr && slices.Contains(p.arrived, a) {
			p.arrived = nil
		}
		a.resume = nil
	case p.one(12):
		p.changeMemory(a)
	case p.IntN(100) < p.syncPercent:
		p.synchronise(a)
	case p.one(2): // well behaved, unless others are not
		p.emit(a, trace.Acquire, 8, 0)
		p.access(a)
		p.emit(a, trace.Release, 8, 0)
	default:
		p.access(a)
	}
}

func (p *program) address(unit uint64) uint64 {
	addr := dataStart + p.Uint64N(p.window)
	if !p.one(8) {
		addr -= addr % min(unit, 8)
	}
	return addr
}

func (p *program) extent(unit uint64) (addr, size uint64) {
	switch {
	case p.one(1500):
		return 2*regionSize - p.Uint64N(2)*unit, regionSize + p.Uint64N(100)*unit
	case p.one(6):
		return p.address(8) &^ (blockSize - 1), (blockSize + unit - 1) / unit * unit
	}
	return p.address(unit), unit * (1 + p.Uint64N(1+p.window/unit/pick[uint64](p, 2, 20)))
}

func (p *program) access(a *actor) {
	var batch []trace.Access
	count := 1 + p.IntN(3)
	if p.one(100) {
		count = 48
	}
	for range count {
		site := p.at(pick(p, trace.Read, trace.Read, trace.Read, trace.Read, trace.Write, trace.Write, trace.Update), pick(p, p.sizes...), p.IntN(3))
		unit := uint64(site.Size)
		access := trace.Access{Addr: p.address(unit), Size: unit, Site: site}
		switch p.IntN(8) {
		case 0:
			access.Addr, access.Size = p.extent(unit)
		case 1:
			access.Site = p.at(pick(p, trace.Read, trace.Write), 0, p.IntN(2))
			access.Addr, access.Size = p.extent(1)
		case 2:
			access.Stride = unit + pick[uint64](p, 1, 4, 8, 8, 16, 40, 120, 600)
			access.Size += access.Stride * (1 + p.Uint64N(1+p.window/access.Stride))
		}
		batch = append(batch, access)
	}
	p.sink.Accesses(a.id, batch)
}

func (p *program) changeMemory(a *actor) {
	addr, size := p.extent(pick[uint64](p, 1, 8))
	if p.one(3) {
		addr, size = dataStart-blockSize, 2*dataSize+2*blockSize
	}
	if p.one(4) {
		p.emit(a, trace.Free, pick(p, addr, p.allocated, p.allocated), size*pick[uint64](p, 0, 0, 1))
		return
	}
	p.allocated = addr
	p.emit(a, pick(p, trace.Alloc, trace.Alloc, trace.Map, trace.Stack), addr, size)
}

// object returns one of a few addresses, of which the first is among the data.
func (p *program) object(kind uint64) uint64 {
	return pick[uint64](p, dataStart, 0x2000, 0x2010) + kind
}

func (p *program) synchronise(a *actor) {
	switch p.IntN(12) {
	case 0, 1, 2, 3:
		p.lockOrUnlock(a)
	case 4:
		p.emit(a, pick(p, trace.Release, trace.Acquire), p.object(2), 0)
	case 5:
		p.emit(a, pick(p, trace.Release, trace.Acquire, trace.Acquire, trace.Forget), p.object(2), 0)
	case 6:
		cond := p.object(3)
		p.emit(a, trace.CondWait, cond, 0)
		a.resume = &trace.Event{Thread: a.id, Site: p.at(trace.CondWake, 0, 0), Addr: cond, Arg: p.Uint64N(2)}
	case 7:
		p.emit(a, trace.CondSignal, p.object(3), 0)
	case 8:
		p.arrive(a)
	case 9:
		p.changeThreads(a)
	default:
		if p.atomics {
			addr := dataStart + 4*(1+p.Uint64N(min(p.window/4, 6)))
			acquires := p.Uint64N(2)
			p.sink.Event(trace.Event{Thread: a.id, Site: p.at(trace.AtomicBegin, 4, 0), Addr: addr, Arg: acquires})
			if acquires == 0 || p.one(2) {
				a.resume = &trace.Event{Thread: a.id, Site: p.at(trace.AtomicEnd, 4, 0), Addr: addr}
			}
		}
	}
}

func (p *program) lockOrUnlock(a *actor) {
	lock := p.object(1)
	switch i := slices.Index(a.held, lock); {
	case i >= 0:
		a.held = slices.Delete(a.held, i, i+1)
		p.holders[lock] = max(p.holders[lock]-1, 0)
		p.emit(a, trace.Unlock, lock, 0)
		return
	case p.holders[lock] == 0 && !p.one(3):
		p.holders[lock] = -1
		p.emit(a, trace.Lock, lock, 0)
	case p.holders[lock] >= 0:
		p.holders[lock]++
		p.emit(a, trace.ReadLock, lock, 0)
	default:
		return
	}
	a.held = append(a.held, lock)
}

// arrive lets a round start only once a thread has left the one before.
func (p *program) arrive(a *actor) {
	if len(p.running) < p.parties || len(p.arrived) == p.parties {
		return
	}
	p.emit(a, trace.BarrierArrive, barrierAddr, 0)
	a.blocked = true
	if p.arrived = append(p.arrived, a); len(p.arrived) == p.parties {
		for _, party := range p.arrived {
			party.blocked = false
			party.resume = &trace.Event{Thread: party.id, Site: p.at(trace.BarrierLeave, 0, 0), Addr: barrierAddr}
		}
	}
}

func (p *program) changeThreads(a *actor) {
	switch {
	case len(p.joinable) > 0 && p.one(2):
		p.emit(a, pick(p, trace.Join, trace.Join, trace.Detach), uint64(p.joinable[0]), 0)
		p.joinable = p.joinable[1:]
	case p.one(2) && len(p.running) > len(p.arrived)+1 && len(a.held) == 0:
		p.emit(a, trace.End, uint64(a.id), 0)
		p.running = slices.DeleteFunc(p.running, func(other *actor) bool { return other == a })
		if !a.detached {
			p.joinable = append(p.joinable, a.id)
		}
	case len(p.running) < 9:
		p.spawn(a)
	}
}

// sites makes one Site for each description.
type sites struct{ made map[trace.Site]*trace.Site }

// at returns a site in a library function if size is 0.
func (s *sites) at(kind trace.Kind, size uint8, variant int) *trace.Site {
	key := trace.Site{Kind: kind, Size: size, Location: trace.Location{Module: 1, Offset: uint64(variant)<<16 | uint64(kind)<<8 | uint64(size)}}
	if size == 0 {
		key.Via = "library"
	}
	if s.made[key] == nil {
		if s.made == nil {
			s.made = map[trace.Site]*trace.Site{}
		}
		site := key
		site.Serial = uint32(len(s.made)) * 129 // some collide in caches
		if variant == 2 {
			site.Serial = 0
		}
		s.made[key] = &site
	}
	return s.made[key]
}
