package predict

import (
	"cmp"
	"slices"

	"hardrace/detector/predict/order"
)

// daring says how much of what the trace shows an order gives up.
type daring int

const (
	keepsAll daring = iota
	dropsReads
	dropsSignals
	unsearched // the threads are just told to go there
)

// The searches of one window may visit so many events, and so many more for each of its records.
const (
	likelyWork, likelyWorkEach = 1 << 25, 16
	boldWork, boldWorkEach     = 1 << 22, 2
)

// search settles the pending instances within the journal's window.
type search struct {
	*Predictor
	models [unsearched]*model
	work   int // that is left
}

func (p *Predictor) settle(isLast bool) {
	p.suspectCycles(isLast)
	s := search{Predictor: p, work: likelyWork + likelyWorkEach*len(p.journal.records)}
	for _, suspect := range p.suspects.all {
		suspect.pending = earlyAndLate(suspect.pending)
		s.tryAll(suspect, true)
	}
	s.work = boldWork + boldWorkEach*len(p.journal.records)
	byRarity := slices.SortedStableFunc(slices.Values(p.suspects.all), func(a, b *suspect) int { return cmp.Compare(a.count, b.count) })
	for _, suspect := range byRarity {
		s.tryAll(suspect, false)
		suspect.pending, suspect.likely = nil, 0
	}
}

// earlyAndLate takes instances from both ends in turn.
func earlyAndLate(all []instance) []instance {
	mixed := make([]instance, len(all))
	for i := range mixed {
		if mixed[i] = all[i/2]; i%2 == 1 {
			mixed[i] = all[len(all)-1-i/2]
		}
	}
	return mixed
}

func (s *search) tryAll(suspect *suspect, likely bool) {
	for _, in := range suspect.pending {
		if in.isLikely() == likely {
			s.try(suspect, in)
		}
	}
}

// try looks for the least daring order.
func (s *search) try(suspect *suspect, in instance) {
	first := keepsAll
	// Only a wait that can take another post gets round what the clocks say.
	if in.isBold || in.isHandedOver && !s.hasCounters {
		first = dropsReads
	}
	for d := first; d < unsearched && !suspect.hasEnough(d); d++ {
		switch verdict, found := s.reach(d, in.goals); verdict {
		case order.Found:
			if in.escape != nil {
				escapes, _ := s.reach(keepsAll, in.escape)
				if escapes == order.Found {
					return
				}
				in.isBold = in.isBold || escapes == order.CutShort
			}
			suspect.keep(attempt{in, found, d})
			return
		case order.CutShort:
			s.guess(suspect, in, d)
			return
		}
	}
}

// guess stands in for a search that was cut short. The clocks and locksets are evidence enough for a lock-order cycle.
func (s *search) guess(suspect *suspect, in instance, d daring) {
	goals := slices.SortedFunc(slices.Values(in.goals), func(a, b goal) int { return cmp.Compare(a.at, b.at) })
	a := attempt{instance: in, daring: unsearched}
	for i, g := range goals {
		if r := (record{step: g.step, thread: g.thread.index}); i == 0 {
			a.start = r
		} else if r.place != 0 {
			a.turns = append(a.turns, r)
		}
	}
	if d == keepsAll && in.isLikely() {
		if suspect.key.kind == lockCycle {
			a.daring = keepsAll
		} else {
			suspect.wasCutShort = true
		}
	}
	suspect.keep(a)
}

func (s *search) reach(d daring, goals []goal) (order.Verdict, plan) {
	if s.work <= 0 || slices.ContainsFunc(goals, func(g goal) bool { return !s.journal.covers(g) }) {
		return order.CutShort, plan{}
	}
	if s.models[d] == nil {
		s.models[d] = newModel(&s.journal, len(s.threads.all), d)
	}
	m := s.models[d]
	result := m.searcher.Reach(m.goals(goals)...)
	s.work -= result.Work
	if result.Verdict != order.Found {
		return result.Verdict, plan{}
	}
	return order.Found, m.plan(&result)
}

// covers reports whether all that a thread has done since a goal is in the window.
func (j *journal) covers(g goal) bool {
	return g.at >= j.start.next || slices.ContainsFunc(j.start.threads, func(t threadAtCut) bool { return t.goal == g })
}
