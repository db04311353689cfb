package predict

import (
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

const (
	// maxTakers is how many threads a lock remembers the latest request of.
	maxTakers = 4
	// maxTests bounds the reads of a critical section that are looked at for a wait's predicate.
	maxTests = 8
)

// request is a thread just before a call that may block.
type request struct {
	goal
	site  *trace.Site
	addr  uint64
	held  *hold
	knows *knowledge
}

func (p *Predictor) request(t *thread, site *trace.Site, addr uint64) request {
	return request{t.here(), site, addr, t.held, t.knows}
}

// isKnownTo reports whether a clock shows that the request has been granted.
func (r *request) isKnownTo(c clock) bool { return c.at(r.thread.slot) > r.at }

func (r *request) describe() finding.Wait {
	return finding.Wait{Thread: r.thread.origin, For: r.site.Kind, Addr: r.addr, Site: r.site, Locks: r.held.describe()}
}

func (o *object) noteTaker(r *request) {
	oldest := 0
	for i := range o.takers {
		if o.takers[i].thread == r.thread {
			o.takers[i] = *r
			return
		}
		if o.takers[i].at < o.takers[oldest].at {
			oldest = i
		}
	}
	if len(o.takers) < maxTakers {
		o.takers = append(o.takers, *r)
	} else {
		o.takers[oldest] = *r
	}
}

// awaitedTakers yields the requests for locks that a waiter holds, which it knows of only now that its wait is over.
func (r *request) awaitedTakers(locks *hold) func(func(*request) bool) {
	return func(yield func(*request) bool) {
		for h := locks; h != nil; h = h.earlier {
			for i := range h.lock.takers {
				taker := &h.lock.takers[i]
				if taker.thread != r.thread && !h.lock.isCounter && (!h.isShared() || taker.site.Kind != trace.ReadLock) &&
					taker.isKnownTo(r.thread.knows[handed]) && !taker.isKnownTo(r.knows[firm]) && !taker.held.excludes(r.held) && !yield(taker) {
					return
				}
			}
		}
	}
}

// endWait suspects that a wait under a lock would never have ended, had the waiter got that lock first.
func (p *Predictor) endWait(wait *request, doubt func() bool) {
	if wait.held == nil || !p.places.of(wait.site).mayBlock {
		return
	}
	for taker := range wait.awaitedTakers(wait.held) {
		in := instance{isHandedOver: taker.isKnownTo(wait.knows[handed]), doubt: doubt}
		if s := p.suspectOfWaits(wait, taker); s.wants(&in) {
			in.goals, in.escape = []goal{taker.goal, wait.goal}, []goal{taker.goal, wait.thread.here()}
			in.waits = []finding.Wait{wait.describe(), taker.describe()}
			s.add(in)
		}
	}
}

func (p *Predictor) suspectOfWaits(wait, taker *request) *suspect {
	waitStack := p.places.of(wait.site).stack
	return p.suspects.of(suspectKey{waitUnderLock, waitStack, p.places.of(taker.site).stack})
}

// takeOver orders t after a write that it reads. If the writer has signalled, t may be in a wait loop that did not block.
func (p *Predictor) takeOver(t *thread, write *visit) {
	if t.held == nil || t.held.earlier == nil || !write.segment.thread.hasSignalled {
		p.follow(t, *write, handed)
		return
	}
	wait := p.request(t, t.held.site, t.held.lock.addr)
	wait.held = t.held.earlier
	p.follow(t, *write, handed)
	for taker := range wait.awaitedTakers(wait.held) {
		in := instance{isHandedOver: true, isBold: true}
		if s := p.suspectOfWaits(&wait, taker); s.wants(&in) {
			in.goals, in.waits = []goal{taker.goal, wait.goal}, []finding.Wait{wait.describe(), taker.describe()}
			in.waits[0].For = trace.CondWake
			s.add(in)
		}
	}
}

// section is what a thread has done since it last took a lock.
type section struct {
	beforeLock, beforeWait goal
	reads                  []uint64
	// isTested says that a wait would have a predicate, whatever the reads.
	isTested bool
}

func (s *section) enter(before goal, isRelock bool) {
	s.beforeLock, s.reads, s.isTested = before, s.reads[:0], isRelock
}

func (s *section) noteRead(addr uint64) {
	if len(s.reads) < maxTests {
		s.reads = append(s.reads, addr)
	} else {
		s.isTested = true
	}
}

// suspectLostSignal looks at a wait that has been signalled. Unless it first read something that has been
// written since, it would have waited just the same after the signal.
func (p *Predictor) suspectLostSignal(wait *request, c *condition) {
	section, facts := &wait.thread.section, p.places.of(wait.site)
	if section.isTested || section.beforeLock.thread == nil || section.beforeWait.thread == nil || !facts.mayBlock || slices.ContainsFunc(section.reads, func(addr uint64) bool {
		write := p.memory.lastWrite(addr)
		return write != nil && write.segment.thread != wait.thread && write.at > section.beforeLock.at
	}) {
		return
	}
	s, signal := p.suspects.of(suspectKey{lostSignal, facts.stack, 0}), c.signal
	in := instance{isBold: len(section.reads) > 0, doubt: func() bool { return c.lastSignal != signal.at }}
	in.waits = []finding.Wait{wait.describe()}
	// The last signal is the one that no other makes up for.
	if s.count++; s.count > 1 {
		s.pending = s.pending[:min(len(s.pending), 2)]
	}
	for _, before := range []goal{section.beforeLock, section.beforeWait} {
		in.goals = []goal{before, signal}
		s.add(in)
	}
}
