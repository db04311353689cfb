package vsa

import (
	"debug/elf"
	"slices"

	"hardrace/internal/program"
	"hardrace/internal/x86"
)

// global sums up all the accesses, once there may be threads, to a scalar
// variable whose address is never taken.
type global struct {
	start, size uint64
	// exposed means that it may be reached in some other way after all.
	exposed, written bool
	// tells means that it is more than a counter. What it passes from one hold of a lock to the next matters to prediction.
	tells  bool
	guards guards // that hold at every access
}

func (g *global) rule() Rule {
	switch {
	case g.exposed:
		return Traced
	case !g.written:
		return NoWriter
	case g.guards != 0 && !g.tells:
		return Locked
	}
	return Traced
}

// findGlobals indexes the variables by each of their bytes. It needs the symbol
// table: without one, a pointer to any variable might reach its neighbours. Only
// scalars count, since a pointer that is used to index an array may lie outside it.
func (m *module) findGlobals() {
	m.globals = map[uint64]*global{}
	var others []elf.Symbol
	for _, symbol := range m.program.File.Symbols {
		switch {
		case elf.ST_TYPE(symbol.Info) != elf.STT_OBJECT || !m.isOrdinaryData(symbol.Section):
		case symbol.Size > maxAtomicMove || m.globals[symbol.Value] != nil:
			others = append(others, symbol)
		default:
			g := &global{start: symbol.Value, size: symbol.Size, guards: allLocks}
			for at := range symbol.Size {
				m.globals[symbol.Value+at] = g
			}
		}
	}
	if len(m.globals) == 0 {
		return
	}
	for _, alias := range others {
		m.expose(alias.Value)
	}
	for addr := range m.mentions {
		m.expose(addr)
	}
	for _, f := range m.program.Functions {
		for i := range f.Insts {
			if addr, fixed := f.Insts[i].Mem.Absolute(); fixed && f.Insts[i].Accesses() {
				m.noteAccess(f, i, addr)
			}
		}
	}
}

// isOrdinaryData is false for sections that a program may walk as an array.
func (m *module) isOrdinaryData(index elf.SectionIndex) bool {
	sections := m.program.File.ELF.Sections
	return int(index) < len(sections) && (sections[index].Name == ".data" || sections[index].Name == ".bss")
}

func (m *module) expose(addr uint64) {
	if g := m.globals[addr]; g != nil {
		g.exposed = true
	}
}

func (m *module) noteAccess(f *program.Function, i int, addr uint64) {
	g, inst, held := m.globals[addr], &f.Insts[i], m.guardsAt(f, i)
	if g == nil || g.start != addr || g.size != uint64(inst.Mem.Size) || !IsPlain(inst) || inst.Has(x86.Unbounded) {
		for at := range uint64(max(inst.Mem.Size, 1)) {
			m.expose(addr + at)
		}
	} else if held&noThreads == 0 {
		g.written, g.guards = g.written || inst.Has(x86.Stores), g.guards&held
		g.tells = g.tells || inst.Has(x86.Loads) && !m.onlySteps(f, i, addr)
	}
}

// onlySteps reports whether a loaded value goes nowhere but back to its place, within the block.
func (m *module) onlySteps(f *program.Function, load int, addr uint64) bool {
	store := x86.OnlyStoreOf(m.program.File.Bytes, f.Insts[load].Addr)
	return slices.ContainsFunc(f.Insts[load:f.Blocks[f.BlockOf(load)].Limit], func(inst x86.Inst) bool {
		place, fixed := inst.Mem.Absolute()
		return fixed && place == addr && inst.Addr == store
	})
}
