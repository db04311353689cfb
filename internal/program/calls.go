package program

import (
	"debug/elf"
	"strings"

	"hardrace/internal/x86"
)

// Callee is what a call, or a jump out of its function, leads to. It is zero
// if that is unknown.
type Callee struct {
	Entry *Entry
	// Import names a function reached through the PLT or the GOT.
	Import string
}

// Callee resolves a call or jump.
func (p *Program) Callee(inst *x86.Inst) Callee {
	if inst.Flow == x86.IndirectCall || inst.Flow == x86.IndirectJump {
		if slot, ok := inst.Mem.Absolute(); ok && inst.Accesses() {
			return p.calleeInSlot(slot)
		}
		return Callee{}
	}
	return p.calleeAt(inst.Target())
}

func (p *Program) calleeAt(addr uint64) Callee {
	if entry := p.entries[addr]; entry != nil {
		return Callee{Entry: entry}
	}
	return Callee{Import: p.imports[addr]}
}

func (p *Program) calleeInSlot(slot uint64) Callee {
	reloc, ok := p.File.RelocAt(slot)
	switch {
	case ok && (reloc.Type == elf.R_X86_64_JMP_SLOT || reloc.Type == elf.R_X86_64_GLOB_DAT) && reloc.Symbol != nil:
		return Callee{Import: reloc.Symbol.Name}
	case ok && reloc.Type == elf.R_X86_64_RELATIVE && p.File.IsReadOnly(slot, 8):
		return Callee{Entry: p.entries[uint64(reloc.Addend)]}
	}
	return Callee{}
}

// ImportAt names the function that a PLT stub reaches.
func (p *Program) ImportAt(stub uint64) string { return p.imports[stub] }

// IfuncStubs returns, for each PLT stub of one of the file's own ifuncs, the
// address of its resolver.
func (p *Program) IfuncStubs() map[uint64]uint64 { return p.ifuncs }

// SlotOf returns where the PLT stub at an address finds its target, if it does nothing but jump there.
func (p *Program) SlotOf(stub uint64) (slot uint64, ok bool) {
	slot, ok = p.slots[stub]
	return slot, ok && p.imports[stub] != ""
}

// readImports names the PLT stubs: each is a jump through a relocated slot,
// perhaps after an endbr64 or a load of its number.
func (p *Program) readImports() {
	resolvers := map[uint64]string{}
	for symbol := range p.definedSymbols {
		if name, seen := resolvers[symbol.Value]; elf.ST_TYPE(symbol.Info) == elf.STT_GNU_IFUNC && (!seen || strings.HasPrefix(name, "_")) {
			resolvers[symbol.Value] = symbol.Name
		}
	}
	p.imports, p.ifuncs = map[uint64]string{}, map[uint64]uint64{}
	p.slots = map[uint64]uint64{}
	for _, section := range p.stubs {
		start, onlyJumps := section.start, true
		for _, inst := range x86.Sweep(nil, p.bytes(section.start, section.end), section.start) {
			if slot, ok := inst.Mem.Absolute(); ok && inst.Flow == x86.IndirectJump {
				p.imports[start] = p.calleeInSlot(slot).Import
				if onlyJumps {
					p.slots[start] = slot
				}
				if reloc, ok := p.File.RelocAt(slot); ok && reloc.Type == elf.R_X86_64_IRELATIVE {
					p.imports[start], p.ifuncs[start] = resolvers[uint64(reloc.Addend)], uint64(reloc.Addend)
				}
			}
			onlyJumps = onlyJumps && inst.Op == x86.ENDBR64
			if !inst.Continues() || inst.IsPadding() {
				start, onlyJumps = inst.End(), true
			}
		}
	}
	// lld moves the symbol of an ifunc whose address is taken to its stub.
	for symbol := range p.definedSymbols {
		if p.ifuncs[symbol.Value] != 0 && p.imports[symbol.Value] == "" && isFunction(symbol) {
			p.imports[symbol.Value] = symbol.Name
		}
	}
	for _, reloc := range p.File.Relocs {
		p.hasTLSDesc = p.hasTLSDesc || reloc.Type == elf.R_X86_64_TLSDESC
	}
}

// neverReturns knows the functions of libc, the C++ runtime and the unwinder
// that are declared noreturn.
func neverReturns(name string) bool {
	switch name {
	case "abort", "exit", "_exit", "_Exit", "quick_exit", "pthread_exit", "thrd_exit",
		"__assert_fail", "__assert_perror_fail", "__stack_chk_fail", "__chk_fail", "__fortify_fail",
		"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk", "__libc_start_main", "__pthread_unwind_next",
		"__cxa_throw", "__cxa_rethrow", "__cxa_bad_cast", "__cxa_bad_typeid", "__cxa_call_unexpected",
		"__cxa_throw_bad_array_new_length", "_Unwind_Resume", "_ZSt9terminatev":
		return true
	}
	return strings.HasPrefix(name, "_ZSt") && strings.Contains(name, "__throw_")
}
