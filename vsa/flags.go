package vsa

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"hardrace/internal/elffile"
	"hardrace/internal/parallel"
	"hardrace/internal/program"
	"hardrace/internal/x86"
	"hardrace/vsa/cfg"
	"hardrace/vsa/linear"
	"hardrace/vsa/spin"
)

// findFlags fills in Ordered. A flag is what a spin or an initialisation guard
// loads, or what is declared atomic. The runtime learns where flags are from those loads; only a global one is
// known beforehand, and has all its moves ordered.
func (m *module) findFlags(plan *Plan) {
	p := m.program
	graphs := make([]func() *cfg.Graph, len(p.Functions))
	for i, f := range p.Functions {
		graphs[i] = sync.OnceValue(func() *cfg.Graph { return cfg.Of(p, f) })
	}
	search := spin.Module{
		Program: p,
		Graph:   func(f *program.Function) *cfg.Graph { return graphs[f.Index]() },
		IsShared: func(at spin.Place) bool {
			return plan.Functions[at.Function.Index].Rules[at.Inst].IsRecorded()
		},
	}
	polls := make([][]spin.Place, len(p.Functions))
	parallel.Each(len(p.Functions), func(index int) { polls[index] = search.Polls(p.Functions[index]) })
	for _, poll := range slices.Concat(polls...) {
		plan.Functions[poll.Function.Index].order(poll.Inst)
	}
	atomics := readDeclared(p.File.ELF)
	m.eachFunction(plan, func(s *selection) {
		s.graph = search.Graph(s.function)
		s.orderEarlyPolls()
		s.orderDoubleChecks()
		s.orderRetries()
		s.orderDeclared(atomics.code)
		s.findVtableStores()
	})
	m.orderGlobalFlags(plan, atomics.globals)
}

// field is what accesses to one member of a structure have in common.
type field struct {
	disp int64
	size uint16
}

func (f *FunctionPlan) order(i int32) {
	if f.Ordered == nil {
		f.Ordered = map[int32]bool{}
	}
	f.Ordered[i] = true
}

func (m *module) orderGlobalFlags(plan *Plan, declared []uint64) {
	flags, sizesByPage := map[uint64]bool{}, map[uint64]uint16{}
	m.polledFields = map[field]bool{}
	for _, addr := range declared {
		flags[addr] = true
	}
	for _, f := range m.program.Functions {
		for i := range plan.Functions[f.Index].Ordered {
			if addr, fixed := f.Insts[i].Mem.Absolute(); fixed {
				flags[addr] = true
				sizesByPage[addr/elffile.PageSize] |= f.Insts[i].Mem.Size
			} else {
				m.polledSizes |= f.Insts[i].Mem.Size
				m.polledFields[field{f.Insts[i].Mem.Disp, f.Insts[i].Mem.Size}] = true
			}
		}
	}
	if len(flags) == 0 {
		return
	}
	for addr := range m.mentions {
		m.reachableSizes |= sizesByPage[addr/elffile.PageSize] | sizesByPage[addr/elffile.PageSize+1]
	}
	m.eachFunction(plan, func(s *selection) {
		if slices.ContainsFunc(s.function.Insts, func(inst x86.Inst) bool {
			return inst.Op == x86.LEA && flags[uint64(inst.Mem.Disp)] || inst.Op == x86.MOV && flags[uint64(inst.Imm)]
		}) {
			s.graph = cfg.Of(m.program, s.function)
			s.solve()
		}
		for i := range int32(len(s.Rules)) {
			if !s.mayBeAtomic(i) {
				continue
			}
			addr, fixed := s.function.Insts[i].Mem.Absolute()
			if !fixed && s.values != nil {
				addr, fixed = s.values.Linked(s.values.Address(i))
			}
			if fixed && flags[addr] {
				s.order(i)
			}
		}
	})
}

func (s *selection) mayBeAtomic(i int32) bool {
	return s.Rules[i] == Traced && spin.MayBeAtomic(&s.function.Insts[i])
}

// solve reports whether values are known.
func (s *selection) solve() bool {
	if facts := s.facts[s.function.Index]; s.values == nil && facts != nil && s.graph != nil {
		s.values = linear.Solve(s.program, s.function, s.graph, facts)
	}
	return s.values != nil
}

// orderEarlyPolls finds the first turn of a spin, which compilers put before the loop,
// and other loads of the polled field.
func (s *selection) orderEarlyPolls() {
	isBarrier := s.isOpenMPWait()
	if len(s.Ordered) == 0 && !isBarrier || !s.solve() {
		return
	}
	polls := slices.Sorted(maps.Keys(s.Ordered))
	polls = polls[:min(len(polls), maxPolls)]
	for i := range s.instructions(s.graph.Order...) {
		mem := s.function.Insts[i].Mem
		isAlike := func(poll int32) bool {
			polled := s.function.Insts[poll].Mem
			return s.values.Alike(s.values.Address(i), s.values.Address(poll)) ||
				mem.Disp >= telltaleOffset && mem.Disp == polled.Disp && mem.Size == polled.Size && mem.Base != x86.RSP && polled.Base != x86.RSP
		}
		if s.mayBeAtomic(i) && !s.function.Insts[i].Has(x86.Stores) &&
			(isBarrier && s.steers(i)&linear.FeedsBranch != 0 || slices.ContainsFunc(polls, isAlike)) {
			s.order(i)
		}
	}
}

// telltaleOffset is the least at which two loads are taken to be of one field, whatever the objects.
const telltaleOffset = 64

// maxPolls bounds those of a function that its other loads are compared with.
const maxPolls = 64

// maxChecks bounds the tests of one field that are tried in pairs.
const maxChecks = 8

// orderDoubleChecks finds a variable that is tested, tested again under a lock,
// and then set.
func (s *selection) orderDoubleChecks() {
	if s.graph == nil {
		return
	}
	checks := map[field][]int32{}
	for i := range s.instructions(s.graph.Order...) {
		if !s.mayBeAtomic(i) {
			continue
		}
		inst := &s.function.Insts[i]
		key := field{inst.Mem.Disp, inst.Mem.Size}
		tests := checks[key]
		if !inst.Has(x86.Stores) && len(tests) < maxChecks && s.isTested(i) {
			checks[key] = append(tests, i)
		} else if !inst.Has(x86.Loads) {
			s.orderDoubleCheck(tests, i)
		}
	}
}

func (s *selection) orderDoubleCheck(tests []int32, store int32) {
	blockOf := func(i int32) int32 { return s.function.BlockOf(int(i)) }
	for n, second := range tests {
		for _, first := range tests[:n] {
			if s.graph.Dominates(blockOf(second), blockOf(store)) && s.locksBetween(blockOf(first), blockOf(second)) && s.solve() &&
				s.values.SameAddress(first, second) && s.values.SameAddress(first, store) && s.initialises(store) {
				s.order(first)
				s.order(store)
			}
		}
	}
}

// initialises reports whether a store is of a constant other than 0, or of a
// pointer that is not just a step from another value.
func (s *selection) initialises(i int32) bool {
	stored := s.values.Stored(i)
	return stored.IsConstant() && stored.Const != 0 || !stored.IsConstant() && stored.Const == 0 && s.function.Insts[i].Mem.Size == maxAtomicMove
}

// isTested reports whether a load is compared with a constant at once.
func (s *selection) isTested(i int32) bool {
	const reach = 8 // unoptimised code goes through its frame
	limit := s.function.Blocks[s.function.BlockOf(int(i))].Limit
	if limit-i > reach || s.function.Insts[limit-1].Flow != x86.Branch || s.function.Insts[limit-1].Cond&^1 != x86.Equal {
		return false
	}
	return slices.ContainsFunc(s.function.Insts[i:limit], func(inst x86.Inst) bool {
		return inst.Op == x86.TEST || inst.Op == x86.CMP && inst.Operands[1].Kind == x86.Immediate
	})
}

// locksBetween reports whether one block leads to another by way of a lock, with
// no other way in.
func (s *selection) locksBetween(first, second int32) bool {
	const reach = 6
	if first == second || !s.graph.Dominates(first, second) {
		return false
	}
	for b, n := second, 0; b != first && n < reach && len(s.graph.Preds[b]) > 0; n++ {
		b = s.firstPredecessor(b)
		for i := range s.instructions(b) {
			if s.locks(&s.function.Insts[i], 0) {
				return true
			}
		}
	}
	return false
}

// locks reports whether an instruction takes a lock, itself or through small wrappers.
func (m *module) locks(inst *x86.Inst, depth int) bool {
	const deepest, longestWrapper = 3, 40
	if !inst.IsCall() && (depth == 0 || inst.Flow != x86.Jump) {
		return inst.Has(x86.Locked)
	}
	callee := m.program.Callee(inst)
	name := callee.Import
	if callee.Entry != nil {
		f := callee.Entry.Function
		if depth < deepest && len(f.Insts) <= longestWrapper && slices.ContainsFunc(f.Insts, func(inner x86.Inst) bool { return m.locks(&inner, depth+1) }) {
			return true
		}
		name = f.Name()
	}
	return slices.Contains(lockers, strings.TrimLeft(name, "_"))
}

var lockers = []string{"pthread_mutex_lock", "pthread_spin_lock", "pthread_rwlock_wrlock", "mtx_lock"}
