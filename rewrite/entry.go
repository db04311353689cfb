package rewrite

import (
	"cmp"
	"slices"

	"hardrace/internal/program"
	"hardrace/internal/unwind"
	"hardrace/internal/x86"
)

// Functions keep their addresses, so pointers and untraced code still lead to
// the old entries. Each of those jumps to a check that the module is known and
// that %gs is this thread's own, which falls into the copy.

const (
	jumpSize        = 5
	shortJumpSize   = 2
	shortJumpOpcode = 0xeb
)

// Offsets into struct hr_traced_module.
const (
	moduleReady     = 0
	moduleAttach    = 8
	moduleBound     = 16
	moduleText      = 24
	moduleGates     = 28
	moduleGateCount = 32
	moduleSites     = 36
	moduleSitesSize = 40
	moduleSiteMap   = 44
	moduleSpots     = 80
	moduleSpotCount = 84
	moduleCalls     = 88
	moduleCallCount = 92
	moduleManifest  = 100
)

// enter writes the check, if a block is an entry.
func (e *emitter) enter(b int32) {
	index := e.entryOf(b)
	if index < 0 {
		return
	}
	e.entries[index].checked = e.here()
	call := func() {
		e.Call32()
		e.link(toEnter, 0)
	}
	switch {
	case e.quiet:
		e.enterQuietly(b, index)
	case e.plain || e.hasTwin():
	case e.f.Entries[index].Taken && e.live.Before[e.f.Blocks[b].First]&(x86.R11.Set()|x86.Flags) == 0:
		e.checkContext(x86.R11, e.layout.Owner, e.later(func() {
			call()
			e.jump(label(b))
		}))
	default:
		call()
	}
	e.entries[index].body = e.here()
}

// checkContext reads neither segment until the module is ready: a static
// program's first functions run before it has TLS.
func (a *assembler) checkContext(scratch x86.Reg, owner int64, failed label) {
	a.RegMem(x86.Mov, 4, scratch, ripRelative)
	a.link(toModuleData, moduleReady)
	a.RegReg(x86.Test, 4, scratch, scratch)
	a.branch(x86.Equal, failed)
	a.RegMem(x86.Mov, 8, scratch, threadPointer)
	a.RegMem(x86.Cmp, 8, scratch, context(owner))
	a.branch(x86.NotEqual, failed)
}

// writeEnter makes the whole check as a routine that preserves everything.
func (m *module) writeEnter() (*unit, error) {
	var a assembler
	attach, done := a.newLabel(), a.newLabel()
	depth := func(words int64) { a.describe(unwind.EntryState().Lowered(8 * words)) }
	a.Push(x86.RAX)
	depth(1)
	a.Push(x86.RCX)
	depth(2)
	a.FlagsToAX()
	a.checkContext(x86.RCX, m.runtime.Layout.Owner, attach)
	a.bind(done)
	a.FlagsFromAX()
	a.Pop(x86.RCX)
	depth(1)
	a.Pop(x86.RAX)
	depth(0)
	a.Ret()

	a.bind(attach)
	depth(2)
	if m.isLibrary {
		a.UnaryMem(x86.CallThru, 4, ripRelative)
		a.link(toModuleData, moduleAttach)
	} else {
		a.Call32()
		a.link(toRuntime, m.runtime.Attach)
	}
	a.jump(done)
	a.resolveLabels()
	a.symbols = append(a.symbols, symbolAt("hr_enter_module", 0, a.here()))
	return &a.unit, a.endFrame(unwind.Copy{})
}

// door is where the jump to an entry's copy goes: at the entry, or within a
// short jump of one that has no room for it.
type door struct {
	entry *program.Entry
	addr  uint64
}

// findDoors returns them by address, and the entries that can have none.
func (m *module) findDoors() (doors []door, shut []*program.Entry) {
	var entries []*program.Entry
	for _, f := range m.program.Functions {
		if m.units[f.Index] != nil {
			entries = append(entries, f.Entries...)
		}
	}
	slices.SortFunc(entries, func(a, b *program.Entry) int { return cmp.Compare(a.Addr, b.Addr) })
	var spare []uint64
	for _, entry := range entries {
		// The original of a plain copy may still run.
		for at := jumpSize; at+jumpSize <= entry.Room && !m.roles[entry.Function.Index].system; at += jumpSize {
			spare = append(spare, entry.Addr+uint64(at))
		}
	}
	for _, entry := range entries {
		if entry.Room >= jumpSize {
			doors = append(doors, door{entry, entry.Addr})
			continue
		}
		from := entry.Addr + shortJumpSize
		for len(spare) > 0 && spare[0]+128 < from {
			spare = spare[1:]
		}
		if entry.Room < shortJumpSize || len(spare) == 0 || spare[0] > from+127 {
			shut = append(shut, entry)
			continue
		}
		doors, spare = append(doors, door{entry, spare[0]}), spare[1:]
	}
	return doors, shut
}
