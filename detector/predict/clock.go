package predict

import "slices"

// position numbers the records of the journal from 1. It is also the only kind of time.
type position uint64

// clock has, for each slot, the latest event that is known of the threads there.
type clock []position

func (c clock) at(slot int) position {
	if slot < len(c) {
		return c[slot]
	}
	return 0
}

func (c *clock) raise(slot int, at position) {
	c.widen(slot + 1)
	(*c)[slot] = max((*c)[slot], at)
}

func (c *clock) join(other clock) {
	c.widen(len(other))
	own := (*c)[:len(other)]
	for slot, at := range other {
		own[slot] = max(own[slot], at)
	}
}

func (c *clock) widen(length int) {
	if len(*c) < length {
		*c = append(*c, make(clock, length-len(*c))...)
	}
}

// with returns the join of two clocks, and changes neither. It is c unless a slot other than own is later.
func (c clock) with(other clock, own int) (joined clock, isLater bool) {
	for slot, at := range other {
		if at > c.at(slot) && slot != own {
			joined = slices.Clone(c)
			joined.join(other)
			return joined, true
		}
	}
	return c, false
}

// strength says how sure an edge between threads is to be there in another run.
type strength int

// Each order includes the ones before it.
const (
	firm   strength = iota // creation, joins, barriers, atomics, flags, channels and once
	handed                 // signals, semaphores, and reads of what another thread wrote under a lock
	lucky                  // the order in which locks happened to be taken
)

// knowledge is a clock for each strength but the last. That of a thread is immutable, and may lag in its own slot.
type knowledge [lucky]clock

// news is what releases have left for acquirers.
type news [lucky + 1]clock

// tell adds all that t knows and has done, for acquirers of the given strength or a weaker one.
func (t *thread) tell(n *news, strongest strength) {
	for s := strongest; s <= lucky; s++ {
		n[s].join(t.clock(s))
		n[s].raise(t.slot, t.last)
	}
	t.releases++
	t.segment = nil
}

// learn reports whether there was anything new, other than by luck.
func (t *thread) learn(n *news, strongest strength) (isNew bool) {
	t.seen.join(n[lucky])
	known := *t.knows
	for s := strongest; s < lucky; s++ {
		var isLater bool
		known[s], isLater = known[s].with(n[s], t.slot)
		isNew = isNew || isLater
	}
	if isNew {
		t.knows = &knowledge{known[firm], known[handed]}
		if t.segment != nil {
			t.segment.knows = t.knows
		}
	}
	return isNew
}

func (t *thread) clock(s strength) clock {
	if s == lucky {
		return t.seen
	}
	return t.knows[s]
}

// follows reports whether a visit comes before t's present.
func (t *thread) follows(earlier *visit, s strength) bool {
	return int(earlier.slot) == t.slot || t.clock(s).at(int(earlier.slot)) > earlier.at
}
