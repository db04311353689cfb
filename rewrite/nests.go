package rewrite

import (
	"slices"

	"hardrace/internal/x86"
	"hardrace/runtime/inject"
	"hardrace/vsa"
)

// The slots of a track, which are a struct track of the runtime's nest.c.
const (
	trackLast = iota
	trackPitch
	trackDistance
	trackBy
)

// track is the accesses of a nest that move together. The first stands for all.
type track struct {
	vsa.Step
	saves []vsa.Step // needed by its End
}

func tracksOf(nest *vsa.Nest) (tracks []track) {
	from := 0
	for n, step := range nest.Steps {
		if step.Kind == vsa.Save {
			continue
		}
		if !slices.ContainsFunc(tracks, func(t track) bool { return t.Slot == step.Slot }) {
			tracks = append(tracks, track{step, nest.Steps[from:n]})
		}
		from = n + 1
	}
	return tracks
}

// forget drops the rows of a nest, and makes a field match no run.
func (e *emitter) forget(scratch x86.Reg, nest *vsa.Nest, field uint8) {
	const impossible = 1 << 62
	e.MovImm(scratch, impossible)
	e.RegMem(x86.MovTo, 8, scratch, e.slot(tracksOf(nest)[0].Slot+field))
	e.StoreImm(e.slot(nest.Rows), 0)
}

// holdRun counts a run as one more row, if it continues those that are held.
// Otherwise it records them, and starts afresh.
func (e *emitter) holdRun(regs *scratchRegs, nest *vsa.Nest) {
	regs.get(1) // whatever is spilled must be so on every way
	(&holder{emitter: e, regs: regs, nest: nest, tracks: tracksOf(nest)}).addRow()
}

type holder struct {
	*emitter
	regs   *scratchRegs
	nest   *vsa.Nest
	tracks []track
}

func (h *holder) addRow() {
	reg, add := h.regs.get(0), h.newLabel()
	restart := h.later(func() {
		h.recordRows(reg, h.nest)
		for _, t := range h.tracks {
			h.shape(t, true, func(field x86.Mem) { h.RegMem(x86.MovTo, 8, reg, field) })
			h.fetchMarks(t)
		}
		h.forget(reg, h.nest, trackPitch)
		h.jump(add)
	})
	second := h.later(func() {
		h.RegMem(x86.Mov, 8, reg, h.slot(h.nest.Rows))
		h.CmpImm(reg, 1)
		h.branch(x86.NotEqual, restart)
		h.ifLong(restart)
		for _, t := range h.tracks {
			h.RegMem(x86.MovTo, 8, reg, h.pitch(t))
		}
		h.jump(add)
	})
	// All tracks have taken as many turns, and one with a constant stride tells how many.
	counted := false
	for _, t := range h.tracks {
		h.shape(t, !counted, func(field x86.Mem) {
			h.RegMem(x86.Cmp, 8, reg, field)
			h.branch(x86.NotEqual, restart)
		})
		counted = counted || t.Kind == vsa.Range
	}
	for _, t := range h.tracks {
		h.RegMem(x86.Cmp, 8, reg, h.pitch(t))
		h.branch(x86.NotEqual, second)
	}
	h.bind(add)
	for _, t := range h.tracks {
		h.first(t)
		h.RegMem(x86.MovTo, 8, reg, h.slot(t.Slot+trackLast))
	}
	h.UnaryMem(x86.Inc, 8, h.slot(h.nest.Rows))
}

// fetchMarks has the marks of a first row on their way while the other rows are run.
// The first scratch register has its distance.
func (h *holder) fetchMarks(t track) {
	const prefetch, intoAllLevels, mostMarked = x86.Opcode(0x0f18), x86.Reg(1), 256
	if t.Stride <= 0 || t.Stride > inject.Granule {
		return
	}
	unmarked := h.newLabel()
	h.CmpImm(h.regs.get(0), mostMarked)
	h.branch(x86.Above, unmarked)
	h.first(t)
	h.RegMem(x86.And, 4, h.regs.get(0), context(h.layout.MarkMask))
	for offset := int64(0); offset <= mostMarked; offset += cacheLine {
		h.RegMem(prefetch, 4, intoAllLevels, contextArray(h.layout.Marks+offset, h.regs.get(0), 1))
	}
	h.bind(unmarked)
}

func (h *holder) ifLong(to label) {
	n := slices.IndexFunc(h.tracks, func(t track) bool { return t.Kind == vsa.Range })
	if n < 0 {
		return
	}
	t, reg := h.tracks[n], h.regs.get(0)
	h.RegMem(x86.Mov, 8, reg, h.slot(t.Slot+trackDistance))
	if t.Stride < 0 {
		h.Neg(reg)
	}
	h.CmpImm(reg, vsa.LongestRow*max(t.Stride, -t.Stride))
	h.branch(x86.Above, to)
}

// shape computes each thing that the rows of a track must share, and gives use its place.
func (h *holder) shape(t track, withDistance bool, use func(x86.Mem)) {
	if withDistance {
		h.prepare(t)
		h.compute(h.regs, 0, t.Distance())
		use(h.slot(t.Slot + trackDistance))
	}
	if t.Kind == vsa.Walk {
		h.compute(h.regs, 0, t.By)
		use(h.slot(t.Slot + trackBy))
	}
}

func (h *holder) prepare(t track) {
	for _, save := range t.saves {
		h.save(h.regs, save)
	}
}

func (h *holder) first(t track) {
	if t.Distance().Terms == nil {
		h.prepare(t) // First is worked out from End
	}
	h.compute(h.regs, 0, t.First)
}

// pitch computes how far a run starts from the last, and returns the place for that.
func (h *holder) pitch(t track) x86.Mem {
	h.first(t)
	h.RegMem(x86.Sub, 8, h.regs.get(0), h.slot(t.Slot+trackLast))
	return h.slot(t.Slot + trackPitch)
}

func (e *emitter) recordRows(scratch x86.Reg, nest *vsa.Nest) {
	tracks, none := tracksOf(nest), e.newLabel()
	e.RegMem(x86.Mov, 8, scratch, e.slot(nest.Rows))
	e.RegReg(x86.Test, 8, scratch, scratch)
	e.branch(x86.Equal, none)
	e.pass(3, scratch)
	e.overRedZone(func() {
		for _, step := range nest.Steps {
			if step.Kind == vsa.Save {
				continue
			}
			leader := tracks[slices.IndexFunc(tracks, func(t track) bool { return t.Slot == step.Slot })]
			e.StoreImm(e.argument(0), int32(step.Slot))
			e.StoreImm(e.argument(1), int32(step.First.Const-leader.First.Const))
			e.StoreImm(e.argument(2), step.Stride)
			e.callRoutine(e.layout.Nest, touchOf(&e.f.Insts[step.Inst]))
		}
	})
	e.bind(none)
}
