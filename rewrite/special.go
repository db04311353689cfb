package rewrite

import (
	"hardrace/internal/x86"
	"hardrace/runtime/inject"
	"hardrace/vsa"
)

// This file has the probes of ordered moves, and of locked, masked and string
// instructions. Their routines preserve the flags.

func atomicTouch(inst *x86.Inst) touch { return touch{inst, int(inst.Mem.Size), locked} }

func (e *emitter) passOperand(live x86.RegSet, inst *x86.Inst) {
	l := e.borrow(live, inst.Mem.Regs())
	e.passAddress(l.take(), inst.Mem)
	l.giveBack()
}

func (e *emitter) passAtomic(live x86.RegSet, inst *x86.Inst) {
	if !testsBitByRegister(inst) {
		e.passOperand(live, inst)
		return
	}
	l := e.borrowWithFlags(live, inst.Reads&x86.GPRs)
	address := l.take()
	e.loadBitAddress(l, address, inst)
	e.pass(0, address)
	l.giveBack()
}

func (e *emitter) probeAtomic(live x86.RegSet, inst *x86.Inst) {
	e.passAtomic(live, inst)
	begin, _ := e.atomicRoutines(inst)
	e.overRedZone(func() { e.callRoutine(begin, atomicTouch(inst)) })
}

func (e *emitter) atomicRoutines(inst *x86.Inst) (begin, end int64) {
	switch inst.Op {
	case x86.ADD, x86.SUB, x86.INC, x86.DEC, x86.XADD:
		// Under a budget a window may open during the instruction, so its end is always recorded.
		if !e.hasTwin() {
			return e.layout.CountBegin, e.layout.CountEnd
		}
	}
	return e.layout.AtomicBegin, e.layout.AtomicEnd
}

// probeOrdered records a release. Of an acquire, it only leaves the address for probeAfter.
func (e *emitter) probeOrdered(live x86.RegSet, inst *x86.Inst) {
	e.passOperand(live, inst)
	if inst.Has(x86.Stores) {
		e.overRedZone(func() { e.callRoutine(e.layout.Publish, touchOf(inst)) })
	}
}

// probeOffer records what a store is about to leave, until the
// store has used up its share of the thread's offers.
func (e *emitter) probeOffer(live x86.RegSet, inst *x86.Inst, kind vsa.Offer) {
	l := e.borrowWithFlags(live, inst.Reads&x86.GPRs|inst.Mem.Regs())
	scratch, done := l.take(), e.newLabel()
	slot := int64(inst.Addr) % e.layout.OfferSlots
	e.RegMem(x86.Mov, 4, scratch, context(e.layout.Offers+4*slot))
	e.RegReg(x86.Test, 4, scratch, scratch)
	e.branch(x86.NoSign, e.later(func() {
		e.passAddress(scratch, l.mem(inst.Mem))
		switch source := inst.Operands[1]; {
		case kind == vsa.MayRaiseFlag:
			e.StoreImm(e.argument(1), inject.NoPointer)
		case source.IsGPR():
			e.pass(1, l.reg(source.Reg))
		default:
			e.StoreImm(e.argument(1), int32(inst.Imm))
		}
		e.StoreImm(e.argument(2), int32(slot))
		e.overRedZone(func() { e.callRoutine(e.layout.Offer, touchOf(inst)) })
		e.jump(done)
	}))
	e.bind(done)
	l.giveBack()
}

// probeAfter records what is known only once an instruction has run.
func (e *emitter) probeAfter(i int32) {
	switch inst := &e.f.Insts[i]; {
	case e.plan.Ordered[i] && !inst.Has(x86.Stores):
		e.overRedZone(func() { e.callRoutine(e.pollRoutine(inst, e.layout.Poll, e.layout.PollAnywhere), touchOf(inst)) })
	case inst.Has(x86.Locked):
		_, end := e.atomicRoutines(inst)
		e.overRedZone(func() { e.callRoutine(end, atomicTouch(inst)) })
	case inst.Has(x86.String) && inst.Has(x86.Repeats) && compares(inst):
		e.passStrings(e.layout.Scanned, inst)
	}
}

// Of the string instructions, only cmps and scas set flags.
func compares(inst *x86.Inst) bool { return inst.Writes&x86.Flags != 0 }

// stringTouches yields the pointers of a string instruction, and what it does through each.
func stringTouches(inst *x86.Inst) func(yield func(x86.Reg, touch) bool) {
	return func(yield func(x86.Reg, touch) bool) {
		t := touch{inst, int(inst.Mem.Size), read}
		if inst.Reads.Has(x86.RSI) && !yield(x86.RSI, t) {
			return
		}
		if !compares(inst) {
			t.kind = write
		}
		if inst.Reads.Has(x86.RDI) {
			yield(x86.RDI, t)
		}
	}
}

func (e *emitter) probeString(live x86.RegSet, inst *x86.Inst) {
	switch {
	case !inst.Has(x86.Repeats):
		for pointer, t := range stringTouches(inst) {
			e.probePlain(live, x86.At(pointer, 0), member{touch: t})
		}
	case compares(inst):
		e.RegMem(x86.MovTo, 8, x86.RCX, context(e.layout.Count))
	default:
		e.passStrings(e.layout.String, inst)
	}
}

func (e *emitter) passStrings(routine int64, inst *x86.Inst) {
	e.overRedZone(func() {
		e.pass(1, x86.RCX)
		for pointer, t := range stringTouches(inst) {
			e.pass(0, pointer)
			e.callRoutine(routine, t)
		}
	})
}

func (e *emitter) probeLanes(live x86.RegSet, inst *x86.Inst) {
	t, base := touchOf(inst), inst.Mem
	lanes := int32(base.Lanes) // struct lanes
	if inst.Has(x86.Gather) {
		indexSize := int32(4)
		if inst.Has(x86.WideIndex) {
			indexSize = 8
		}
		lanes |= indexSize<<8 | int32(base.Scale)<<16
		e.StoreVector(context(e.layout.Vector), base.Index, base.Mask >= x86.Opmask)
		base.Index = x86.NoReg
	} else {
		t.size /= max(int(base.Lanes), 1)
	}
	if inst.Has(x86.Packed) {
		lanes |= 1 << 24
	}
	l := e.borrow(live, base.Regs())
	scratch := l.take()
	e.passAddress(scratch, base)
	e.LaneMask(scratch, inst.Mem, t.size)
	e.pass(1, scratch)
	l.giveBack()
	e.StoreImm(e.argument(2), lanes)
	e.overRedZone(func() { e.callRoutine(e.layout.Lanes, t) })
}
