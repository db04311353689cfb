package order

import "slices"

// Limits bound one query.
type Limits struct {
	Lookback int // events before the first goal that may be reordered or left out
	Work     int // events visited
}

// DefaultLimits keep a query to some tens of milliseconds.
var DefaultLimits = Limits{Lookback: 1 << 17, Work: 1 << 22}

// Verdict is the outcome of a query.
type Verdict uint8

// Impossible holds for the whole trace, whatever the limits.
const (
	Impossible Verdict = iota
	Found
	CutShort
)

// Result has an order if it was Found: all events before Start as observed, then Order.
type Result struct {
	Verdict Verdict
	Start   ID // the last event of each goal is not before it
	// Order has few switches, and the observed order on each object where that can be kept.
	Order []ID
	Work  int
}

// Searcher answers queries about a model, one at a time. Its tables are as large as
// the trace, but a query reads and resets only the entries of its window.
type Searcher struct {
	model  *Model
	limits Limits
	work   int
	window

	marks   []mark
	threads []cursor
	objects []state
	posters map[int32][][]ID // of each semaphore, the posts of each thread

	played, stack []ID
	runnable      []*cursor
}

// NewSearcher takes a model to which nothing more will be added.
func NewSearcher(m *Model, limits Limits) *Searcher {
	return &Searcher{
		model: m, limits: limits, marks: make([]mark, len(m.events)), threads: make([]cursor, len(m.threads)),
		objects: make([]state, len(m.objects)), posters: map[int32][][]ID{},
	}
}

// Reach looks for a feasible order that ends with every goal met.
func (s *Searcher) Reach(goals ...Goal) Result {
	s.work = 0
	first := ID(s.model.Len())
	for _, goal := range goals {
		if goal.Done > s.model.Done(goal.Thread) {
			return Result{Verdict: Impossible}
		}
		if s.model.Done(goal.Thread) > 0 {
			first = min(first, s.model.threads[goal.Thread][max(goal.Done-1, 0)])
		}
	}
	earliest := ID(max(int(first)-s.limits.Lookback, 0))
	for start := first; ; start = max(min(s.obstacle, start-(first-start)), earliest) {
		isFound, why := s.searchFrom(start, goals)
		switch {
		case isFound:
			return Result{Verdict: Found, Start: start, Order: s.withFewSwitches(), Work: s.work}
		case s.isSpent() || why.has(prefix) && s.obstacle < earliest:
			return Result{Verdict: CutShort, Work: s.work}
		case !why.has(prefix):
			return Result{Verdict: Impossible, Work: s.work}
		}
	}
}

func (s *Searcher) isSpent() bool { return s.work > s.limits.Work }

// searchFrom leaves what it finds in s.played.
func (s *Searcher) searchFrom(start ID, goals []Goal) (bool, *blame) {
	if !s.open(start, goals) {
		return false, new(blame)
	}
	least := len(s.needed)
	if s.needInObservedOrder() {
		s.played = append(s.played[:0], s.needed...)
		slices.Sort(s.played)
		return true, nil
	}
	s.forget(least)
	return s.solve()
}

// needInObservedOrder adds what the needed events need in order to happen as they
// were observed: the sync-preserving closure.
func (s *Searcher) needInObservedOrder() bool {
	s.resetObjects()
	for i := 0; i < len(s.needed); i++ {
		id := s.needed[i]
		switch e := &s.model.events[id]; e.op {
		case Wait:
			if e.partner != None && !s.need(e.partner) {
				return false
			}
		case Lock, ReadLock:
			if !s.closeEarlierSections(id, s.stateOf(e.object)) {
				return false
			}
		}
	}
	return true
}

// closeEarlierSections needs the end of every section that a later one waits for.
func (s *Searcher) closeEarlierSections(id ID, o *state) bool {
	o.lastHold = max(o.lastHold, id)
	if s.model.events[id].op == Lock {
		o.lastExclusive = max(o.lastExclusive, id)
	}
	isPossible := true
	o.holders = slices.DeleteFunc(append(o.holders, id), func(lock ID) bool {
		e := &s.model.events[lock]
		if lock < o.lastExclusive || lock < o.lastHold && e.op == Lock {
			isPossible = isPossible && s.need(e.partner)
			return true
		}
		return s.isNeeded(e.partner)
	})
	return isPossible
}

// withFewSwitches keeps the played order on each object, but runs a thread for as long as it can.
func (s *Searcher) withFewSwitches() []ID {
	s.rewind()
	for _, id := range s.played {
		s.marks[id].previous = None
		if e := &s.model.events[id]; e.op != Step {
			o := s.stateOf(e.object)
			s.marks[id].previous, o.lastUse = o.lastUse, id
		}
	}
	order := make([]ID, 0, len(s.played))
	for _, id := range s.played {
		if s.isDone(id) {
			continue
		}
		for t := s.threadOf(id); t.done < t.needed; t.done++ {
			next := t.next()
			if awaited, _ := s.awaited(next); awaited != None || !s.isDone(s.marks[next].previous) {
				break
			}
			order = append(order, next)
		}
	}
	return order
}
