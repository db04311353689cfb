package vsa

import (
	"debug/elf"
	"iter"
	"slices"

	"hardrace/internal/program"
	"hardrace/internal/x86"
	"hardrace/vsa/valueset"
)

// module is what is known of a whole module before any function is planned.
type module struct {
	program *program.Program
	library valueset.Library
	facts   []*valueset.Function // by function; nil where the analysis gave up
	guards  [][]guards           // by function, then block; nil where there are none
	globals map[uint64]*global
	// hidesTLS means that no code can learn the address of a thread-local variable.
	hidesTLS bool
	// silent marks the functions, and maths the imports, that return without
	// recording or synchronising.
	silent []bool
	maths  map[string]bool
	// polledFields has those of ordered moves through pointers, and polledSizes the union of their sizes.
	polledFields map[field]bool
	polledSizes  uint16
	// reachableSizes is the same for global flags to which there may be pointers.
	reachableSizes uint16
}

func (m *module) analyse() {
	m.library = valueset.LibraryOf(m.program.File)
	m.facts, m.hidesTLS = valueset.Analyse(m.program, m.library), hidesTLS(m.program)
	m.findGuards()
	m.findGlobals()
}

// whyRaceFree returns Traced if it knows no reason.
func (m *module) whyRaceFree(f *program.Function, i int) Rule {
	inst := &f.Insts[i]
	addr, fixed := inst.Mem.Absolute()
	switch {
	case valueset.IsStackFence(inst):
		return Fence
	case fixed && inst.Accesses() && !inst.Has(x86.Stores) && valueset.IsConstant(m.program.File, addr, uint64(inst.Mem.Size)):
		return ReadOnly
	case m.facts[f.Index] != nil && m.facts[f.Index].Target(i) != valueset.Shared:
		return targetRules[m.facts[f.Index].Target(i)]
	case inst.Has(x86.Locked):
		// The detector learns from these which memory is atomic.
		return Traced
	case m.hidesTLS && inst.Mem.Segment == x86.FS && (inst.Mem.Disp < 0 || inst.Mem.Regs() != 0):
		return ThreadLocal
	case m.guardsAt(f, i)&noThreads != 0:
		return BeforeThreads
	case fixed && m.globals[addr] != nil:
		return m.globals[addr].rule()
	}
	return Traced
}

// hidesTLS reports whether an executable reaches only its own thread-local
// variables, and only through %fs. To take an address, code must read the thread
// pointer, which is at %fs:0 and %fs:16.
func hidesTLS(p *program.Program) bool {
	if !p.File.IsExecutable() || slices.ContainsFunc(p.File.DynSymbols, func(s elf.Symbol) bool { return elf.ST_TYPE(s.Info) == elf.STT_TLS }) {
		return false
	}
	for inst := range everyInstruction(p) {
		if inst.Op == x86.RDFSBASE || inst.Mem.Segment == x86.FS && inst.Mem.Regs() == 0 && (inst.Mem.Disp == 0 || inst.Mem.Disp == 16) {
			return false
		}
	}
	return true
}

func everyInstruction(p *program.Program) iter.Seq[*x86.Inst] {
	return func(yield func(*x86.Inst) bool) {
		for _, f := range p.Functions {
			for i := range f.Insts {
				if !yield(&f.Insts[i]) {
					return
				}
			}
		}
	}
}

// mentions yields every link-time address that the code or data may form a
// pointer to, other than to load or store there at once.
func (m *module) mentions(yield func(uint64) bool) {
	p := m.program
	for _, symbol := range p.File.DynSymbols {
		if !yield(symbol.Value) {
			return
		}
	}
	for addr := range p.StoredPointers {
		if !yield(addr) {
			return
		}
	}
	for inst := range everyInstruction(p) {
		_, fixed := inst.Mem.Absolute()
		if (inst.Mem.Base == x86.RIP || !p.File.IsPIC()) && (!fixed || !inst.Accesses()) && !yield(uint64(inst.Mem.Disp)) {
			return
		}
		if !p.File.IsPIC() && inst.Flow == x86.Next && !yield(uint64(inst.Imm)) {
			return
		}
	}
}
