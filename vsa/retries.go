package vsa

import (
	"slices"

	"hardrace/internal/x86"
	"hardrace/vsa/cfg"
	"hardrace/vsa/linear"
)

// Lock-free code reads, acts on what it read, and tries again if another thread got
// in between. What it reads is meant to change under it.

const (
	// maxClaimDistance is how many blocks before a compare-and-swap a load may decide on it.
	maxClaimDistance = 4
	// maxRetryLoop bounds the blocks of a loop that is taken for a retry.
	maxRetryLoop = 48
)

func (s *selection) orderRetries() {
	if s.graph == nil {
		return
	}
	for _, loop := range s.graph.Loops {
		if len(loop.Blocks) > maxRetryLoop {
			continue
		}
		var loads []int32
		for i := range s.instructions(loop.Blocks...) {
			inst := &s.function.Insts[i]
			if inst.Op == x86.CMPXCHG && inst.Has(x86.Locked) && s.Rules[i] == Traced && s.solve() {
				s.orderClaim(i, loop)
			} else if s.mayBeAtomic(i) && !inst.Has(x86.Stores) {
				loads = append(loads, i)
			}
		}
		s.orderValidated(loads)
	}
}

// orderClaim orders the loads that decide whether a compare-and-swap is tried, such
// as that of a ring's cell before the ring's index is claimed.
func (s *selection) orderClaim(claim int32, loop *cfg.Loop) {
	b := s.function.BlockOf(int(claim))
	if s.values.Expected(claim).IsConstant() { // a lock
		return
	}
	for range maxClaimDistance {
		if len(s.graph.Preds[b]) == 0 {
			return
		}
		if b = s.firstPredecessor(b); !s.graph.Contains(loop, b) || s.function.Last(b) != nil && s.function.Last(b).IsCall() {
			return
		}
		for i := range s.instructions(b) {
			if s.mayBeAtomic(i) && s.steers(i)&linear.FeedsBranch != 0 && s.values.Decides(i, b) &&
				!s.values.IsInvariant(s.values.Address(i), loop) {
				s.order(i)
			}
		}
	}
}

func (s *selection) firstPredecessor(b int32) int32 {
	return slices.MinFunc(s.graph.Preds[b], func(a, b int32) int { return int(s.graph.Rank[a] - s.graph.Rank[b]) })
}

// orderValidated finds a sequence lock: two loads of one place that are compared with
// each other. They, and the loads between them, may overlap a writer.
func (s *selection) orderValidated(loads []int32) {
	const mostLoads = 32
	if len(loads) < 2 || len(loads) > mostLoads {
		return
	}
	for _, first := range loads {
		for _, second := range loads {
			a, b := s.function.Insts[first].Mem, s.function.Insts[second].Mem
			if a.Disp != b.Disp || a.Size != b.Size || !s.precedes(first, second) || !s.solve() ||
				!s.values.Alike(s.values.Address(first), s.values.Address(second)) || !s.values.AreCompared(first, second) ||
				s.changesBetween(first, second) {
				continue
			}
			for _, i := range loads {
				isFollowed := s.steers(i)&linear.FeedsAddress != 0
				if i == first || i == second || s.precedes(first, i) && s.precedes(i, second) && !isFollowed {
					s.order(i)
				}
			}
		}
	}
}

// precedes reports whether one instruction comes before another on every way there.
func (s *selection) precedes(i, j int32) bool {
	a, b := s.function.BlockOf(int(i)), s.function.BlockOf(int(j))
	return a == b && i < j || a != b && s.graph.Dominates(a, b)
}

// changesBetween reports whether the thread may itself change what two loads see.
func (s *selection) changesBetween(first, second int32) bool {
	from, to := s.graph.Rank[s.function.BlockOf(int(first))], s.graph.Rank[s.function.BlockOf(int(second))]
	for i := range s.instructions(s.graph.Order[from : to+1]...) {
		if inst := &s.function.Insts[i]; s.precedes(first, i) && !s.precedes(second, i) && (inst.IsCall() || inst.Has(x86.Stores) && s.Rules[i] == Traced && !inst.Has(x86.Locked)) {
			return true
		}
	}
	return false
}
