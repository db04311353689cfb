package rewrite

import (
	"math"
	"slices"

	"hardrace/internal/x86"
	"hardrace/runtime/inject"
	"hardrace/vsa"
)

// A loop's accesses are recorded when it ends. In case it never does, the trace
// says while a thread is inside one.

// takeRange records a run of a loop that is not a sweep. It computes one value at
// a time, so that there is always a register left to spill.
func (e *emitter) takeRange(live x86.RegSet, step vsa.Step) {
	t, needed := touchOf(&e.f.Insts[step.Inst]), registersOfValue(step.First)|registersOfValue(step.End)
	if step.Kind == vsa.Walk {
		e.evaluate(live|needed, step.By, func(_ *loan, stride x86.Reg) { e.pass(3, stride) })
	}
	e.evaluate(live|needed, step.First, func(_ *loan, first x86.Reg) { e.pass(0, first) })
	e.evaluate(live, step.End, func(_ *loan, end x86.Reg) {
		e.RegMem(x86.Sub, 8, end, e.argument(0))
		if step.Kind == vsa.Walk {
			e.callLoop(e.layout.Walk, end, 0, t)
			return
		}
		if step.Stride < 0 {
			e.Neg(end)
		}
		e.callLoop(e.layout.Loop, end, step.Stride, t)
	})
}

func (e *emitter) isSweep(step vsa.Step) bool {
	_, ok := patternOf(ascending(step), touchOf(&e.f.Insts[step.Inst]))
	return ok
}

// ascending returns a step that makes the same accesses, from the lowest up.
func ascending(step vsa.Step) vsa.Step {
	if step.Stride < 0 {
		step.First, step.End, step.Stride = step.End, step.First, -step.Stride
		step.First.Const += int64(step.Stride)
		step.End.Const += int64(step.Stride)
	}
	return step
}

// patternOf has a bit for each byte of a granule that a loop touches, if those
// are the same in every granule.
func patternOf(step vsa.Step, t touch) (pattern uint32, ok bool) {
	if step.Kind != vsa.Range || int(step.Stride) < max(t.size, 1) || inject.Granule%step.Stride != 0 {
		return 0, false
	}
	for at := int32(0); at < inject.Granule; at += step.Stride {
		pattern |= uint32(1<<t.size-1) << at
	}
	return pattern, true
}

// sweep looks up a run that fits one mark inline, since most runs are short.
func (e *emitter) sweep(regs *scratchRegs, step vsa.Step) {
	t, distance, done := touchOf(&e.f.Insts[step.Inst]), step.Distance(), e.newLabel()
	pattern, _ := patternOf(step, t)
	call := e.later(func() {
		e.compute(regs, 0, step.First)
		e.pass(0, regs.get(0))
		e.MovImm(regs.get(0), int64(pattern))
		e.pass(3, regs.get(0))
		e.compute(regs, 0, distance)
		e.callLoop(e.layout.Sweep[t.writes()], regs.get(0), step.Stride, t)
		e.jump(done)
	})
	var bytes, mark x86.Reg
	if distance.Terms == nil && distance.Const <= widestWindow {
		bytes, mark = e.findRunMark(regs, 0, step.First, call)
		e.MulMemImm(bytes, contextArray(e.layout.Bytes, bytes, 8), int32(pattern&(1<<distance.Const-1)))
	} else {
		length := regs.get(0)
		regs.get(2) // whatever is spilled must be so on every way
		e.compute(regs, 0, distance)
		e.CmpImm(length, inject.Granule)
		e.branch(x86.Above, e.later(func() {
			e.findRun(regs, step.First, shapeOf(step.Stride, t), call)
			e.jump(done)
		}))
		e.RegMem(x86.Mov, 8, length, contextArray(e.layout.Prefixes, length, 8))
		if pattern != math.MaxUint32 {
			e.AndImm(length, int32(pattern))
		}
		bytes, mark = e.findRunMark(regs, 1, step.First, call)
		e.RegMem(x86.Mov, 8, bytes, contextArray(e.layout.Bytes, bytes, 8))
		e.RegReg(x86.Mul, 8, bytes, length)
	}
	e.RegMem(x86.Test, 8, bytes, contextArray(e.layout.Marks+inject.Unseen[t.writes()], mark, 1))
	e.branch(x86.NotEqual, call)
	e.bind(done)
}

// findRunMark finds the mark of bytes for an address, and its offset in the granule. It uses
// the scratch register of that index, and the next.
func (e *emitter) findRunMark(regs *scratchRegs, index int, first vsa.Value, miss label) (offset, mark x86.Reg) {
	offset, mark = regs.get(index), regs.get(index+1)
	e.compute(regs, index, first)
	e.RegMem(x86.Mov, 4, mark, context(e.layout.MarkMask))
	e.RegReg(x86.And, 4, mark, offset)
	e.RegMem(x86.Add, 8, offset, context(e.layout.Epoch))
	e.RegMem(x86.Add, 8, offset, contextArray(e.layout.Marks, mark, 1))
	e.CmpImm(offset, inject.Granule-1)
	e.branch(x86.Above, miss)
	return offset, mark
}

// findRun looks up a long run as the routine `loop` would. The first scratch register has its distance.
func (e *emitter) findRun(regs *scratchRegs, first vsa.Value, shape int32, miss label) {
	distance, word, slot := regs.get(0), regs.get(1), regs.get(2)
	run := func(field int64) x86.Mem { return contextArray(e.layout.Runs+field, slot, 2) }
	e.compute(regs, 1, first)
	e.RegMem(x86.Lea, 4, slot, x86.At(word, int64(uint32(shape)*inject.ShapeHash>>8)))
	e.AndImm(slot, int32(e.layout.RunCount-1)*8)
	e.RegMem(x86.Add, 8, word, context(e.layout.RunEpoch))
	e.RegMem(x86.Cmp, 8, word, run(0))
	e.branch(x86.NotEqual, miss)
	e.MovImm(word, int64(shape)<<32)
	e.RegReg(x86.Add, 8, word, distance)
	e.RegMem(x86.Cmp, 8, word, run(8))
	e.branch(x86.NotEqual, miss)
}

// shapeOf is that of a struct hr_run.
func shapeOf(stride int32, t touch) int32 {
	return stride<<7 | int32(t.tag()&63)<<1 | int32(t.writes())
}

// callLoop passes a run's distance and shape to a routine that has its other arguments.
func (e *emitter) callLoop(routine int64, distance x86.Reg, stride int32, t touch) {
	e.pass(1, distance)
	e.StoreImm(e.argument(2), shapeOf(stride, t))
	e.overRedZone(func() { e.callRoutine(routine, t) })
}

// findOpenBlocks marks the blocks in which accesses may have been made that an
// edge has yet to record.
func (e *emitter) findOpenBlocks() {
	if !slices.ContainsFunc(e.plan.Edges, func(edge vsa.Edge) bool { return edge.Opens != 0 }) {
		return
	}
	e.open = make([]bool, len(e.f.Blocks))
	seen := make([]bool, len(e.f.Blocks))
	type visit struct{ block, depth int32 }
	var work []visit
	for _, entry := range e.f.Entries {
		work = append(work, visit{entry.Block, 0})
	}
	for ; len(work) > 0; work = work[1:] {
		if at := work[0]; !seen[at.block] {
			seen[at.block], e.open[at.block] = true, at.depth > 0
			for _, next := range e.f.Blocks[at.block].Succs {
				work = append(work, visit{next, at.depth + e.edge(at.block, next).Opens})
			}
		}
	}
}

func (e *emitter) crossesLoopBorder(from, to int32) bool {
	return e.open != nil && e.open[from] != e.open[to]
}

func (e *emitter) sayIfInLoop(place x86.Reg, inside bool) {
	e.RegMem(x86.Mov, 8, place, context(e.layout.InLoopPlace))
	e.StoreBool(contextArray(e.layout.InLoop, place, 1), inside)
}
