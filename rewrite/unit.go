package rewrite

import (
	"hardrace/internal/trace"
	"hardrace/internal/unwind"
	"hardrace/internal/x86"
	"hardrace/rewrite/elfedit"
)

// unit is new code that does not yet have an address. Offsets in it count from
// its start.
type unit struct {
	x86.Asm
	fixups     []fixup
	frames     []unwind.Encoded
	symbols    []elfedit.Symbol
	entries    []entryOffsets // like program.Function.Entries
	alignment  uint64
	gates      []uint64
	writeSites []trace.WriteSite
	stops      []Stop
	addr       uint64 // once laid out

	// Under a budget. A spot is a place in a quiet copy, and in the traced one where its jump leads.
	blocks    []int32
	spots     []uint64
	calls     []notedCall
	spotsAddr uint64
}

// entryOffsets are the two ways into a copy. Traced code goes straight to the
// body. Any other may be on a thread that has no context yet.
type entryOffsets struct{ checked, body uint64 }

// fixup is a 32-bit distance to something outside the unit.
type fixup struct {
	target uint64
	at     int32
	tail   uint8 // bytes of the instruction after the distance
	kind   fixupKind
}

type fixupKind uint8

const (
	toOriginal   fixupKind = iota // a link-time address
	toTracedCode                  // what traced code should call in place of that address
	toSystemCode                  // what a static glibc should call in place of it
	toModuleData                  // an offset into struct hr_traced_module
	toRuntime                     // an address of inject.Runtime
	toEnter                       // the module's routine that checks an entry
	toQuietCode                   // what quiet code should call in place of a link-time address
	toQuietBlock                  // see within
	toTracedBlock
	toSpot // its struct hr_spot
)

// label is a place in a unit. A function's first labels are its blocks.
type label int32

// assembler writes a unit, and keeps its unwind rules in step.
type assembler struct {
	unit
	labels []int32
	uses   []labelUse

	state unwind.State
	rows  []unwind.Row
}

type labelUse struct {
	at    int32
	label label
}

var ripRelative = x86.At(x86.RIP, 0)

func (u *unit) here() uint64 { return uint64(u.Len()) }

func (a *assembler) newLabel() label {
	a.labels = append(a.labels, -1)
	return label(len(a.labels) - 1)
}

func (a *assembler) bind(l label) { a.labels[l] = int32(a.Len()) }

// refer and link fill in the last four bytes that were written.
func (a *assembler) refer(l label) { a.uses = append(a.uses, labelUse{int32(a.Len() - 4), l}) }

func (a *assembler) link(kind fixupKind, target uint64) {
	a.fixups = append(a.fixups, fixup{target: target, at: int32(a.Len() - 4), kind: kind})
}

func (a *assembler) jump(l label) {
	a.Jump32()
	a.refer(l)
}

func (a *assembler) branch(cond x86.Cond, l label) {
	a.Branch32(cond)
	a.refer(l)
}

func (a *assembler) resolveLabels() {
	for _, use := range a.uses {
		a.SetInt32(int(use.at), a.labels[use.label]-use.at-4)
	}
}

// describe says how to unwind from here on.
func (a *assembler) describe(state unwind.State) {
	if len(a.rows) == 0 || state != a.state {
		a.state = state
		a.rows = append(a.rows, unwind.Row{Addr: a.here(), State: state})
	}
}

func (a *assembler) lowerStack(bytes int64) {
	a.MoveStack(-bytes)
	a.describe(a.state.Lowered(bytes))
}

// raiseStack undoes lowerStack, given the state before it.
func (a *assembler) raiseStack(bytes int64, before unwind.State) {
	a.MoveStack(bytes)
	a.describe(before)
}

// endFrame closes the unwind rules of the code that frame starts.
func (a *assembler) endFrame(frame unwind.Copy) error {
	frame.End, frame.Rows = a.here(), a.rows
	encoded, err := frame.Encode()
	a.frames = append(a.frames, encoded)
	return err
}

// context is a field of the thread's context.
func context(offset int64) x86.Mem {
	return x86.Mem{Segment: x86.GS, Base: x86.NoReg, Index: x86.NoReg, Disp: offset}
}

// contextArray is an element of an array in the thread's context.
func contextArray(offset int64, index x86.Reg, scale uint8) x86.Mem {
	if scale == 1 {
		return x86.Mem{Segment: x86.GS, Base: index, Index: x86.NoReg, Disp: offset}
	}
	return x86.Mem{Segment: x86.GS, Base: x86.NoReg, Index: index, Scale: scale, Disp: offset}
}

// threadPointer holds the base of fs, as the x86-64 TLS ABI requires.
var threadPointer = x86.Mem{Segment: x86.FS, Base: x86.NoReg, Index: x86.NoReg}
