package vsa

import (
	"cmp"
	"slices"

	"hardrace/vsa/linear"
)

// maxCount bounds the turns of a loop whose ranges are worked out from their ends alone.
const maxCount = 16

// sweep is an address that moves by the same stride on each turn of a loop.
// Accesses at fixed distances from one another share one.
type sweep struct {
	linear.Progression
	start   linear.Form // the first address, on one of the entrances
	first   []computed  // by entrance
	current []computed  // by exit: in the turn that is ending
	// stride, by exit, is set unless Stride is a constant that a Range can have.
	stride []computed
	// fixed, by entrance, is set if current lacks the Fixed part.
	fixed []computed
	slot  int // of first, and then fixed
	saved bool
}

func (s *sweep) slotCount() int { return 1 + min(len(s.fixed), 1) }

// planSweeps finds the accesses that could be recorded as ranges.
func (w *loopWork) planSweeps(accesses []loopAccess) {
	known, slots := map[linear.Form]*sweep{}, w.slots
	for n, a := range accesses {
		if !w.runsEveryTurn(a) {
			continue
		}
		address := w.values.Address(a.inst).Varying()
		s, tried := known[address]
		if !tried {
			if s = w.newSweep(address); s != nil && slots+s.slotCount() <= loopSlots {
				slots += s.slotCount()
			} else {
				s = nil
			}
			known[address] = s
		}
		if s != nil && w.isCountable(a, s) {
			accesses[n].sweep = s
		}
	}
	w.reserved = slots - w.slots
}

func (w *loopWork) newSweep(address linear.Form) *sweep {
	p, ok := w.values.Progression(address, w.loop)
	if !ok || !p.Advances() {
		return nil
	}
	s := &sweep{Progression: p}
	if !p.Stride.IsConstant() || p.Stride.Const <= -MaxStride || p.Stride.Const >= MaxStride {
		for n, exit := range w.exits {
			// The scratch slots are kept for the last address.
			if !w.appendValue(&s.stride, p.Stride, exit.From) || len(s.stride[n].steps) > 0 {
				return nil
			}
		}
	}
	for _, entrance := range w.entrances {
		moving, ok := w.values.Initially(p.Moving, w.loop, entrance)
		first, fits := moving.Plus(p.Fixed, 1)
		if !ok || !fits || !w.appendValue(&s.first, first, entrance.From) {
			return nil
		}
		s.start = first
	}
	if whole, fits := p.Fixed.Plus(p.Moving, 1); fits && w.computeOnExits(s, whole) {
		return s
	}
	for _, entrance := range w.entrances {
		if !w.appendValue(&s.fixed, p.Fixed, entrance.From) {
			return nil
		}
	}
	if !w.computeOnExits(s, p.Moving) {
		return nil
	}
	return s
}

func (w *loopWork) appendValue(list *[]computed, f linear.Form, block int32) bool {
	c, ok := w.express(f, block)
	*list = append(*list, c)
	return ok
}

func (w *loopWork) computeOnExits(s *sweep, f linear.Form) bool {
	s.current = nil
	for _, exit := range w.exits {
		if !w.appendValue(&s.current, f, exit.From) {
			return false
		}
	}
	return true
}

// isCountable reports whether each exit tells if the last turn made the access.
func (w *loopWork) isCountable(a loopAccess, s *sweep) bool {
	for _, exit := range w.exits {
		if !w.graph.Dominates(a.block, exit.From) && (w.graph.Rank[a.block] < w.graph.Rank[exit.From] || s.FallsUnsigned || s.stride != nil) {
			return false
		}
	}
	return true
}

// emitSweeps records possible acquires first and possible releases last, which
// orders the other accesses at least as much as any turn did.
func (w *loopWork) emitSweeps(accesses []loopAccess) {
	place := func(a loopAccess) int {
		switch {
		case w.mayAcquire(a.inst):
			return 0
		case w.setsFlag(a.inst):
			return 3
		case w.mayRelease(a.inst):
			return 2
		}
		return 1
	}
	accesses = slices.DeleteFunc(slices.Clone(accesses), func(a loopAccess) bool { return a.sweep == nil })
	slices.SortStableFunc(accesses, func(a, b loopAccess) int { return cmp.Compare(place(a), place(b)) })
	if len(accesses) > 0 {
		w.swept, w.firstRange = accesses, len(w.leaving[w.exits[0]])
	}
	for _, a := range accesses {
		s, offset := a.sweep, w.values.Address(a.inst).Const
		count := w.countOf(a)
		if count == 0 {
			w.save(s)
		}
		for n, exit := range w.exits {
			end := s.current[n].value.plus(offset)
			if s.fixed != nil {
				end = end.plus(0, inSlot(s.slot+1))
			}
			step := Step{Kind: Range, Inst: a.inst, Stride: int32(s.Stride.Const), First: Value{}.plus(offset, inSlot(s.slot)), End: end}
			if s.stride != nil {
				step.Kind, step.Stride, step.By = Walk, 0, s.stride[n].value
			} else if w.graph.Dominates(a.block, exit.From) {
				step.End.Const += s.Stride.Const
			}
			if count > 0 {
				step.First = step.End.plus(-int64(count) * s.Stride.Const)
			}
			w.leaving[exit] = append(append(w.leaving[exit], s.current[n].steps...), step)
		}
		w.Rules[a.inst] = InRange
	}
}

func (w *loopWork) markOpen() {
	for _, entrance := range w.entrances {
		w.opens[entrance]++
		// The edge is part of the plan even if nothing is saved on it.
		w.entering[entrance] = slices.Clip(w.entering[entrance])
	}
	for _, exit := range w.exits {
		w.opens[exit]--
	}
}

// countOf returns how often each run of the loop makes an access, or 0 if that
// is not a small constant, or its Range needs something saved in any case.
func (w *loopWork) countOf(a loopAccess) int32 {
	if len(w.exits) > 1 || a.sweep.stride != nil || a.sweep.fixed != nil {
		return 0
	}
	turns, known := w.values.Turns(w.loop, w.exits[0], maxCount)
	if !known {
		return 0
	}
	if !w.graph.Dominates(a.block, w.exits[0].From) {
		turns--
	}
	return int32(turns)
}

func (w *loopWork) save(s *sweep) {
	if s.saved {
		return
	}
	s.saved, s.slot = true, w.slots
	w.slots += s.slotCount()
	for n, entrance := range w.entrances {
		w.entering[entrance] = append(w.entering[entrance], s.first[n].saveIn(s.slot)...)
		if s.fixed != nil {
			w.entering[entrance] = append(w.entering[entrance], s.fixed[n].saveIn(s.slot+1)...)
		}
	}
}
