package rewrite

import (
	"math/bits"

	"hardrace/internal/x86"
	"hardrace/runtime/inject"
	"hardrace/vsa"
)

// touch is what a probe says about an access: struct hr_probe.
type touch struct {
	inst *x86.Inst
	size int
	kind touchKind
}

type touchKind byte

const (
	locked touchKind = iota
	read
	write
	update
)

const largestSize = 1 << (inject.Classes - 1)

func touchOf(inst *x86.Inst) touch {
	t := touch{inst: inst, size: int(inst.Mem.Size)}
	if inst.Has(x86.Loads) {
		t.kind |= read
	}
	if inst.Has(x86.Stores) {
		t.kind |= write
	}
	return t
}

func (t touch) tag() byte { return byte(min(max(t.size, 1), largestSize)-1) | byte(t.kind)<<6 }

// writes is 0 or 1, to index inject.Layout's pairs.
func (t touch) writes() int { return int(t.kind >> 1) }

// class returns the size class, if the access has one.
func (t touch) class() (int, bool) {
	return bits.TrailingZeros(uint(t.size)), bits.OnesCount(uint(t.size)) == 1 && t.size <= largestSize
}

func (e *emitter) probe(live x86.RegSet, probe vsa.Probe) {
	accesses := probe.Accesses
	inst, address := &e.f.Insts[accesses[0].Inst], accesses[0].Mem
	switch {
	case probe.Witness:
		e.witness(live, inst, address)
	case e.plan.Ordered[accesses[0].Inst]:
		e.probeOrdered(live, inst)
	case e.plan.IfChanged[accesses[0].Inst]:
		e.probeIfChanged(live, inst)
	case inst.Has(x86.String):
		e.probeString(live, inst)
	case inst.Has(x86.Locked):
		e.probeAtomic(live, inst)
	case inst.Has(x86.Masked):
		e.probeLanes(live, inst)
	default:
		members := make([]member, len(accesses))
		for i, access := range accesses {
			members[i] = member{touchOf(&e.f.Insts[access.Inst]), access.Mem.Disp - address.Disp}
		}
		if probe.MayRelease {
			e.probePlain(live, address, members...)
			return
		}
		e.either(func() { e.sendAccesses(live, address, members) }, func() { e.probePlain(live, address, members...) })
	}
}

// witness records an access every time, as if by the instruction's last byte.
func (e *emitter) witness(live x86.RegSet, inst *x86.Inst, address x86.Mem) {
	t := touchOf(inst)
	class, ok := t.class()
	if !ok {
		return
	}
	t.inst = &x86.Inst{Addr: inst.End() - 1}
	l := e.borrowWithFlags(live, address.Regs())
	e.passAddress(l.take(), l.mem(address))
	e.overRedZone(func() { e.callRoutine(e.layout.Record[class], t) })
	l.giveBack()
}

func (e *emitter) probePlain(live x86.RegSet, address x86.Mem, members ...member) {
	l := e.borrowWithFlags(live, address.Regs())
	e.filter(l, l.mem(address), members)
	l.giveBack()
}

func (e *emitter) probeIfChanged(live x86.RegSet, inst *x86.Inst) {
	l := e.borrowWithFlags(live, inst.Reads&x86.GPRs|inst.Mem.Regs())
	regs, address, same := &scratchRegs{loan: l}, l.mem(inst.Mem), e.newLabel()
	stored := regs.get(0)
	regs.get(1) // whatever is spilled must be so on both ways
	if source := inst.Operands[1]; source.IsGPR() {
		stored = l.reg(source.Reg)
	} else {
		e.MovImm(stored, inst.Imm)
	}
	e.RegMem(x86.Cmp, 8, stored, address)
	e.branch(x86.Equal, same)
	e.filterWindow(regs, windowsOf([]member{{touch: touchOf(inst)}})[0], address)
	e.bind(same)
	l.giveBack()
}

func (e *emitter) argument(index int64) x86.Mem { return context(e.layout.Args + 8*index) }

func (e *emitter) pass(index int64, reg x86.Reg) { e.RegMem(x86.MovTo, 8, reg, e.argument(index)) }

// passAddress makes an address the first argument, and leaves it in scratch.
func (e *emitter) passAddress(scratch x86.Reg, address x86.Mem) {
	e.loadAddress(scratch, address)
	e.pass(0, scratch)
}

func (e *emitter) callRoutine(routine int64, t touch) {
	e.UnaryMem(x86.CallThru, 4, context(routine))
	e.DataNop(t.tag())
	e.link(toOriginal, t.inst.Addr)
}

func (e *emitter) overRedZone(write func()) {
	if e.redZone == 0 {
		write()
		return
	}
	before := e.state
	e.lowerStack(e.redZone)
	write()
	e.raiseStack(e.redZone, before)
}

// flatten returns an address that has no segment and is not based on rip.
func (e *emitter) flatten(l *loan, address x86.Mem) x86.Mem {
	if address.Segment == x86.Flat && address.Regs() != 0 {
		return address
	}
	reg := l.take()
	e.loadAddress(reg, address)
	return x86.At(reg, 0)
}

// loadAddress leaves the flags alone. The address may not be made from reg.
func (e *emitter) loadAddress(reg x86.Reg, address x86.Mem) {
	switch {
	case address.Segment == x86.FS:
		e.RegMem(x86.Mov, 8, reg, threadPointer)
		if address.Base != x86.NoReg {
			e.RegMem(x86.Lea, 8, reg, x86.Mem{Base: address.Base, Index: reg, Scale: 1})
		}
		address.Segment, address.Base = x86.Flat, reg
		e.RegMem(x86.Lea, 8, reg, address)
	case address.Base == x86.RIP:
		e.RegMem(x86.Lea, 8, reg, ripRelative)
		e.link(toOriginal, uint64(address.Disp))
	case !fits32(address.Disp):
		e.MovImm(reg, address.Disp)
	default:
		e.RegMem(x86.Lea, 8, reg, address)
	}
}

func fits32(value int64) bool { return value == int64(int32(value)) }
