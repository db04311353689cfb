package predict

import (
	"math/bits"
	"slices"

	"hardrace/internal/trace"
)

const (
	// maxCopies is how often a past is copied for one word alone, before it is changed in place.
	maxCopies = 4
	// shortSegment is how many accesses a segment makes before its words are likely to have pasts in common.
	shortSegment = 32
	// maxLocksets bounds the visits under locks that one thread leaves in a word, for each class.
	maxLocksets = 4
	changeBits  = 14
)

// visit is an access to some bytes of a word.
type visit struct {
	segment *segment
	site    *trace.Site
	// locks and slot repeat what segment leads to, to save misses of the cache.
	locks lockPair
	at    position // its thread's latest event
	size  uint32
	slot  uint16
	bytes uint8
	class class
}

// isGuardedLike reports whether the locks of an earlier visit exclude all that those of v do. It errs towards false.
func (v *visit) isGuardedLike(earlier *visit) bool {
	if v.locks != (lockPair{}) && (!earlier.locks.has(v.locks[0]) || !earlier.locks.has(v.locks[1])) {
		return false
	}
	held := v.segment.held
	return held == nil || held.earlier == nil && !held.isShared() || held.isWithin(earlier.segment.held)
}

// past has the visits that a later one may yet race with, oldest first. A word with none has nil.
// It is immutable, and any number of words may have it, while copies is below maxCopies.
type past struct {
	visits []visit
	copies uint32
	serial uint32 // spreads the changes to pasts over their table
}

// copyOf leaves room for one more visit. A short past lies next to its visits.
func copyOf(visits []visit) *past {
	if len(visits) >= 2 {
		return &past{visits: append(make([]visit, 0, len(visits)+1), visits...)}
	}
	short := new(struct {
		past
		room [2]visit
	})
	short.visits = append(short.room[:0], visits...)
	return &short.past
}

func (h *past) all() []visit {
	if h == nil {
		return nil
	}
	return h.visits
}

func (h *past) share() { h.copies = 0 }

// change remembers what a visit made of a past.
type change struct {
	segment       *segment
	site          *trace.Site
	before, after *past
	bytes         uint8
}

func (m *memory) changeOf(before *past, v *visit) *change {
	key := uint64(v.site.Serial)<<8 | uint64(v.bytes)
	if before != nil {
		key ^= uint64(before.serial) << 32
	}
	return &m.changes[mix(0, key)>>(64-changeBits)]
}

// changed returns the past of a word with a visit added.
func (p *Predictor) changed(t *thread, before *past, v *visit, word uint64) *past {
	visits := before.all()
	for i := max(len(visits)-2, 0); i < len(visits); i++ {
		if old := &visits[i]; old.segment == v.segment && old.class == v.class && v.bytes&^old.bytes == 0 {
			return before
		}
	}
	if before != nil && before.copies >= maxCopies {
		p.meet(t, visits, v, word)
		before.visits = t.supersede(visits, v)
		return before
	}
	memo := p.memory.changeOf(before, v)
	if memo.segment == v.segment && memo.before == before && memo.site == v.site && memo.bytes == v.bytes {
		memo.after.share()
		return memo.after
	}
	p.meet(t, visits, v, word)
	after := copyOf(visits)
	p.memory.pastsMade++
	after.serial = p.memory.pastsMade
	after.visits = t.supersede(after.visits, v)
	if v.segment.accesses < shortSegment {
		after.copies = maxCopies
	} else if before != nil {
		after.copies = before.copies + 1
	}
	if after.copies < maxCopies {
		*memo = change{v.segment, v.site, before, after, v.bytes}
	}
	return after
}

// meet finds the visits that v takes something over from, and those that it might race with.
func (p *Predictor) meet(t *thread, visits []visit, v *visit, word uint64) {
	var unexplained uint8 // bytes whose value may come from an older visit
	if v.class&(reading|counting) == reading {
		unexplained = v.bytes
	}
	for i := len(visits) - 1; i >= 0; i-- {
		old := &visits[i]
		common := old.bytes & v.bytes
		if common == 0 || !old.class.rivals(v.class) {
			continue
		}
		isRead := old.class&writing != 0 && common&unexplained != 0
		if old.class&(writing|counting) == writing {
			unexplained &^= common
		}
		if t.follows(old, firm) {
			continue
		}
		isExcluded := old.locks.has(v.locks[0]) || old.locks.has(v.locks[1]) || old.segment.held.excludes(t.held)
		if !isExcluded && t.follows(old, lucky) {
			p.suspectRace(old, v, word+uint64(bits.TrailingZeros8(common)))
		}
		if isRead && (isExcluded || v.class&offered != 0) && !t.follows(old, handed) {
			p.takeOver(t, old)
		}
	}
}

// supersede adds v to visits, and takes out those that have no rival which v lacks.
func (t *thread) supersede(visits []visit, v *visit) []visit {
	added, own, isAnyEmpty := *v, 0, false
	for i := len(visits) - 1; i >= 0; i-- {
		old := &visits[i]
		switch {
		case old.segment == v.segment && old.site == v.site && old.class == v.class:
			added.bytes |= old.bytes
			added.at, old.bytes = old.at, 0
		case old.bytes&v.bytes == 0 || !v.class.covers(old.class) || !t.follows(old, handed):
		case v.isGuardedLike(old):
			old.bytes &^= v.bytes
		case old.slot == v.slot && old.class == v.class && (old.locks[0] != 0 || old.segment.held != nil):
			if own++; own >= maxLocksets {
				old.bytes &^= v.bytes
			}
		}
		isAnyEmpty = isAnyEmpty || old.bytes == 0
	}
	if isAnyEmpty {
		visits = slices.DeleteFunc(visits, func(old visit) bool { return old.bytes == 0 })
	}
	return append(visits, added)
}

// covers reports whether c is a rival of all that other is, but for atomics.
func (c class) covers(other class) bool {
	return c&writing != 0 || other&writing == 0 && c&atomic == other&atomic
}
