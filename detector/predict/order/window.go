package order

import "slices"

// window is the part of the trace that a search may reorder. All events before
// start are done. Of the others, those that are needed form a prefix of each thread.
type window struct {
	start   ID
	needed  []ID
	active  []*cursor
	choices []choice
	// obstacle is the latest event before start that got in the way.
	obstacle ID
	// Cursors and states that lack these stamps are stale.
	serial, round int
}

// mark is what is known of a needed event.
type mark struct {
	level    int32 // the number of the choice that needed it, or 0 if the goals do
	choice   int32 // the number of the last choice that delays it, or 0
	readers  int32 // needed reads that saw it
	previous ID    // on the same object
}

// cursor counts the events of a thread.
type cursor struct {
	events                     []ID
	first, done, needed, limit int32
	isGoal                     bool
	serial                     int
}

func (t *cursor) next() ID { return t.events[t.done] }

// state is that of an object while events are played or closed over.
type state struct {
	holders []ID
	// count is that of a semaphore, or the reads that have yet to see a variable's value.
	count                            int32
	lastUse, lastHold, lastExclusive ID
	round                            int
}

// open starts a window with what the goals need in any order, unless that passes one.
func (s *Searcher) open(start ID, goals []Goal) bool {
	s.window = window{
		start: start, needed: s.needed[:0], active: s.active[:0], choices: s.choices[:0],
		obstacle: None, serial: s.serial + 1, round: s.round,
	}
	for _, goal := range goals {
		if goal.Thread < len(s.threads) {
			t := s.cursor(int32(goal.Thread))
			t.limit, t.isGoal = min(t.limit, int32(goal.Done)), true
		}
	}
	return !slices.ContainsFunc(goals, func(goal Goal) bool {
		return goal.Done > 0 && !s.need(s.model.threads[goal.Thread][goal.Done-1])
	})
}

func (s *Searcher) threadOf(id ID) *cursor { return s.cursor(s.model.events[id].thread) }

func (s *Searcher) cursor(thread int32) *cursor {
	t := &s.threads[thread]
	if t.serial != s.serial {
		s.activate(t, s.model.threads[thread])
	}
	return t
}

func (s *Searcher) activate(t *cursor, events []ID) {
	count, _ := slices.BinarySearch(events, s.start)
	first := int32(count)
	*t = cursor{events: events, first: first, done: first, needed: first, limit: int32(len(events)), serial: s.serial}
	s.active = append(s.active, t)
}

func (s *Searcher) isNeeded(id ID) bool {
	return id != None && s.model.events[id].index < s.threadOf(id).needed
}

// isDone is true of None.
func (s *Searcher) isDone(id ID) bool {
	return id < s.start || s.model.events[id].index < s.threadOf(id).done
}

// need adds an event and all that it always follows. It fails if there is no such
// event, a goal would be passed or the work is spent; the caller then forgets the additions.
func (s *Searcher) need(id ID) bool {
	if id == None {
		return false
	}
	for s.stack = append(s.stack[:0], id); len(s.stack) > 0; {
		id, s.stack = s.stack[len(s.stack)-1], s.stack[:len(s.stack)-1]
		if id < s.start {
			continue
		}
		index, t := s.model.events[id].index, s.threadOf(id)
		if index >= t.limit {
			return false
		}
		if s.work += int(max(index+1-t.needed, 0)); s.isSpent() {
			return false
		}
		for ; t.needed <= index; t.needed++ {
			added := t.events[t.needed]
			s.needed, s.marks[added] = append(s.needed, added), mark{level: int32(len(s.choices))}
			s.stack = append(s.stack, s.model.before(added)...)
		}
	}
	return true
}

// forget keeps the first so many needed events.
func (s *Searcher) forget(kept int) {
	for _, id := range s.needed[kept:] {
		s.threadOf(id).needed--
	}
	s.needed = s.needed[:kept]
}

func (s *Searcher) resetObjects() { s.round++ }

// rewind undoes every event of the window.
func (s *Searcher) rewind() {
	s.resetObjects()
	for _, t := range s.active {
		t.done = t.first
	}
}

// stateOf starts an object as it was at the start of the window.
func (s *Searcher) stateOf(number int32) *state {
	o := &s.objects[number]
	if o.round == s.round {
		return o
	}
	*o = state{holders: o.holders[:0], lastUse: None, lastHold: None, lastExclusive: None, round: s.round}
	object := &s.model.objects[number]
	if len(object.uses) == 0 {
		return o
	}
	uses := object.usesBefore(s.start)
	level := object.levelAt(uses)
	if op := s.model.events[object.uses[0].id].op; op == Post || op == Wait {
		o.count = object.initial + level
		return o
	}
	for ; len(o.holders) < int(level) && object.levelAt(uses) > 0; uses-- {
		s.work++
		id := object.uses[uses-1].id
		if e := &s.model.events[id]; (e.op == Lock || e.op == ReadLock) && (e.partner == None || e.partner >= s.start) {
			o.holders = append(o.holders, id)
		}
	}
	return o
}
