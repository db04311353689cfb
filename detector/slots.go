package detector

import "math/bits"

const (
	noSlot = ^slot(0)
	// farProbes bounds the search for a far slot to reuse.
	farProbes = 16
)

// slotSet has a bit for each slot, but the last bit stands for all from there on.
type slotSet uint64

const laterSlots slotSet = 1 << 63

// slots lends vector clock positions to threads. A thread may take over a
// vacant slot if it happens after every access made there that shadow memory
// still names. Time then goes on from where it was, and nobody can tell the
// two threads from one: whoever hears of the new also follows the old.
type slots struct {
	all        []slotState
	vacantNear uint64 // a bit for each slot
	vacantFar  []slot
	probe      int // index in vacantFar at which the last search gave up
}

type slotState struct {
	tenant *thread // nil while vacant
	latest *thread // tenant, even if it has left
	time   uint64  // of the last tenant when it left
	// lastAccess is no earlier than any label of this slot that is in use.
	lastAccess uint64
}

// reuse takes a vacant slot that suits t.
func (s *slots) reuse(t *thread) (slot, bool) {
	suits := func(candidate slot) bool {
		state := &s.all[candidate]
		return state.lastAccess <= t.clock.at(candidate) || state.latest.window < t.window
	}
	for rest := s.vacantNear; rest != 0; rest &= rest - 1 {
		if candidate := slot(bits.TrailingZeros64(rest)); suits(candidate) {
			s.vacantNear &^= 1 << candidate
			return candidate, true
		}
	}
	last := len(s.vacantFar) - 1
	for try := range min(len(s.vacantFar), farProbes) {
		index := last // the latest to leave has often just been joined
		if try > 0 {
			s.probe = (s.probe + 1) % len(s.vacantFar)
			index = s.probe
		}
		if candidate := s.vacantFar[index]; suits(candidate) {
			s.vacantFar[index] = s.vacantFar[last]
			s.vacantFar = s.vacantFar[:last]
			return candidate, true
		}
	}
	return 0, false
}

func (s *slots) add() slot {
	s.all = append(s.all, slotState{})
	return slot(len(s.all) - 1)
}

func (s *slots) occupy(t *thread, taken slot) {
	s.all[taken].tenant, s.all[taken].latest = t, t
	t.slot, t.time = taken, s.all[taken].time+1
	t.bit, t.sinceTick = 1<<min(taken, 63), noLabelYet
	t.cursorBase, t.bare = uint32(taken)*slotSpread, 0
	t.view.reset(taken)
	t.learnt++
}

// vacate leaves t's own time in its clock, for whoever joins it.
func (s *slots) vacate(t *thread) {
	if t.slot == noSlot {
		return
	}
	t.clock.raise(t.slot, t.time)
	t.learnt++
	s.all[t.slot].tenant, s.all[t.slot].time = nil, t.time
	if t.slot < nearSlots {
		s.vacantNear |= 1 << t.slot
	} else {
		s.vacantFar = append(s.vacantFar, t.slot)
	}
	t.slot, t.held = noSlot, nil
}
