package rewrite

import (
	"hardrace/internal/trace"
	"hardrace/internal/unwind"
	"hardrace/internal/x86"
)

// Call stacks come from a shadow stack that call sites keep, so that a leaf
// function pays nothing and a frame names the call in the original code.

func (e *emitter) copyCall(b, i int32) {
	inst := &e.f.Insts[i]
	callee, conduct := e.module.program.Callee(inst), silent
	if !e.plain {
		conduct = e.module.conductOf(callee)
	}
	switch {
	case conduct == silent:
		e.writeCall(inst)
	case e.quiet:
		e.writeCall(inst)
		e.noteCall(inst)
		if returnsFromAfar(callee) {
			e.goQuiet()
		}
	default:
		e.pushFrame(e.live.Before[i], inst)
		e.writeCall(inst)
		e.noteCall(inst)
		e.popFrame(e.live.Leaving[b], conduct)
	}
}

// writeCall encodes a call to wherever a call or jump goes.
func (e *emitter) writeCall(inst *x86.Inst) {
	entry := e.module.program.Callee(inst).Entry
	switch {
	case e.skipStub(inst, x86.CallThru, e.Call32):
	case entry != nil:
		e.Call32()
		e.linkCode(entry.Addr)
	case inst.Flow == x86.IndirectCall:
		e.copyBytes(inst)
	case inst.Flow == x86.IndirectJump:
		e.UnaryMem(x86.CallThru, 4, ripRelative)
		e.link(toOriginal, uint64(inst.Mem.Disp))
	default:
		e.Call32()
		e.linkCode(inst.Target())
	}
	e.noteReturn(inst)
}

func (e *emitter) pushFrame(live x86.RegSet, call *x86.Inst) {
	e.either(func() { e.send(x86.RSP, trace.WriteSite{Role: trace.Calling, Place: call.Addr}) }, func() { e.pushShadowFrame(live, call) })
}

func (e *emitter) popFrame(live x86.RegSet, callee conduct) {
	e.either(e.sendReturn, func() { e.popShadowFrame(live, callee) })
}

func (e *emitter) sendReturn() { e.send(x86.RSP, trace.WriteSite{Role: trace.Returned}) }

func (e *emitter) pushShadowFrame(live x86.RegSet, call *x86.Inst) {
	l := e.borrow(live, 0)
	top, place := l.take(), l.take()
	e.RegMem(x86.MovZeroWord, 4, top, context(e.layout.Top))
	e.loadAddress(place, x86.At(x86.RIP, int64(call.Addr)))
	e.RegMem(x86.MovTo, 8, place, contextArray(e.layout.FrameCalls+8, top, 8))
	e.RegMem(x86.MovTo, 8, x86.RSP, contextArray(e.layout.FrameStacks+8, top, 8))
	e.RegMem(x86.Lea, 4, top, x86.At(top, 1))
	e.RegMem(x86.MovTo, 2, top, context(e.layout.Top))
	l.giveBack()
}

func (e *emitter) popShadowFrame(live x86.RegSet, callee conduct) {
	l := e.borrowWithFlags(live, 0)
	done := e.newLabel()
	if callee == unruly {
		top := l.take()
		e.RegMem(x86.MovZeroWord, 4, top, context(e.layout.Top))
		e.RegMem(x86.Cmp, 8, x86.RSP, contextArray(e.layout.FrameStacks, top, 8))
		e.branch(x86.NotEqual, e.later(func() {
			e.dropStaleFrames()
			e.jump(done)
		}))
	}
	e.UnaryMem(x86.Dec, 2, context(e.layout.Top))
	e.bind(done)
	l.giveBack()
}

func (e *emitter) dropStaleFrames() {
	e.pass(0, x86.RSP)
	e.overRedZone(func() { e.UnaryMem(x86.CallThru, 4, context(e.layout.Unwound)) })
}

// isWrappedTailCall reports whether a jump leads to a wrapper. What that
// records belongs to this function, which must therefore stay on the stack.
func (e *emitter) isWrappedTailCall(inst *x86.Inst) bool {
	atEntry := e.part.FDE == nil || e.state.CFA == unwind.EntryState().CFA
	return e.traces() && atEntry && e.module.isWrapped(e.module.program.Callee(inst))
}

// callAndReturn stands in for such a jump. The wrapper has no arguments on the stack.
func (e *emitter) callAndReturn(inst *x86.Inst) {
	const alignment = 8
	start, before := e.here(), e.state
	e.lowerStack(alignment)
	e.pushFrame(x86.Arguments|x86.CalleeSaved, inst)
	e.writeCall(inst)
	e.popFrame(x86.GPRs, orderly)
	if e.hasTwin() {
		e.goQuietIfOutermost(x86.GPRs)
	}
	e.raiseStack(alignment, before)
	e.Ret()
	if e.part.LSDA != nil {
		e.addSite(start, unwind.CallSite{})
	}
}
