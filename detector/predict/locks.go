package predict

import (
	"cmp"
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// maxHolds bounds those that filter a thread's accesses and nestings. The search knows of all.
const maxHolds = 64

// hold is a lock on top of those that its thread took before. It is immutable.
type hold struct {
	lock      *object
	site      *trace.Site
	earlier   *hold
	stack     uint64 // see siteFacts
	hash      uint64 // of the whole list
	depth     int
	exclusive lockPair
}

// lockPair has the numbers of the first and the last lock that are held exclusively, or zeros.
type lockPair [2]uint32

func (p lockPair) has(number uint32) bool { return number != 0 && (p[0] == number || p[1] == number) }

func (h *hold) isShared() bool { return h.site.Kind == trace.ReadLock }

// find returns the first hold of a lock, or nil.
func (h *hold) find(lock *object) (first *hold) {
	for ; h != nil; h = h.earlier {
		if h.lock == lock {
			first = h
		}
	}
	return first
}

// excludes reports whether two threads cannot have these lists at once.
func (h *hold) excludes(other *hold) bool {
	for ; h != nil; h = h.earlier {
		for theirs := other; theirs != nil; theirs = theirs.earlier {
			if h.lock == theirs.lock && (!h.isShared() || !theirs.isShared()) {
				return true
			}
		}
	}
	return false
}

// isWithin reports whether other excludes all that h does.
func (h *hold) isWithin(other *hold) bool {
	for ; h != nil && h != other; h = h.earlier {
		if theirs := other.find(h.lock); theirs == nil || theirs.isShared() && !h.isShared() {
			return false
		}
	}
	return true
}

func (h *hold) push(lock *object, site *trace.Site, stack uint64) *hold {
	if last := lock.lastHold; last != nil && last.earlier == h && last.site == site {
		return last
	}
	top := &hold{lock, site, h, stack, mix(stack, lock.number), 1, lockPair{}}
	if h != nil {
		if h.depth == maxHolds {
			return h
		}
		top.hash, top.depth, top.exclusive = mix(h.hash, top.hash), h.depth+1, h.exclusive
	}
	if number := uint32(lock.number); !top.isShared() {
		top.exclusive = lockPair{cmp.Or(top.exclusive[0], number), number}
	}
	lock.lastHold = top
	return top
}

// without leaves out the last hold of a lock, which must be there.
func (h *hold) without(lock *object) *hold {
	if h.lock == lock {
		return h.earlier
	}
	return h.earlier.without(lock).push(h.lock, h.site, h.stack)
}

// drop ends a hold of a lock. It returns the first, or nil if there is none.
func (t *thread) drop(lock *object) *hold {
	h := t.held.find(lock)
	if h != nil {
		t.held, t.segment = t.held.without(lock), nil
	}
	return h
}

func (h *hold) describe() (all []finding.Lock) {
	for top := h; h != nil; h = h.earlier {
		if top.find(h.lock) == h {
			all = append(all, finding.Lock{Addr: h.lock.addr, Shared: h.isShared(), Taken: h.site})
		}
	}
	slices.Reverse(all)
	return all
}

func (p *Predictor) lock(t *thread, o *object, site *trace.Site) {
	t.section.enter(t.here(), p.places.of(site).isRelock)
	p.take(t, o, site)
	if site.Kind == trace.ReadLock {
		p.step(t, site, readLocks, o.number)
	} else {
		p.step(t, site, locks, o.number)
		t.seen.join(o.readers)
	}
	t.seen.join(o.news[lucky])
	if o.released != 0 {
		t.learn(&o.news, handed)
		p.journal.edge(afterSignal, o.released)
	}
}

// take comes just before the step by which t gets a lock.
func (p *Predictor) take(t *thread, o *object, site *trace.Site) {
	facts := p.places.of(site)
	if facts.mayBlock && t.held.find(o) == nil {
		r := p.request(t, site, o.addr)
		o.noteTaker(&r)
		if t.held != nil {
			p.noteNesting(&r, o, facts.stack)
		}
	}
	t.held = t.held.push(o, site, facts.stack)
	if site.Kind != trace.ReadLock {
		o.owner = t
	}
}

func (p *Predictor) unlock(t *thread, o *object, site *trace.Site) {
	p.step(t, site, unlocks, o.number)
	switch h := t.drop(o); {
	case h != nil && h.isShared():
		o.readers.join(t.seen)
		o.readers.raise(t.slot, t.last)
		t.releases++
	case h == nil && o.owner != nil && o.owner != t: // to unlock for another is to signal
		o.owner.drop(o)
		t.tell(&o.news, handed)
		o.released = t.last
	default:
		t.tell(&o.news, lucky)
	}
	o.owner = nil
}

// useSemaphore takes one for a lock for as long as one thread at a time waits for it, and then posts it.
func (p *Predictor) useSemaphore(t *thread, o *object, site *trace.Site) {
	arg, isPost := o.number|o.count<<32, site.Kind == trace.Release
	if !o.isCounter && (isPost && o.owner != t || !isPost && (o.owner != nil || o.count > 2)) {
		if o.owner != nil {
			o.owner.drop(o)
		}
		o.isCounter, p.hasCounters = true, true
	}
	if isPost {
		p.step(t, site, posts, arg)
		t.drop(o)
		t.tell(&o.news, handed)
		o.owner, o.isUnproven = nil, false
		if o.count > 0 {
			o.count++
		}
		return
	}
	if o.count > 0 {
		o.count-- // to 0, which is unknown, if a post went unseen
	}
	if !o.isCounter {
		o.isUnproven = o.lastHold == nil
		p.take(t, o, site)
		p.step(t, site, takes, arg)
		t.learn(&o.news, lucky)
		return
	}
	wait := p.request(t, site, o.addr)
	p.step(t, site, takes, arg)
	t.learn(&o.news, handed)
	p.endWait(&wait, nil)
}
