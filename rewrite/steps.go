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
	steps, crosses := e.edge(from, to).Steps, e.crossesLoopBorder(from, to)
	if len(steps) == 0 && !crosses {
		return
	}
	live := e.live.Before[e.f.Blocks[to].First]
	e.either(func() {
		e.sendSteps(live, steps)
		switch {
		case !crosses:
		case e.open[to]:
			e.send(x86.RSP, trace.WriteSite{Role: trace.LoopEntered})
		default:
			e.send(x86.RSP, trace.WriteSite{Role: trace.LoopLeft})
		}
	}, func() {
		regs := e.recordSteps(live, steps)
		if crosses {
			e.sayIfInLoop(regs.get(0), e.open[to])
		}
		regs.loan.giveBack()
	})
}

// recordSteps lets steps share a loan where they can, and leaves the last one open.
func (e *emitter) recordSteps(live x86.RegSet, steps []vsa.Step) *scratchRegs {
	for len(steps) > 0 {
		count := 0
		for count < len(steps) && e.sharesLoan(steps[count]) && leavesScratch(registersOf(steps[:count+1])) {
			count++
		}
		if count == 0 {
			e.recordAlone(live|registersOf(steps[1:]), steps[0])
			steps = steps[1:]
			continue
		}
		regs := &scratchRegs{loan: e.borrowWithFlags(live|registersOf(steps[count:]), registersOf(steps[:count]))}
		for _, step := range steps[:count] {
			e.recordWith(regs, step)
		}
		if steps = steps[count:]; len(steps) == 0 {
			return regs
		}
		regs.loan.giveBack()
	}
	return &scratchRegs{loan: e.borrow(live, 0)}
}

func (e *emitter) sharesLoan(step vsa.Step) bool {
	return step.Kind != vsa.Touch && (!isRange(step) || e.isSweep(step))
}

// leavesScratch reports whether, besides these, there are three registers to spill and one for the flags.
func leavesScratch(needed x86.RegSet) bool {
	left := 0
	for _, reg := range spillable {
		if !needed.Has(reg) {
			left++
		}
	}
	return left >= 4
}

func (e *emitter) recordWith(regs *scratchRegs, step vsa.Step) {
	switch step.Kind {
	case vsa.Save:
		e.save(regs, step)
	case vsa.Hold:
		e.holdRun(regs, step.Nest)
	case vsa.Empty:
		e.forget(regs.get(0), step.Nest, trackDistance)
	case vsa.Flush:
		e.recordRows(regs.get(0), step.Nest)
	default:
		e.sweep(regs, ascending(step))
	}
}

func (e *emitter) recordAlone(live x86.RegSet, step vsa.Step) {
	switch step.Kind {
	case vsa.Save:
		e.saveAlone(live, step)
	case vsa.Touch:
		e.evaluate(live, step.First, func(l *loan, value x86.Reg) {
			e.filter(l, x86.At(value, 0), []member{{touch: touchOf(&e.f.Insts[step.Inst])}})
		})
	case vsa.Hold:
		e.recordSteps(live, step.Nest.Steps).loan.giveBack()
	default:
		e.takeRange(live, step)
	}
}

func (e *emitter) save(regs *scratchRegs, step vsa.Step) {
	if terms := step.First.Terms; step.First.Const == 0 && len(terms) == 1 && isWholeRegister(terms[0]) && terms[0].Scale == 1 {
		e.RegMem(x86.MovTo, 8, regs.loan.reg(terms[0].Reg), e.slot(step.Slot))
		return
	}
	e.compute(regs, 0, step.First)
	e.RegMem(x86.MovTo, 8, regs.get(0), e.slot(step.Slot))
}

func (e *emitter) saveAlone(live x86.RegSet, step vsa.Step) {
	l := e.borrowWithFlags(live, registersOfValue(step.First))
	e.save(&scratchRegs{loan: l}, step)
	l.giveBack()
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
	// Plain registers come first, since two of them take one lea, and subtractions last.
	terms := slices.Clone(value.Terms)
	slices.SortStableFunc(terms, func(a, b vsa.Term) int { return cmp.Compare(termRank(a), termRank(b)) })
	for i := 0; i < len(terms); i++ {
		switch term := terms[i]; {
		case i == 0 && isWholeRegister(term) && term.Scale == 1:
			address := x86.At(l.reg(term.Reg), 0)
			if len(terms) > 1 && isIndex(terms[1]) {
				address.Index, address.Scale = l.reg(terms[1].Reg), uint8(terms[1].Scale)
				i++
			}
			add(address)
		case i == 0:
			e.loadTerm(l, sum, term)
		case isIndex(term):
			add(x86.Mem{Base: sum, Index: l.reg(term.Reg), Scale: uint8(term.Scale)})
		case isWholeRegister(term) && term.Scale == -1:
			e.RegReg(x86.Sub, 8, sum, l.reg(term.Reg))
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

func termRank(term vsa.Term) int {
	switch {
	case isWholeRegister(term) && term.Scale == 1:
		return 0
	case term.Scale == -1:
		return 2
	}
	return 1
}

func isWholeRegister(term vsa.Term) bool {
	return term.Source == vsa.InRegister && term.Extend == vsa.Whole
}

func isIndex(term vsa.Term) bool {
	return isWholeRegister(term) && term.Reg != x86.RSP && slices.Contains([]int64{1, 2, 4, 8}, term.Scale)
}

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
