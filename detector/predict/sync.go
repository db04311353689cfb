package predict

import (
	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

// object is whatever threads synchronise through at one address.
type object struct {
	addr, number uint64
	news         news
	released     position // the latest release that acquirers must follow

	readers  clock   // of the ends of shared holds
	owner    *thread // of an exclusive hold
	lastHold *hold   // to be used again
	takers   []request

	// count is a barrier's parties, or 1 more than a semaphore's value. 0 is unknown.
	count     uint64
	round     *round
	condition *condition

	isAtomic  bool // a locked instruction or a poll has been here
	isOffered bool // an address was left here for another thread
	// A semaphore is a lock if it is neither of these: see useSemaphore.
	isCounter, isUnproven bool
}

// passOn handles a Release or an Acquire.
func (p *Predictor) passOn(t *thread, o *object, site *trace.Site) {
	switch {
	case witness.IsStep(site):
		p.useSemaphore(t, o, site)
	case site.Kind == trace.Release:
		p.release(t, o)
	default:
		p.acquire(t, o)
	}
}

// release keeps an object's releases in order, so that an acquire need only follow the last.
func (p *Predictor) release(t *thread, o *object) {
	p.journal.add(t, record{})
	if o.released != 0 {
		p.journal.edge(after, o.released)
	}
	o.released = t.last
	t.tell(&o.news, firm)
}

func (p *Predictor) acquire(t *thread, o *object) {
	if o.released != 0 && t.learn(&o.news, firm) {
		p.journal.add(t, record{})
		p.journal.edge(after, o.released)
	}
}

func (p *Predictor) beginAtomic(t *thread, e *trace.Event) {
	o := p.memory.markedObject(e.Addr)
	o.isAtomic = true
	if e.Arg == 1 {
		p.acquire(t, o)
	}
	p.touchAtomic(t, e.Addr, e.Site)
	p.release(t, o)
}

// move handles a plain move that was recorded in order.
func (p *Predictor) move(t *thread, e *trace.Event) {
	o := p.memory.markedObject(e.Addr)
	o.isAtomic = o.isAtomic || e.Arg&trace.MoveIsFlag != 0
	if e.Site.Kind == trace.Read && e.Arg&trace.MoveLearns != 0 {
		p.followLateStore(t, e.Addr)
	}
	p.moveAtomic(t, o, e.Site)
}

func (p *Predictor) moveAtomic(t *thread, o *object, site *trace.Site) {
	if site.Kind == trace.Read {
		t.section.isTested = true
		p.acquire(t, o)
	}
	p.touchAtomic(t, o.addr, site)
	if site.Kind != trace.Read {
		p.release(t, o)
	}
}

// followLateStore orders t after a store that was made before its flag was known.
func (p *Predictor) followLateStore(t *thread, addr uint64) {
	if store := p.memory.lastWrite(addr); store != nil && !t.follows(store, firm) {
		p.follow(t, *store, firm)
	}
}

// follow orders t after the segment of a write.
func (p *Predictor) follow(t *thread, write visit, s strength) {
	var known clock
	known.join(write.segment.knows[handed])
	known.raise(int(write.slot), write.segment.last+1)
	t.learn(&news{known, known, known}, s)
	p.journal.add(t, record{})
	p.journal.edge(afterWrite, write.at)
}

// offer is a release in case its place proves to be a flag. It keeps no order with other releases.
func (p *Predictor) offer(t *thread, e *trace.Event) {
	o := p.memory.markedObject(e.Addr)
	o.isOffered = o.isOffered || e.Arg != 0
	if !o.isAtomic {
		o.released = 0
	}
	p.release(t, o)
}

// round is one meeting at a barrier.
type round struct {
	barrier  *object
	news     news
	arrivals []position
}

func (p *Predictor) arrive(t *thread, o *object, site *trace.Site) {
	p.step(t, site, plain, 0)
	if o.round == nil {
		o.round = &round{barrier: o}
	}
	t.round = o.round
	t.round.arrivals = append(t.round.arrivals, t.last)
	t.tell(&t.round.news, firm)
	if uint64(len(t.round.arrivals)) == o.count {
		o.round = nil
	}
}

func (p *Predictor) leave(t *thread, addr uint64, site *trace.Site) {
	wait := p.request(t, site, addr)
	p.step(t, site, plain, 0)
	if t.round == nil {
		return
	}
	if t.round.barrier.round == t.round {
		t.round.barrier.round = nil
	}
	for _, arrival := range t.round.arrivals {
		p.journal.edge(after, arrival)
	}
	t.learn(&t.round.news, firm)
	t.round = nil
	p.endWait(&wait, nil)
}

// condition is what is known of a condition variable.
type condition struct {
	waiters int
	// signal is the latest that somebody waited for, and lastSignal that of all.
	signal         goal
	lastSignal     position
	hasManySenders bool
	sender         *thread
}

func (o *object) asCondition() *condition {
	if o.condition == nil {
		o.condition = new(condition)
	}
	return o.condition
}

func (p *Predictor) beginWait(t *thread, o *object, site *trace.Site) {
	t.section.beforeWait = t.here()
	p.step(t, site, awaitsSignal, o.number)
	o.asCondition().waiters++
}

func (p *Predictor) signal(t *thread, o *object, site *trace.Site) {
	p.step(t, site, signals, o.number)
	c := o.asCondition()
	c.hasManySenders = c.hasManySenders || c.sender != nil && c.sender != t
	c.sender, c.lastSignal, t.hasSignalled = t, t.last, true
	if c.waiters > 0 {
		c.signal = t.here()
		t.tell(&o.news, handed)
	}
}

// wake takes no step of its own, since a thread cannot stop between it and the lock that follows.
func (p *Predictor) wake(t *thread, o *object, site *trace.Site, wasSignalled bool) {
	wait, c := p.request(t, site, o.addr), o.asCondition()
	p.journal.add(t, record{})
	if wasSignalled && c.signal.at > t.section.beforeWait.at {
		p.journal.edge(afterSignal, c.signal.at)
		t.learn(&o.news, handed)
		p.endWait(&wait, func() bool { return c.hasManySenders })
		p.suspectLostSignal(&wait, c)
	}
	if c.waiters = max(c.waiters-1, 0); c.waiters == 0 {
		for s := range o.news {
			clear(o.news[s])
		}
	}
}
