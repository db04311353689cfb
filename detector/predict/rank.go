package predict

import (
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

const (
	// routine is how many instances, all handed over, show that a program means to hand them over.
	routine = 8
	// So many bold races are tried on the heap blocks that are allocated at one place, and so many if they are long shots.
	maxBoldOnBlock, maxLongShots = 6, 2
)

// isBoldOnHeap reports whether all instances are bold races on heap blocks.
func (s *suspect) isBoldOnHeap() bool {
	best := &s.attempts[0]
	return best.rank() != keepsAll && s.allLikely == 0 && best.race != nil && best.race.Block != nil && best.race.Block.Site.Kind == trace.Alloc
}

// isLongShot reports whether a bold race is on a heap block that threads are seen to pass on.
func (s *suspect) isLongShot() bool {
	return s.isBoldOnHeap() && (s.attempts[0].isPassedAround || s.count > routine)
}

// unlikeliness is low for what is worth a replay.
func (s *suspect) unlikeliness() []uint64 {
	rank := uint64(s.attempts[0].rank())
	switch {
	case rank == uint64(keepsAll):
		return []uint64{0, uint64(s.key.kind)}
	case s.isLongShot():
		return []uint64{2, rank, s.count}
	}
	return []uint64{1, rank, s.count}
}

func (p *Predictor) candidates() (all []Candidate) {
	found := slices.DeleteFunc(slices.Clone(p.suspects.all), func(s *suspect) bool { return len(s.attempts) == 0 })
	for _, s := range found {
		s.sort()
	}
	slices.SortStableFunc(found, func(a, b *suspect) int { return slices.Compare(a.unlikeliness(), b.unlikeliness()) })
	tried := map[uint64]int{}
	for _, s := range found {
		best := &s.attempts[0]
		c := Candidate{Race: best.race, Bold: best.rank() != keepsAll}
		if c.Bold && s.wasCutShort {
			p.lose(reasonSearch)
		}
		if s.isBoldOnHeap() {
			allocation, most := p.places.of(best.race.Block.Site).stack, maxBoldOnBlock
			if s.isLongShot() {
				most, s.attempts = maxLongShots, s.attempts[:1]
			}
			if tried[allocation]++; tried[allocation] > most {
				continue
			}
		}
		if best.race == nil {
			c.Deadlock = &finding.Diagnose(best.waits)[0]
		}
		for _, a := range s.attempts {
			c.Orders = append(c.Orders, p.orderOf(a.plan))
		}
		all = append(all, c)
	}
	return all
}

// plan is a witness.Order whose modules may not be known yet. Its records are steps.
type plan struct {
	start record
	turns []record
}

func (p *Predictor) orderOf(of plan) (order witness.Order) {
	if of.start.place != 0 {
		start := p.name(of.start)
		order.Start = &start
	}
	for _, turn := range of.turns {
		order.Turns = append(order.Turns, p.name(turn))
	}
	return order
}
