package rewrite

import (
	"slices"
	"strings"

	"hardrace/internal/program"
	"hardrace/internal/x86"
	"hardrace/vsa"
	"hardrace/vsa/cfg"
)

// Under a budget a function has a second, quiet copy, which records only
// synchronisation. A thread crosses between the two at the starts of blocks.

// atomicWord is the aligned unit that can be changed under a running processor.
const atomicWord = 8

// returnsFromAfar knows the calls that a long jump or another fiber may come back to.
func returnsFromAfar(callee program.Callee) bool {
	name := callee.Import
	if callee.Entry != nil {
		name = callee.Entry.Name
	}
	return strings.HasSuffix(name, "setjmp") || name == "getcontext" || name == "swapcontext"
}

func (e *emitter) hasTwin() bool { return e.module.options.Budget > 0 && !e.plain }

// traces reports whether plain accesses and calls are recorded.
func (e *emitter) traces() bool { return !e.plain && !e.quiet }

func (e *emitter) jumpToTwin(b int32) {
	e.Jump32()
	kind := toQuietBlock
	if e.quiet {
		kind = toTracedBlock
	}
	e.link(kind, within(e.f, b))
}

// isSpot reports whether the traced copy of a block would record more than the quiet one.
func (e *emitter) isSpot(b int32) bool {
	block := &e.f.Blocks[b]
	for i := block.First; i < block.Limit; i++ {
		inst, rule := &e.f.Insts[i], e.plan.Rules[i]
		if rule == vsa.Traced || rule == vsa.Grouped || isIrregular(inst, rule) || e.plan.Offers[i] != 0 {
			return true
		}
	}
	last := e.f.Last(b)
	return last.Flow != x86.Next && last.Flow != x86.Return && e.module.isWrapped(e.module.program.Callee(last))
}

// plainMoves says whether a block has loads or stores that quiet code does not record, and that might synchronise.
func (e *emitter) plainMoves(b int32) (kind touchKind) {
	for i := e.f.Blocks[b].First; i < e.f.Blocks[b].Limit; i++ {
		inst, rule := &e.f.Insts[i], e.plan.Rules[i]
		if t := touchOf(inst); (rule == vsa.Traced || rule == vsa.Grouped) && !e.plan.Ordered[i] && vsa.IsPlain(inst) && t.size <= atomicWord && t.kind != update {
			kind |= t.kind
		}
	}
	return kind
}

// tickKind is what a quiet block does with the thread's countdown.
type tickKind uint8

const (
	looks tickKind = 1 + iota // in case a burst is to go on here, after a loop
	counts
)

// findTicks has the outermost loop of each nest count its turns, unless it is
// inside a recursion, or its turns may be so short that counting would show and a caller can count instead.
func (e *emitter) findTicks() {
	const smallest = 32
	e.ticks = map[int32]tickKind{}
	graph := cfg.Of(e.module.program, e.f)
	if graph == nil || slices.Contains(e.f.Callers(), e.f) {
		return
	}
	calls := func(loop *cfg.Loop) bool {
		return slices.ContainsFunc(loop.Blocks, func(b int32) bool { return e.f.Last(b) != nil && e.f.Last(b).IsCall() })
	}
	for _, outer := range graph.Loops {
		if outer.Parent != nil {
			continue
		}
		size, ending := int32(0), []*cfg.Loop{outer}
		for _, b := range outer.Blocks {
			size += e.f.Blocks[b].Limit - e.f.Blocks[b].First
		}
		isDeep := slices.ContainsFunc(outer.Inner, func(inner *cfg.Loop) bool { return inner.Inner != nil })
		if calls(outer) {
			ending = append(ending, outer.Inner...)
		}
		for _, loop := range ending {
			for _, exit := range graph.Exits(loop) {
				e.ticks[exit.To] = max(e.ticks[exit.To], looks)
			}
		}
		if calls(outer) || isDeep || len(e.f.Callers()) == 0 && (size >= smallest || outer.Inner != nil) {
			e.ticks[outer.Header] = counts
		}
	}
}

// beginQuietBlock binds a block's label, and follows it with its tick and its spot.
func (e *emitter) beginQuietBlock(b int32) {
	first, isSpot := e.f.Blocks[b].First, e.isSpot(b)
	ticks := e.ticks[b] != 0 && (isSpot || e.f.Last(b).Flow != x86.Return) && e.live.Before[first]&x86.Flags == 0
	if isSpot && !ticks {
		e.fitJumpInWord()
	}
	e.bind(label(b))
	if ticks {
		e.tick(b)
	}
	if !isSpot {
		return
	}
	e.fitJumpInWord()
	e.spots = append(e.spots, e.here())
	size := 0
	for _, inst := range e.f.Insts[first:e.f.Blocks[b].Limit] {
		if !isDropped(&inst) {
			size += int(inst.Len)
		}
		if inst.Flow == x86.Jump || inst.Flow == x86.Branch {
			size = jumpSize
		}
	}
	// Nothing may jump or return into the middle of the spot's jump.
	e.Nop(max(jumpSize-size, 0))
}

func (e *emitter) fitJumpInWord() {
	if e.here()%atomicWord+jumpSize > atomicWord {
		e.Align(atomicWord)
	}
}

func (e *emitter) tick(b int32) {
	counted := e.newLabel()
	if e.ticks[b] == counts {
		e.UnaryMem(x86.Dec, 4, context(e.layout.Countdown))
	} else {
		const highestByte = 3
		e.TestBool(context(e.layout.Countdown + highestByte))
	}
	e.branch(x86.Sign, e.later(func() { e.callTick(x86.NotEqual, counted, b) }))
	e.bind(counted)
}

// callTick goes on at stay if the thread's being quiet then compares so with 0, and else in the twin.
func (e *emitter) callTick(stays x86.Cond, stay label, b int32) {
	e.overRedZone(func() {
		e.UnaryMem(x86.CallThru, 4, context(e.layout.Tick))
		e.noteCall(nil)
	})
	e.TestBool(context(e.layout.Quiet))
	e.branch(stays, stay)
	e.jumpToTwin(b)
}

// beginTracedBlock binds a block's label. A check follows wherever a thread could otherwise stay
// traced for long, or may have gone quiet in a call. The block's spot leads in past the check.
func (e *emitter) beginTracedBlock(b int32) {
	block := &e.f.Blocks[b]
	e.bind(label(b))
	body := e.newLabel()
	followsCall := slices.ContainsFunc(block.Preds, func(from int32) bool { return from < b && e.f.Last(from).IsCall() })
	if e.entryOf(b) >= 0 || e.closesCycle(b) || followsCall {
		l := e.borrowWithFlags(e.live.Before[block.First], 0)
		e.UnaryMem(x86.Dec, 4, context(e.layout.Checks))
		e.branch(x86.Sign, e.later(func() {
			l.giveBack()
			if followsCall && l.isFree() {
				e.callTick(x86.Equal, body, b)
				return
			}
			e.goQuiet()
			e.jumpToTwin(b)
		}))
		l.giveBack()
	}
	e.bind(body)
	if !e.isSpot(b) {
		return
	}
	e.later(func() {
		spot := within(e.f, int32(len(e.spots)))
		e.spots = append(e.spots, e.here())
		e.overRedZone(func() {
			e.UnaryMem(x86.CallThru, 4, context(e.layout.Spot))
			e.noteCall(nil)
			e.DataNop(touch{kind: e.plainMoves(b)}.tag())
			e.link(toSpot, spot)
		})
		e.jump(body)
	})
}

func (e *emitter) goQuiet() {
	e.overRedZone(func() { e.UnaryMem(x86.CallThru, 4, context(e.layout.GoQuiet)) })
}

// checkExit precedes a block's last instruction. Code that was not rewritten may return to quiet code.
func (e *emitter) checkExit(b int32) {
	last := e.f.Last(b)
	callee, leaves := e.module.program.Exit(e.f, b)
	switch {
	case last.Flow != x86.Return && (!leaves || callee.Entry != nil && e.module.hasQuietCopy(callee.Entry) || e.isWrappedTailCall(last)):
	case slices.ContainsFunc(e.f.Insts[e.f.Blocks[b].First:e.f.Blocks[b].Limit], switchesStacks):
		e.goQuiet()
	default:
		e.goQuietIfOutermost(e.live.Before[e.f.Blocks[b].Limit-1])
	}
}

func (e *emitter) goQuietIfOutermost(live x86.RegSet) {
	l, done := e.borrowWithFlags(live, 0), e.newLabel()
	top := l.take()
	e.RegMem(x86.MovZeroWord, 4, top, context(e.layout.Top))
	e.RegReg(x86.Test, 4, top, top)
	e.branch(x86.Equal, e.later(func() {
		e.goQuiet()
		e.jump(done)
	}))
	e.bind(done)
	l.giveBack()
}

// enterQuietly is the check of an old entry. It goes on to the copy that the thread is in.
func (e *emitter) enterQuietly(b int32, index int) {
	live := e.live.Before[e.f.Blocks[b].First]
	isInline := e.f.Entries[index].Taken && live&(x86.R11.Set()|x86.Flags) == 0
	slowly := e.later(func() {
		if !isInline {
			e.entries[index].checked = e.here()
		}
		e.Call32()
		e.link(toEnter, 0)
		l, isTraced := e.borrowWithFlags(live, 0), e.newLabel()
		e.TestBool(context(e.layout.Quiet))
		e.branch(x86.Equal, isTraced)
		l.giveBack()
		e.jump(label(b))
		e.bind(isTraced)
		l.giveBack()
		e.jumpToTwin(b)
	})
	if isInline {
		e.checkContext(x86.R11, e.layout.QuietOwner, slowly)
		e.fitJumpInWord()
	}
}

// skipStub writes quiet code's call of a PLT stub, or jump to one, as one to where the stub
// leads. That makes up for the jump that a wrapper or an old entry adds.
func (e *emitter) skipStub(inst *x86.Inst, through x86.Unary, direct func()) bool {
	if !e.quiet || inst.Flow == x86.IndirectCall || inst.Flow == x86.IndirectJump {
		return false
	}
	slot, ok := e.module.program.SlotOf(inst.Target())
	if !ok || e.module.file.IsStatic() {
		return false
	}
	if name := e.module.program.Callee(inst).Import; e.module.exportsWrapper(name) && e.module.program.IfuncStubs()[inst.Target()] == 0 {
		direct()
		e.link(toRuntime, e.module.runtime.Wrappers[name])
	} else {
		e.UnaryMem(through, 4, ripRelative)
		e.link(toOriginal, slot)
	}
	return true
}

// copyQuietly copies an instruction that is no call or jump, and records it if it synchronises.
func (e *emitter) copyQuietly(i int32) {
	inst := &e.f.Insts[i]
	call := func(routine int64, t touch) { e.overRedZone(func() { e.callRoutine(routine, t) }) }
	switch {
	case e.plan.Rules[i] != vsa.Traced || !e.plan.Ordered[i] && !inst.Has(x86.Locked):
		e.copyBytes(inst)
	case !e.plan.Ordered[i]:
		e.passAtomic(e.live.Before[i], inst)
		call(e.layout.QuietAtomicBegin, atomicTouch(inst))
		e.copyBytes(inst)
		call(e.layout.QuietAtomicEnd, atomicTouch(inst))
	case inst.Has(x86.Stores):
		e.passOperand(e.live.Before[i], inst)
		call(e.layout.QuietPublish, touchOf(inst))
		e.copyBytes(inst)
	default:
		e.passOperand(e.live.Before[i], inst)
		e.copyBytes(inst)
		call(e.pollRoutine(inst, e.layout.QuietPoll, e.layout.QuietPollAnywhere), touchOf(inst))
	}
}

// pollRoutine chooses by where a poll looks. Only of a global flag are all stores known, and so recorded in quiet code too.
func (e *emitter) pollRoutine(poll *x86.Inst, usual, anywhere int64) int64 {
	if _, isGlobal := poll.Mem.Absolute(); e.hasTwin() && !isGlobal {
		return anywhere
	}
	return usual
}
