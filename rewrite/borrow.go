package rewrite

import (
	"hardrace/internal/x86"
	"hardrace/vsa"
)

// loan is the registers that a piece of added code has taken from the program.
type loan struct {
	e       *emitter
	live    x86.RegSet
	off     x86.RegSet // may not be taken, even by spilling
	spilled []x86.Reg
	// While holdsFlags, the flags are in ax, and the program's rax is in raxIn
	// if it is needed.
	holdsFlags bool
	raxIn      x86.Reg
}

// Unwind rules may speak of the other registers.
var spillable = [...]x86.Reg{x86.R11, x86.R10, x86.R9, x86.R8, x86.RSI, x86.RDI, x86.RDX, x86.RCX}

// borrow starts code that reads the registers in needed, and leaves the flags alone.
func (e *emitter) borrow(live, needed x86.RegSet) *loan {
	return &loan{e: e, live: live | needed, off: needed | x86.RSP.Set() | x86.RBP.Set(), raxIn: x86.NoReg}
}

// borrowWithFlags starts code that also changes the flags.
func (e *emitter) borrowWithFlags(live, needed x86.RegSet) *loan {
	l := e.borrow(live, needed)
	if live&x86.Flags == 0 {
		return l
	}
	l.holdsFlags = true
	l.off |= x86.RAX.Set()
	if l.live.Has(x86.RAX) {
		l.raxIn = l.take()
		e.RegReg(x86.Mov, 8, l.raxIn, x86.RAX)
	}
	e.FlagsToAX()
	return l
}

// take returns a dead register, or else spills one. At most six may be taken.
func (l *loan) take() x86.Reg {
	for reg := range (x86.GPRs &^ l.live &^ l.off).All {
		l.off |= reg.Set()
		return reg
	}
	// Taking turns keeps any one value from going through memory again and again.
	for {
		l.e.nextSpill++
		if reg := spillable[l.e.nextSpill%len(spillable)]; !l.off.Has(reg) {
			l.e.RegMem(x86.MovTo, 8, reg, l.spillSlot(len(l.spilled)))
			l.spilled = append(l.spilled, reg)
			l.off |= reg.Set()
			return reg
		}
	}
}

// release says that registers are no longer needed, unless they are live.
func (l *loan) release(regs, live x86.RegSet) {
	regs &^= x86.RSP.Set() | x86.RBP.Set()
	if l.holdsFlags {
		regs &^= x86.RAX.Set()
	}
	l.live &^= regs &^ live
	l.off &^= regs
}

func (l *loan) spillSlot(index int) x86.Mem { return context(l.e.layout.Spills + 8*int64(index)) }

// isFree reports whether giveBack has nothing to do.
func (l *loan) isFree() bool { return !l.holdsFlags && l.spilled == nil }

func (l *loan) giveBack() {
	if l.holdsFlags {
		l.e.FlagsFromAX()
	}
	if l.raxIn != x86.NoReg {
		l.e.RegReg(x86.Mov, 8, x86.RAX, l.raxIn)
	}
	for i, reg := range l.spilled {
		l.e.RegMem(x86.Mov, 8, reg, l.spillSlot(i))
	}
}

// reg returns where the program's value of a register is.
func (l *loan) reg(reg x86.Reg) x86.Reg {
	if reg == x86.RAX && l.raxIn != x86.NoReg {
		return l.raxIn
	}
	return reg
}

func (l *loan) mem(m x86.Mem) x86.Mem {
	m.Base, m.Index = l.reg(m.Base), l.reg(m.Index)
	return m
}

// scratchRegs are the registers of one probe, taken as they are needed.
type scratchRegs struct {
	loan *loan
	regs []x86.Reg
}

func (r *scratchRegs) get(index int) x86.Reg {
	for len(r.regs) <= index {
		r.regs = append(r.regs, r.loan.take())
	}
	return r.regs[index]
}

// keepPlannedRegisters makes live whatever the plan reads, although the program
// may have no further use for it.
func (e *emitter) keepPlannedRegisters() {
	for _, probe := range e.plan.Probes {
		if regs := probe.Accesses[0].Mem.Regs() &^ e.live.Before[probe.Before]; regs != 0 {
			e.live.Before[probe.Before] |= regs
			e.keepUpTo(e.f.BlockOf(int(probe.Before)), probe.Before, regs)
		}
	}
	for _, edge := range e.plan.Edges {
		regs := registersOf(edge.Steps) &^ e.live.Leaving[edge.From]
		e.live.Leaving[edge.From] |= regs
		e.keepUpTo(edge.From, e.f.Blocks[edge.From].Limit, regs)
	}
}

// keepUpTo makes registers live on every path to an instruction of a block.
func (e *emitter) keepUpTo(b, limit int32, regs x86.RegSet) {
	for i := limit - 1; i >= e.f.Blocks[b].First && regs != 0; i-- {
		regs &^= e.f.Insts[i].Kills | e.live.Before[i]
		e.live.Before[i] |= regs
	}
	for _, pred := range e.f.Blocks[b].Preds {
		if fresh := regs &^ e.live.Leaving[pred]; fresh != 0 {
			e.live.Leaving[pred] |= fresh
			e.keepUpTo(pred, e.f.Blocks[pred].Limit, fresh)
		}
	}
}

// hoisted moves probes up to where the flags are dead, keeping their order.
func (e *emitter) hoisted(probes []vsa.Probe) []vsa.Probe {
	const furthest = 12
	moved := make([]vsa.Probe, len(probes))
	var previous int32
	for p, probe := range probes {
		if e.live.Before[probe.Before]&x86.Flags != 0 && !e.plan.Ordered[probe.Before] && !e.plan.IfChanged[probe.Before] && isPlain(&e.f.Insts[probe.Accesses[0].Inst]) {
			lowest := max(previous, probe.Before-furthest, e.f.Blocks[e.f.BlockOf(int(probe.Before))].First)
			for i := probe.Before - 1; i >= lowest && e.plan.Offers[i] == 0 && mayPass(&e.f.Insts[i], probe.Accesses[0].Mem); i-- {
				if e.live.Before[i]&x86.Flags == 0 {
					probe.Before = i
					break
				}
			}
		}
		moved[p], previous = probe, probe.Before
		if e.plan.Ordered[probe.Accesses[0].Inst] {
			previous++ // what follows an acquire is recorded after it
		}
	}
	return moved
}

func isPlain(inst *x86.Inst) bool { return !inst.Has(x86.Locked | x86.Masked | x86.String) }

func mayPass(inst *x86.Inst, address x86.Mem) bool {
	return inst.Writes&address.Regs() == 0 && isPlain(inst) && inst.Op != x86.SYSCALL && inst.Op != x86.INT
}
