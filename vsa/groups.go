package vsa

import "slices"

const (
	// maxGroup bounds the accesses of a probe.
	maxGroup = 32
	// maxOpenGroups bounds the probes that a later access may still join.
	maxOpenGroups = 8
)

// formGroups lets an access share the probe of an earlier one in its block that
// lies at a fixed distance. Its record then comes before those of any probes
// between the two, which must not matter to the order of threads.
func (s *selection) formGroups() {
	s.members = map[int32][]Access{}
	var open []int32
	previous := int32(-1)
	for _, b := range s.graph.Order {
		if !s.alwaysFollows(b, previous) {
			open = open[:0]
		}
		previous = b
		for i := range s.instructions(b) {
			switch {
			case s.Offers[i] != 0:
				s.place(i, open)
				open = open[:0]
			case s.orders(i), s.Rules[i] == Traced && !s.isPlain(i):
				open = open[:0]
			case s.Rules[i] == Traced:
				open = s.place(i, open)
			}
		}
	}
}

func (s *selection) alwaysFollows(b, previous int32) bool {
	if !slices.Equal(s.graph.Preds[b], []int32{previous}) || len(s.graph.Succs[previous]) > 1 || s.graph.IsEntry[b] {
		return false
	}
	_, leaves := s.program.Exit(s.function, previous)
	return !leaves && s.graph.LoopOf[b] == s.graph.LoopOf[previous]
}

// place returns the probes that stay open after an access, the latest last.
func (s *selection) place(i int32, open []int32) []int32 {
	// A release follows all that came before it.
	if s.mayRelease(i) {
		open = open[max(len(open)-1, 0):]
	}
	at := slices.IndexFunc(open, func(leader int32) bool { return s.join(leader, i) })
	if at < 0 {
		open = append(open[max(len(open)+1-maxOpenGroups, 0):], i)
		at = len(open) - 1
	}
	if s.mayRelease(i) || s.mayAcquire(i) {
		return open[at:]
	}
	return open
}

func (s *selection) join(leader, i int32) bool {
	distance, _ := s.values.Address(i).Plus(s.values.Address(leader), -1)
	mem := s.function.Insts[leader].Mem
	mem.Disp, mem.Size = mem.Disp+distance.Const, s.function.Insts[i].Mem.Size
	const reach = 1 << 30
	if s.values.Address(i).Varying() != s.values.Address(leader).Varying() ||
		distance.Const <= -reach || distance.Const >= reach || len(s.members[leader])+1 >= maxGroup {
		return false
	}
	s.members[leader], s.Rules[i] = append(s.members[leader], Access{i, mem}), Grouped
	return true
}
