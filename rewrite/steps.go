package rewrite

import (
	"cmp"
	"slices"

	"hardrace/internal/trace"
	"hardrace/internal/x86"
	"hardrace/vsa"
)

func isRange(step vsa.Step) bool { return step.Kind == vsa.Range || step.Kind == vsa.Walk }

// edge is zero if the plan has nothing to do there.
func (e *emitter) edge(from, to int32) vsa.Edge {
	i, found := slices.BinarySearchFunc(e.plan.Edges, vsa.Edge{From: from, To: to}, func(a, b vsa.Edge) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	if !found {
		return vsa.Edge{}
	}
	return e.plan.Edges[i]
}

func registersOf(steps []vsa.Step) (regs x86.RegSet) {
	for _, step := range steps {
		regs |= registersOfValue(step.First) | registersOfValue(step.End) | registersOfValue(step.By)
		if step.Kind == vsa.Hold {
			regs |= registersOf(step.Nest.Steps)
		}
	}
	return regs
}

func registersOfValue(value vsa.Value) (regs x86.RegSet) {
	for _, term := range value.Terms {
		if term.Source == vsa.InRegister || term.Source == vsa.InFrame {
			regs |= term.Reg.Set()
		}
	}
	return regs
}

// takeSteps does the plan's work on the way from one block to another.
func (e *emitter) takeSteps(from, to int32) {
	if e.plain {
		return
	}
	live := e.live.Before[e.f.Blocks[to].First]
	e.eachStep(live, e.edge(from, to).Steps, func(live x86.RegSet, step vsa.Step) {
		e.either(func() { e.sendStep(live, step) }, func() { e.recordStep(live, step) })
	})
	if e.crossesLoopBorder(from, to) {
		role := trace.LoopLeft
		if e.open[to] {
			role = trace.LoopEntered
		}
		e.either(func() { e.send(x86.RSP, trace.WriteSite{Role: role}) }, func() { e.sayIfInLoop(live, e.open[to]) })
	}
}

// eachStep takes each Save itself, and leaves the other steps to take.
func (e *emitter) eachStep(liveAfter x86.RegSet, steps []vsa.Step, take func(x86.RegSet, vsa.Step)) {
	for i, step := range steps {
		if live := liveAfter | registersOf(steps[i+1:]); step.Kind == vsa.Save {
			e.evaluate(live, step.First, func(_ *loan, value x86.Reg) { e.RegMem(x86.MovTo, 8, value, e.slot(step.Slot)) })
		} else {
			take(live, step)
		}
	}
}

func (e *emitter) recordStep(live x86.RegSet, step vsa.Step) {
	switch step.Kind {
	case vsa.Touch:
		e.evaluate(live, step.First, func(l *loan, value x86.Reg) {
			e.filter(l, x86.At(value, 0), []member{{touch: touchOf(&e.f.Insts[step.Inst])}})
		})
	case vsa.Hold:
		e.holdRun(live, step.Nest)
	case vsa.Empty:
		e.emptyNest(live, step.Nest)
	case vsa.Flush:
		e.flushNest(live, step.Nest)
	default:
		e.takeRange(live, step)
	}
}

func (e *emitter) slot(slot uint8) x86.Mem { return context(e.layout.Loops + 8*int64(slot)) }

// evaluate computes a value in a register that use may change, as it may the flags.
func (e *emitter) evaluate(live x86.RegSet, value vsa.Value, use func(*loan, x86.Reg)) {
	l := e.borrowWithFlags(live, registersOfValue(value))
	regs := &scratchRegs{loan: l}
	e.compute(regs, 0, value)
	l.release(registersOfValue(value), live)
	use(l, regs.get(0))
	l.giveBack()
}

// compute leaves a value in the scratch register of that index, and may change the next.
func (e *emitter) compute(regs *scratchRegs, index int, value vsa.Value) {
	l, sum, constant := regs.loan, regs.get(index), value.Const
	// An addition by lea takes the constant along.
	add := func(address x86.Mem) {
		if fits32(constant) {
			address.Disp, constant = constant, 0
		}
		e.RegMem(x86.Lea, 8, sum, address)
	}
	for i, term := range value.Terms {
		isRegister := term.Source == vsa.InRegister && term.Extend == vsa.Whole
		switch {
		case i == 0 && isRegister && term.Scale == 1:
			add(x86.At(l.reg(term.Reg), 0))
		case i == 0:
			e.loadTerm(l, sum, term)
		case isRegister && term.Reg != x86.RSP && isIndexScale(term.Scale):
			add(x86.Mem{Base: sum, Index: l.reg(term.Reg), Scale: uint8(term.Scale)})
		case term.Source == vsa.InSlot && term.Extend == vsa.Whole && term.Scale == -1:
			e.RegMem(x86.Sub, 8, sum, e.slot(term.Slot))
		default:
			e.loadTerm(l, regs.get(index+1), term)
			add(x86.Mem{Base: sum, Index: regs.get(index + 1), Scale: 1})
		}
	}
	switch {
	case len(value.Terms) == 0:
		e.MovImm(sum, constant)
	case !fits32(constant):
		e.MovImm(regs.get(index+1), constant)
		e.RegReg(x86.Add, 8, sum, regs.get(index+1))
	case constant != 0:
		add(x86.At(sum, 0))
	}
}

func isIndexScale(scale int64) bool { return scale == 1 || scale == 2 || scale == 4 || scale == 8 }

func (e *emitter) loadTerm(l *loan, reg x86.Reg, term vsa.Term) {
	op, width := x86.Mov, x86.Width(8)
	switch term.Extend {
	case vsa.Signed32:
		op = x86.MovSignDword
	case vsa.Unsigned32:
		width = 4
	case vsa.Whole:
	}
	switch term.Source {
	case vsa.InRegister:
		e.RegReg(op, width, reg, l.reg(term.Reg))
	case vsa.InFrame:
		e.RegMem(op, width, reg, x86.At(l.reg(term.Reg), int64(term.Disp)))
	case vsa.InSlot:
		e.RegMem(op, width, reg, e.slot(term.Slot))
	case vsa.LoadBase:
		e.loadAddress(reg, x86.At(x86.RIP, 0))
	case vsa.ThreadPointer:
		e.RegMem(x86.Mov, 8, reg, threadPointer)
	}
	switch {
	case term.Scale == 1:
	case fits32(term.Scale):
		e.MulImm(reg, reg, int32(term.Scale))
	default:
		e.RegMem(x86.MovTo, 8, reg, e.argument(1))
		e.MovImm(reg, term.Scale)
		e.RegMem(x86.Mul, 8, reg, e.argument(1))
	}
}
