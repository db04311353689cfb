package vsa

import (
	"slices"

	"hardrace/internal/x86"
	"hardrace/vsa/linear"
	"hardrace/vsa/spin"
	"hardrace/vsa/valueset"
)

// An offer is a plain store that may hand an object to another thread, by leaving
// its address where that thread will look, or raise a flag. Nobody need be waiting yet.

const (
	// objectReach is how far past a pointer a store counts as filling its object.
	objectReach = 256
	// maxOfferAccesses bounds the accesses of a function that a store is compared with.
	maxOfferAccesses = 512
	// smallSetter is the most accesses of a function that is taken to just pass a pointer on.
	smallSetter = 4
)

// findOffers fills in Offers.
func (s *selection) findOffers() {
	var shared []int32
	for i := range int32(len(s.Rules)) {
		if s.Rules[i] == Traced {
			shared = append(shared, i)
		}
	}
	for n, i := range shared {
		inst := &s.function.Insts[i]
		if inst.Op != x86.MOV || !inst.Has(x86.Stores) || inst.Mem.Segment != x86.Flat || s.isInFrame(inst) ||
			!s.mayBeAtomic(i) || s.Ordered[i] || s.IfChanged[i] {
			continue
		}
		others := shared[max(n-maxOfferAccesses/2, 0):min(n+maxOfferAccesses/2, len(shared))]
		switch {
		case s.storesPointer(inst) && s.solve() && s.mayHandOver(i, others) &&
			!slices.ContainsFunc(others, func(j int32) bool { return s.testsPlaceOf(j, i) }):
			s.offer(i, MayHandOver)
		case inst.Mem.Size&s.polledSizes != 0 && inst.Mem.Regs() != 0 && s.solve() && s.mayRaiseFlag(i):
			s.offer(i, MayRaiseFlag)
		}
	}
}

func (f *FunctionPlan) offer(i int32, kind Offer) {
	if f.Offers == nil {
		f.Offers = map[int32]Offer{}
	}
	f.Offers[i] = kind
}

func (m *module) storesPointer(inst *x86.Inst) bool {
	return inst.Mem.Size == maxAtomicMove &&
		(inst.Operands[1].IsGPR() || !m.program.File.IsPIC() && inst.Imm != 0 && m.program.InImage(uint64(inst.Imm)))
}

// mayRaiseFlag reports whether a store is of 1, or is to a field that may be
// polled. A loop that fills an array with those is left alone.
func (s *selection) mayRaiseFlag(i int32) bool {
	stored, mem := s.values.Stored(i), s.function.Insts[i].Mem
	if loop := s.graph.LoopOf[s.function.BlockOf(int(i))]; loop != nil {
		if p, steady := s.values.Progression(s.values.Address(i), loop); steady && p.Advances() {
			return false
		}
	}
	return stored == linear.Constant(1) ||
		s.polledFields[field{mem.Disp, mem.Size}] && (stored.IsConstant() || mem.Disp >= telltaleOffset || len(s.Ordered) > 0)
}

// mayHandOver reports whether a store is of an object that has just been filled or
// made, or whether passing a pointer on is about all that it can be for.
func (s *selection) mayHandOver(i int32, others []int32) bool {
	pointer, place := s.values.Stored(i), s.values.Address(i)
	addr, isFixed := s.values.Linked(pointer)
	if isFixed && !s.isVariable(addr) {
		return false
	}
	_, isGlobal := s.values.Linked(place)
	if !isGlobal && pointer.Varying() == place.Varying() {
		return false // an object's pointer into itself
	}
	fills := func(j int32) bool {
		address := s.values.Address(j)
		return j != i && s.function.Insts[j].Has(x86.Stores) && uint64(address.Const-pointer.Const) < objectReach &&
			s.values.Alike(address.Varying(), pointer.Varying())
	}
	block := s.function.BlockOf(int(i))
	if loop := s.graph.LoopOf[block]; loop != nil && s.values.IsInvariant(pointer, loop) && !s.values.IsInvariant(place, loop) {
		return false // an array is being filled
	}
	isWhole := s.values.IsHandedIn(pointer)
	return slices.ContainsFunc(others, fills) || s.values.IsResult(pointer) || s.isFromLocal(pointer) ||
		isGlobal && (isWhole || isFixed) ||
		isWhole && len(others) <= smallSetter && s.graph.LoopOf[block] == nil
}

// isFromLocal reports whether unoptimised code has fetched a value from its frame.
func (s *selection) isFromLocal(value linear.Form) bool {
	load, isLoaded := s.values.LoadOf(value)
	return isLoaded && s.function.Insts[load].Mem.Base == x86.RBP && spin.KeepsFramePointer(s.function)
}

// testsPlaceOf reports whether an access tests what a store then replaces. That is
// initialisation by whichever thread comes first, and not a message.
func (s *selection) testsPlaceOf(load, store int32) bool {
	return s.steers(load)&linear.FeedsBranch != 0 && s.values.Alike(s.values.Address(load), s.values.Address(store)) &&
		s.graph.Dominates(s.function.BlockOf(int(load)), s.function.BlockOf(int(store)))
}

func (m *module) isVariable(addr uint64) bool {
	return m.program.InImage(addr) && !m.program.IsCode(addr) && !valueset.IsConstant(m.program.File, addr, 1)
}
