package vsa

import (
	"hardrace/internal/x86"
	"hardrace/vsa/linear"
	"hardrace/vsa/spin"
)

// This file says which instructions may order one thread with another. On x86
// a release store or acquire load is a plain move, so a record must not move
// past one that may be either.

// maxAtomicMove is the size of the largest plain move that counts as atomic.
const maxAtomicMove = 8

// orders reports whether an instruction is, or may lead to, synchronisation.
func (s *selection) orders(i int32) bool {
	return s.Ordered[i] || s.Offers[i] != 0 || s.synchronises(&s.function.Insts[i])
}

func (s *selection) isScalar(i int32, only x86.Attr) bool {
	inst := &s.function.Insts[i]
	return s.Rules[i].IsRecorded() && inst.Attrs&(x86.Loads|x86.Stores) == only && inst.Mem.Size <= maxAtomicMove
}

func (s *selection) usesVectors(i int32) bool {
	for _, operand := range s.function.Insts[i].Operands {
		if operand.Kind == x86.Register && !operand.IsGPR() {
			return true
		}
	}
	return false
}

// mayRelease reports whether an access stores an integer or a pointer.
func (s *selection) mayRelease(i int32) bool { return s.isScalar(i, x86.Stores) && !s.usesVectors(i) }

// setsFlag reports whether an access stores a constant, as most releases do.
func (s *selection) setsFlag(i int32) bool { return s.mayRelease(i) && s.values.Stored(i).IsConstant() }

// steers says how the value of a scalar load decides what its thread does next.
// A load that decides nothing orders nothing.
func (s *selection) steers(i int32) linear.Use {
	if !s.isScalar(i, x86.Loads) {
		return 0
	}
	return s.values.UseOf(i)
}

// mayAcquire reports whether an access loads an integer that guards a branch, or
// a pointer that is followed.
func (s *selection) mayAcquire(i int32) bool {
	use := s.steers(i)
	return use != 0 && !s.usesVectors(i) && (use&linear.FeedsBranch != 0 || s.function.Insts[i].Mem.Size == maxAtomicMove)
}

func (s *selection) mayBeToFlag(a Access) bool {
	inst := &s.function.Insts[a.Inst]
	return inst.Has(x86.Stores) && inst.Mem.Size&(s.polledSizes|s.reachableSizes) != 0 && spin.MayBeAtomic(inst)
}
