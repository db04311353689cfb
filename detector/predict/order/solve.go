package order

import (
	"math/big"
	"slices"
)

// edge says that two events both happen, in this order.
type edge struct{ earlier, later ID }

// choice is an edge that the search is trying. Choices are numbered from 1.
type choice struct {
	edge
	previous int32 // the choice before it that delays the same event, or 0
}

// blame is the set of choices that cannot all stand.
type blame struct{ bits big.Int }

// prefix stands for the choice to leave the events before the window as they were.
const prefix = 0

func (b *blame) has(number int32) bool { return b.bits.Bit(int(number)) != 0 }
func (b *blame) add(number int32)      { b.bits.SetBit(&b.bits, int(number), 1) }

// conflict is a set of edges of which every feasible order has one, given the premises.
// The order that got stuck has none of them, so each is progress.
type conflict struct {
	ways     []edge
	premises blame
}

// solve adds choices until the needed events can be played.
func (s *Searcher) solve() (bool, *blame) {
	if s.isSpent() {
		return false, new(blame)
	}
	if s.play(true) {
		return true, nil
	}
	c := s.firstConflict()
	if len(s.choices) > 0 && !s.play(false) {
		return false, s.blameCycle()
	}
	number, all := int32(len(s.choices)+1), &c.premises
	for _, way := range c.ways {
		isFound, why := s.try(way)
		if isFound || !why.has(number) || s.isSpent() {
			return isFound, why
		}
		all.bits.Or(&all.bits, &why.bits)
	}
	all.bits.SetBit(&all.bits, int(number), 0)
	return false, all
}

func (s *Searcher) try(way edge) (bool, *blame) {
	kept, why := len(s.needed), new(blame)
	s.choices = append(s.choices, choice{edge: way})
	number := int32(len(s.choices))
	why.add(number)
	switch {
	case way.later == None || s.isAgainstProgramOrder(way) || !s.need(way.earlier):
	case way.later < s.start:
		s.blamePrefix(why, way.later)
	default:
		delayed := &s.marks[way.later].choice
		s.choices[number-1].previous, *delayed = *delayed, number
		var isFound bool
		if isFound, why = s.solve(); isFound {
			return true, nil
		}
		*delayed = s.choices[number-1].previous
	}
	s.choices = s.choices[:number-1]
	s.forget(kept)
	return false, why
}

func (s *Searcher) isAgainstProgramOrder(way edge) bool {
	return way.earlier > way.later && s.model.events[way.earlier].thread == s.model.events[way.later].thread
}

func (s *Searcher) blamePrefix(why *blame, obstacle ID) {
	why.add(prefix)
	s.obstacle = max(s.obstacle, obstacle)
}

// blameNeed adds the reason that an event happens at all.
func (s *Searcher) blameNeed(why *blame, id ID) {
	t := s.threadOf(id)
	switch {
	case t.isGoal:
	case t.needed == t.first:
		s.blamePrefix(why, id)
	default:
		if level := s.marks[max(id, t.events[t.first])].level; level != 0 {
			why.add(level)
		}
	}
}

// blameCycle follows a play that edges alone have stopped, where every thread awaits another.
func (s *Searcher) blameCycle() *blame {
	follow := func(t *cursor) (*cursor, int32) {
		awaited, number := s.awaited(t.next())
		return s.threadOf(awaited), number
	}
	t, why := s.runnable[0], new(blame)
	for range s.runnable { // to get onto the cycle
		t, _ = follow(t)
	}
	for range s.runnable {
		var number int32
		if t, number = follow(t); number != 0 {
			why.add(number)
		}
	}
	return why
}

// firstConflict explains the first event that its object refused, if there is one.
func (s *Searcher) firstConflict() *conflict {
	c := new(conflict)
	for _, t := range s.runnable {
		id := t.next()
		if awaited, _ := s.awaited(id); awaited != None {
			continue
		}
		s.blameNeed(&c.premises, id)
		switch e := &s.model.events[id]; e.op {
		case Wait:
			s.explainWait(c, id)
		case Write:
			s.explainWrite(c, id)
		default:
			holder := s.stateOf(e.object).holders[0]
			s.blameNeed(&c.premises, holder)
			first, second := min(id, holder), max(id, holder)
			c.ways = []edge{{s.model.events[first].partner, second}, {s.model.events[second].partner, first}}
		}
		break
	}
	return c
}

// explainWrite keeps a write from coming between a read and the write that it saw.
func (s *Searcher) explainWrite(c *conflict, write ID) {
	read := None
	for _, id := range s.needed {
		e := &s.model.events[id]
		if e.op == Read && e.object == s.model.events[write].object && s.isDone(e.partner) && !s.isDone(id) {
			read = max(read, id)
		}
	}
	s.blameNeed(&c.premises, read)
	c.ways = []edge{{read, write}, {write, s.model.events[read].partner}}
	if write < read {
		slices.Reverse(c.ways)
	}
}

// explainWait starts from the waits that are done and the one that is stuck. They
// outnumber the posts that are done, so whichever comes last follows some other post.
func (s *Searcher) explainWait(c *conflict, stuck ID) {
	number := s.model.events[stuck].object
	waits, seen := []ID{stuck}, map[*cursor]bool{s.threadOf(stuck): true}
	for _, id := range slices.Backward(s.played) {
		if e := &s.model.events[id]; e.op == Wait && e.object == number && !seen[s.threadOf(id)] {
			waits, seen[s.threadOf(id)] = append(waits, id), true
			s.blameNeed(&c.premises, id)
		}
	}
	object := &s.model.objects[number]
	if uses := object.usesBefore(s.start); uses > 0 {
		s.blamePrefix(&c.premises, object.uses[uses-1].id)
	}
	var posts []ID
	for _, own := range s.postsByThread(number) {
		if t := s.threadOf(own[0]); int(t.done) < len(t.events) {
			if i, _ := slices.BinarySearch(own, t.next()); i < len(own) {
				posts = append(posts, own[i])
			}
		}
	}
	slices.Sort(posts)
	s.work += len(waits) * len(posts)
	for _, wait := range waits {
		for _, post := range posts {
			c.ways = append(c.ways, edge{post, wait})
		}
	}
}

func (s *Searcher) postsByThread(number int32) [][]ID {
	lists, isKnown := s.posters[number]
	if isKnown {
		return lists
	}
	places := map[int32]int{}
	for _, u := range s.model.objects[number].uses {
		if e := &s.model.events[u.id]; e.op == Post {
			if _, isKnown := places[e.thread]; !isKnown {
				places[e.thread], lists = len(lists), append(lists, nil)
			}
			lists[places[e.thread]] = append(lists[places[e.thread]], u.id)
		}
	}
	s.posters[number] = lists
	return lists
}
