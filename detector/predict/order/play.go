package order

import (
	"cmp"
	"slices"
)

// play performs the needed events, the earliest possible first, and reports whether all
// were. If not, s.runnable has the threads that are stuck. Without objects, only edges count.
func (s *Searcher) play(withObjects bool) bool {
	s.rewind()
	if withObjects {
		s.countReaders()
	}
	s.played, s.runnable = s.played[:0], s.runnable[:0]
	for _, t := range s.active {
		if t.done < t.needed {
			s.runnable = append(s.runnable, t)
		}
	}
	slices.SortFunc(s.runnable, s.compareTurns)
	for i := 0; i < len(s.runnable); {
		s.work++
		t := s.runnable[i]
		id := t.next()
		if awaited, _ := s.awaited(id); awaited != None || withObjects && !s.perform(id) {
			i++
			continue
		}
		s.played = append(s.played, id)
		t.done++
		s.requeue(i)
		i = 0
	}
	return len(s.runnable) == 0
}

// requeue puts a thread that has moved back in its place.
func (s *Searcher) requeue(i int) {
	t := s.runnable[i]
	s.runnable = slices.Delete(s.runnable, i, i+1)
	if t.done < t.needed {
		place, _ := slices.BinarySearchFunc(s.runnable, t, s.compareTurns)
		s.runnable = slices.Insert(s.runnable, place, t)
	}
}

func (s *Searcher) compareTurns(a, b *cursor) int {
	return cmp.Compare(s.turn(a.next()), s.turn(b.next()))
}

// turn follows the observed order, but puts off a lock that is never given back.
func (s *Searcher) turn(id ID) int {
	if e := &s.model.events[id]; (e.op == Lock || e.op == ReadLock) && !s.isNeeded(e.partner) {
		return int(id) + s.model.Len()
	}
	return int(id)
}

func (s *Searcher) countReaders() {
	for _, id := range s.needed {
		s.marks[id].readers = 0
	}
	for _, id := range s.needed {
		switch e := &s.model.events[id]; {
		case e.op != Read:
		case e.partner < s.start:
			s.stateOf(e.object).count++
		default:
			s.marks[e.partner].readers++
		}
	}
}

// awaited returns an event that id follows and that is not done, or None. It also
// returns the number of the choice that says so, or 0 for a fixed edge.
func (s *Searcher) awaited(id ID) (ID, int32) {
	for _, earlier := range s.model.before(id) {
		if !s.isDone(earlier) {
			return earlier, 0
		}
	}
	for number := s.marks[id].choice; number != 0; number = s.choices[number-1].previous {
		if earlier := s.choices[number-1].earlier; !s.isDone(earlier) {
			return earlier, number
		}
	}
	return None, 0
}

// perform applies an event to its object, if that allows it.
func (s *Searcher) perform(id ID) bool {
	e := &s.model.events[id]
	if e.op == Step {
		return true
	}
	o := s.stateOf(e.object)
	switch e.op {
	case Lock, ReadLock:
		if len(o.holders) > 0 && excludes(s.model.events[o.holders[0]].op, e.op) {
			return false
		}
		o.holders = append(o.holders, id)
	case Unlock:
		o.holders = slices.DeleteFunc(o.holders, func(lock ID) bool { return lock == e.partner })
	case Post:
		o.count++
	case Wait, Read:
		if o.count == 0 {
			return false
		}
		o.count--
	case Write:
		if o.count > 0 {
			return false
		}
		o.count = s.marks[id].readers
	}
	return true
}
