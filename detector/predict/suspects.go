package predict

import (
	"cmp"
	"slices"

	"hardrace/internal/finding"
)

const (
	// maxOrders bounds a candidate's alternatives.
	maxOrders = 3
	// A suspect keeps its first so many instances, and later ones ever more rarely.
	firstLikely, firstHandedOver = 16, 2
)

type suspectKind uint8

const (
	lockCycle suspectKind = iota
	waitUnderLock
	race
	lostSignal
)

// suspectKey stands for the code of a race or deadlock.
type suspectKey struct {
	kind suspectKind
	a, b uint64
}

// instance is a state that would be a race or a deadlock, if some order reaches it.
type instance struct {
	goals []goal
	// escape, if set, is a state that shows a wait to be no deadlock.
	escape []goal
	race   *finding.Race
	waits  []finding.Wait

	isHandedOver   bool // the clocks say that to reach it gives up a hand-over
	isBold         bool // whichever order reaches it
	isPassedAround bool // its memory came to a thread by a hand-over
	// doubt, if set, says whether it is bold, given the whole trace.
	doubt func() bool
}

func (in *instance) isLikely() bool { return !in.isHandedOver && !in.isBold }

// attempt is an instance with an order that may reach it.
type attempt struct {
	instance
	plan
	daring daring
}

// suspect gathers the instances with one key.
type suspect struct {
	key suspectKey
	// These count instances: all, the likely ones, and those of them in this window.
	count, allLikely, likely uint64
	latest                   [2]*segment
	pending                  []instance
	attempts                 []attempt // the best, in order
	wasCutShort              bool
}

type suspects struct {
	all    []*suspect
	byKey  map[suspectKey]*suspect
	recent [256]*suspect
}

func (ss *suspects) of(key suspectKey) *suspect {
	recent := &ss.recent[mix(key.a, key.b)>>56]
	if *recent == nil || (*recent).key != key {
		if *recent = ss.byKey[key]; *recent == nil {
			*recent = &suspect{key: key}
			ss.all, ss.byKey[key] = append(ss.all, *recent), *recent
		}
	}
	return *recent
}

// wants counts an instance, and says whether it is worth a search.
func (s *suspect) wants(in *instance) bool {
	s.count++
	if s.hasEnough(keepsAll) {
		return false
	}
	isSample := func(nth, first uint64) bool { return nth <= first || nth&(nth-1) == 0 }
	if in.isLikely() {
		s.allLikely++
		s.likely++
		return isSample(s.likely, firstLikely)
	}
	return isSample(s.count-s.allLikely, firstHandedOver)
}

func (s *suspect) add(in instance) { s.pending = append(s.pending, in) }

// hasEnough reports whether one more attempt of such daring would be of no use.
func (s *suspect) hasEnough(d daring) bool {
	return len(s.attempts) == maxOrders && s.attempts[maxOrders-1].rank() <= d
}

// rank is the daring, as far as is known yet.
func (a *attempt) rank() daring {
	if a.isBold || a.doubt != nil && a.doubt() {
		return max(a.daring, dropsReads)
	}
	return a.daring
}

func (s *suspect) keep(a attempt) {
	if !slices.ContainsFunc(s.attempts, func(old attempt) bool {
		return old.start == a.start && slices.Equal(old.turns, a.turns) && old.rank() <= a.rank()
	}) {
		s.attempts = append(s.attempts, a)
	}
	s.sort()
}

func (s *suspect) sort() {
	slices.SortStableFunc(s.attempts, func(a, b attempt) int { return cmp.Compare(a.rank(), b.rank()) })
	s.attempts = s.attempts[:min(len(s.attempts), maxOrders)]
}
