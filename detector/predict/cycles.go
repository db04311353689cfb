package predict

import (
	"cmp"
	"slices"

	"hardrace/internal/trace"
)

const (
	maxNestings = 1 << 19
	// maxRequests bounds those kept for a nesting. The last is always the latest.
	maxRequests = 24
	// cycleWork bounds the nestings that one search for cycles tries to add to a path.
	cycleWork = 1 << 25
	// enoughCycles is how many with the same code are looked at in one search.
	enoughCycles = 16
)

// nestingKey has a slot for a thread, since the threads of one slot follow each other.
type nestingKey struct {
	slot        int
	held, wants uint64
}

// nesting is a way in which a thread asks for a lock while it holds others. Nestings outlive windows.
type nesting struct {
	number   int
	wants    *object
	stack    uint64
	count    uint64
	requests []request
}

func (n *nesting) held() *hold { return n.requests[0].held }

type nestings struct {
	all   []*nesting
	byKey map[nestingKey]*nesting
	// searched is how many there were at the last search for cycles.
	searched int
}

func (p *Predictor) noteNesting(r *request, wants *object, stack uint64) {
	ns := &p.nestings
	key := nestingKey{r.thread.slot, r.held.hash, mix(stack, wants.number)}
	n := ns.byKey[key]
	if n == nil {
		if len(ns.all) == maxNestings {
			p.lose(reasonNestings)
			return
		}
		n = &nesting{number: len(ns.all), wants: wants, stack: stack}
		ns.all, ns.byKey[key] = append(ns.all, n), n
	}
	// The latest gives way, unless it is a sample or the first since its thread was firmly ordered after another.
	if last := len(n.requests) - 1; last > 0 && (last+1 == maxRequests ||
		n.count&(n.count-1) != 0 && slices.Equal(n.requests[last].knows[firm], n.requests[last-1].knows[firm])) {
		n.requests = n.requests[:last]
	}
	n.count++
	n.requests = append(n.requests, *r)
}

// blocker returns the hold of n that keeps another nesting waiting, or nil.
func (n *nesting) blocker(waiter *nesting) *hold {
	if h := n.held().find(waiter.wants); h != nil && (!h.isShared() || waiter.requests[0].site.Kind != trace.ReadLock) {
		return h
	}
	return nil
}

func (r *request) isConcurrent(other *request, s strength) bool {
	return r.thread.slot != other.thread.slot && !r.isKnownTo(other.knows[s]) && !other.isKnownTo(r.knows[s])
}

// mayMeet reports whether two threads can be at these nestings at once.
func (n *nesting) mayMeet(other *nesting) bool {
	if n.requests[0].thread.slot == other.requests[0].thread.slot || n.held().excludes(other.held()) {
		return false
	}
	for i := range n.requests {
		for j := range other.requests {
			if n.requests[i].isConcurrent(&other.requests[j], firm) {
				return true
			}
		}
	}
	return false
}

// byHeldLock lists the nestings that hold each lock, leaving out the locks that no cycle leads to.
func (ns *nestings) byHeldLock() map[*object][]*nesting {
	holders, wanted := map[*object][]*nesting{}, map[*object]int{}
	for _, n := range ns.all {
		for h := n.held(); h != nil && !n.wants.isCounter && !n.wants.isUnproven; h = h.earlier {
			holders[h.lock] = append(holders[h.lock], n)
			wanted[n.wants]++
		}
	}
	var outermost []*object
	for lock := range holders {
		if wanted[lock] == 0 {
			outermost = append(outermost, lock)
		}
	}
	for i := 0; i < len(outermost); i++ {
		for _, n := range holders[outermost[i]] {
			if wanted[n.wants]--; wanted[n.wants] == 0 {
				outermost = append(outermost, n.wants)
			}
		}
		delete(holders, outermost[i])
	}
	return holders
}

// commonGates has, for a lock, the first that is held exclusively wherever it is held. Whoever holds that never waits for it.
func commonGates(holders map[*object][]*nesting) map[*object]*object {
	gates := map[*object]*object{}
	for lock, all := range holders {
		for h := all[0].held(); h != nil; h = h.earlier {
			if !slices.ContainsFunc(all, func(n *nesting) bool { own := n.held().find(h.lock); return own == nil || own.isShared() }) {
				gates[lock] = h.lock
			}
		}
	}
	return gates
}

// cycleSearch extends a path in which each nesting wants a lock that the next holds.
type cycleSearch struct {
	*Predictor
	holders map[*object][]*nesting
	path    []*nesting
	length  int
	work    int
	// mayBeLonger says that a path had the full length.
	mayBeLonger bool
	found       map[suspectKey]int
}

// suspectCycles looks for short cycles first.
func (p *Predictor) suspectCycles(isLast bool) {
	// Searching many nestings again for each window would cost more than the rest.
	const few = 1 << 12
	if count, before := len(p.nestings.all), p.nestings.searched; !isLast && (count == before || count > few && count < 8*max(before, few)) {
		return
	}
	p.nestings.searched = len(p.nestings.all)
	c := cycleSearch{Predictor: p, holders: p.nestings.byHeldLock(), mayBeLonger: true, found: map[suspectKey]int{}}
	gates := commonGates(c.holders)
	starts := slices.DeleteFunc(slices.Clone(p.nestings.all), func(n *nesting) bool {
		return c.holders[n.wants] == nil || n.wants.isCounter || n.wants.isUnproven || n.held().find(gates[n.wants]) != nil
	})
	for c.length = 2; c.mayBeLonger && c.work < cycleWork; c.length++ {
		c.mayBeLonger = false
		for _, first := range starts {
			c.extend(first)
		}
	}
	if c.work >= cycleWork {
		p.lose(reasonNestings)
	}
}

// extend finds each cycle once, from its nesting with the lowest number.
func (c *cycleSearch) extend(last *nesting) {
	c.path = append(c.path, last)
	defer func() { c.path = c.path[:len(c.path)-1] }()
	key := c.key()
	if c.work += len(c.path); c.found[key] >= enoughCycles {
		return
	}
	if len(c.path) == c.length {
		c.mayBeLonger = true
		if c.path[0].blocker(last) != nil {
			c.found[key]++
			c.suspectCycle(c.suspects.of(key))
		}
		return
	}
	for _, next := range c.holders[last.wants] {
		if c.work++; c.work >= cycleWork {
			return
		}
		if next.number > c.path[0].number && next.blocker(last) != nil &&
			!slices.ContainsFunc(c.path, func(n *nesting) bool { return !n.mayMeet(next) }) {
			c.extend(next)
		}
	}
}

// key stands for the set of calls that block, however many threads make each.
func (c *cycleSearch) key() suspectKey {
	key := suspectKey{kind: lockCycle}
	for i, n := range c.path {
		if !slices.ContainsFunc(c.path[:i], func(earlier *nesting) bool { return earlier.stack == n.stack }) {
			key.a += mix(n.stack, 0)
		}
	}
	return key
}

// suspectCycle adds, for each request of the first nesting, the nearest of the others that can be pending with it.
func (c *cycleSearch) suspectCycle(s *suspect) {
	for i := range c.path[0].requests {
		chosen, isHandedOver := c.choose(&c.path[0].requests[i], handed), false
		if chosen == nil {
			chosen, isHandedOver = c.choose(&c.path[0].requests[i], firm), true
		}
		if in := (instance{isHandedOver: isHandedOver}); chosen != nil && s.wants(&in) {
			for _, r := range chosen {
				in.goals, in.waits = append(in.goals, r.goal), append(in.waits, r.describe())
			}
			s.add(in)
		}
	}
}

func (c *cycleSearch) choose(first *request, s strength) []*request {
	distance := func(r *request) position { return max(r.at, first.at) - min(r.at, first.at) }
	chosen := []*request{first}
	for _, n := range c.path[1:] {
		var possible []*request
		for i := range n.requests {
			if r := &n.requests[i]; !slices.ContainsFunc(chosen, func(other *request) bool { return !r.isConcurrent(other, s) }) {
				possible = append(possible, r)
			}
		}
		if possible == nil {
			return nil
		}
		chosen = append(chosen, slices.MinFunc(possible, func(a, b *request) int { return cmp.Compare(distance(a), distance(b)) }))
	}
	return chosen
}
