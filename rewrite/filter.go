package rewrite

import (
	"slices"

	"hardrace/internal/x86"
	"hardrace/runtime/inject"
)

// Only a thread's first touch of a byte since its last release can tell the
// detector anything, so a probe looks in the thread's filter inline, and calls
// the runtime only on a miss. runtime/inject/src/context.h has the tables.

// member is an access at an offset from its probe's address.
type member struct {
	touch
	offset int64
}

// window is accesses that lie close enough to be looked up in one mark.
type window struct {
	start, end int64
	members    []member
	bytes      [2]int32 // a bit for each byte from start that is read, and written
}

// widestWindow is as many bits as an immediate operand can give.
const widestWindow = 31

// windowsOf covers the members. One that is too wide has a window to itself,
// with no bits. A store that may be a release stays after all that came before it.
func windowsOf(members []member) []window {
	var windows []window
	for _, m := range members {
		first := 0
		if m.writes() == 1 && m.size <= 8 {
			first = max(len(windows)-1, 0)
		}
		at := slices.IndexFunc(windows[first:], func(w window) bool {
			return max(w.end, m.end())-min(w.start, m.offset) <= widestWindow
		})
		if at < 0 {
			at, windows = len(windows)-first, append(windows, window{start: m.offset, end: m.end()})
		}
		w := &windows[first+at]
		w.start, w.end, w.members = min(w.start, m.offset), max(w.end, m.end()), append(w.members, m)
	}
	for n := range windows {
		for _, m := range windows[n].members {
			if w := &windows[n]; m.size <= widestWindow {
				w.bytes[m.writes()] |= (1<<m.size - 1) << (m.offset - w.start)
			}
		}
	}
	return windows
}

func (m member) end() int64 { return m.offset + int64(m.size) }

func displaced(address x86.Mem, by int64) x86.Mem {
	address.Disp += by
	return address
}

// filter records those of the accesses that the thread has not made since its last release.
func (e *emitter) filter(l *loan, address x86.Mem, members []member) {
	regs := &scratchRegs{loan: l}
	_, fixed := address.Absolute()
	hasNoClass := func(m member) bool { _, ok := m.class(); return !ok }
	if fixed && !slices.ContainsFunc(members, hasNoClass) {
		for _, m := range members {
			e.filterFixed(regs.get(0), m.touch, displaced(address, m.offset))
		}
		return
	}
	address = e.flatten(l, address)
	for _, w := range windowsOf(members) {
		e.filterWindow(regs, w, displaced(address, w.start))
	}
}

func (e *emitter) filterFixed(scratch x86.Reg, t touch, address x86.Mem) {
	const spread = 37 // moves addresses that are a table's length apart to different slots
	class, _ := t.class()
	slots, element := uint64(e.layout.FixedSlots), uint64(address.Disp)>>class
	entry := context(e.layout.Fixed[class][t.writes()] + 8*int64((element+element/slots*spread)%slots))
	done := e.newLabel()
	e.loadAddress(scratch, address)
	e.RegMem(x86.Add, 8, scratch, context(e.layout.Epoch))
	e.RegMem(x86.Cmp, 8, scratch, entry)
	e.branch(x86.NotEqual, e.later(func() {
		e.RegMem(x86.MovTo, 8, scratch, entry)
		e.passAddress(scratch, address)
		e.overRedZone(func() { e.callRoutine(e.layout.Record[class], t) })
		e.jump(done)
	}))
	e.bind(done)
}

func (e *emitter) filterWindow(regs *scratchRegs, w window, address x86.Mem) {
	first, mark := w.members[0], regs.get(0)
	class, hasClass := first.class()
	if !hasClass && first.size > widestWindow {
		e.recordWindow(mark, w, address)
		return
	}
	bits, done := regs.get(1), e.newLabel()
	miss := e.later(func() {
		e.recordWindow(mark, w, address)
		e.jump(done)
	})
	test := func(reg x86.Reg, writes int) {
		e.RegMem(x86.Test, 8, reg, contextArray(e.layout.Marks+inject.Unseen[writes], mark, 1))
		e.branch(x86.NotEqual, miss)
	}
	bitsOfClass := func(class int) x86.Mem { return contextArray(e.layout.Bytes+8*inject.Granule*int64(class), bits, 8) }
	switch {
	case len(w.members) == 1 && hasClass:
		for offset := 0; offset < first.size; offset += inject.Granule {
			e.findMark(mark, bits, displaced(address, int64(offset)), miss)
			e.RegMem(x86.Mov, 8, bits, bitsOfClass(min(class, inject.MarkedClasses-1)))
			test(bits, first.writes())
		}
	case w.bytes[0] != 0 && w.bytes[1] != 0:
		spare := regs.get(2)
		e.findMark(mark, bits, address, miss)
		for writes, bytes := range w.bytes {
			e.MulMemImm(spare, bitsOfClass(0), bytes)
			test(spare, writes)
		}
	default:
		e.findMark(mark, bits, address, miss)
		e.MulMemImm(bits, bitsOfClass(0), w.bytes[first.writes()])
		test(bits, first.writes())
	}
	e.bind(done)
}

// findMark leaves the mark's place in its table in one register, and the
// address's offset in its granule in the other. A tag that matches cancels all
// of the address and the epoch but that offset.
func (e *emitter) findMark(mark, offset x86.Reg, address x86.Mem, miss label) {
	e.placeMark(mark, address)
	e.RegMem(x86.Mov, 8, offset, contextArray(e.layout.Marks, mark, 1))
	e.RegMem(x86.Add, 8, offset, context(e.layout.Epoch))
	if address.Index == x86.NoReg {
		address.Index, address.Scale = offset, 1
	} else {
		if address.Base != x86.NoReg {
			e.RegReg(x86.Add, 8, offset, address.Base)
		}
		address.Base = offset
	}
	e.RegMem(x86.Lea, 8, offset, address)
	e.CmpImm(offset, inject.Granule-1)
	e.branch(x86.Above, miss)
}

func (e *emitter) placeMark(mark x86.Reg, address x86.Mem) {
	e.RegMem(x86.Lea, 4, mark, address)
	e.RegMem(x86.And, 4, mark, context(e.layout.MarkMask))
}

// prefetchMark follows a program's prefetch, which would be wasted if its probes still had to wait.
func (e *emitter) prefetchMark(live x86.RegSet, inst *x86.Inst) {
	isPrefetch := inst.Op == x86.PREFETCHT0 || inst.Op == x86.PREFETCHT1 || inst.Op == x86.PREFETCHT2 || inst.Op == x86.PREFETCHW
	if !isPrefetch || e.module.options.Backend != Soft || inst.Mem.Segment != x86.Flat || inst.Mem.Regs() == 0 {
		return
	}
	l := e.borrowWithFlags(live, inst.Mem.Regs())
	mark := l.take()
	e.placeMark(mark, l.mem(inst.Mem))
	e.Prefetch(contextArray(e.layout.Marks, mark, 1))
	l.giveBack()
}

func (e *emitter) recordWindow(scratch x86.Reg, w window, address x86.Mem) {
	e.loadAddress(scratch, address)
	at := w.start
	pass := func(offset int64) {
		if offset != at {
			e.RegMem(x86.Lea, 8, scratch, x86.At(scratch, offset-at))
		}
		at = offset
		e.pass(0, scratch)
	}
	e.overRedZone(func() {
		for _, m := range w.members {
			pass(m.offset)
			switch class, ok := m.class(); {
			case ok && class < len(e.layout.Scatter) && m.kind == write && m.inst.Mem.Index != x86.NoReg:
				e.callRoutine(e.layout.Scatter[class], m.touch)
			case ok && class < inject.MarkedClasses:
				e.callRoutine(e.layout.Miss[class][m.writes()], m.touch)
			default:
				e.StoreImm(e.argument(1), int32(m.size))
				e.callRoutine(e.layout.Range, m.touch)
			}
		}
		if slices.ContainsFunc(w.members, func(m member) bool { return m.offset != w.start }) {
			pass(w.start)
			e.StoreImm(e.argument(1), w.bytes[0])
			e.StoreImm(e.argument(2), w.bytes[1])
			e.UnaryMem(x86.CallThru, 4, context(e.layout.Group))
		}
	})
}
