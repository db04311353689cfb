package rewrite

import (
	"slices"

	"hardrace/internal/program"
	"hardrace/internal/unwind"
	"hardrace/internal/x86"
	"hardrace/runtime/inject"
	"hardrace/vsa"
)

const cacheLine = 64

// emitter copies one function.
type emitter struct {
	assembler
	module *module
	layout *inject.Layout
	f      *program.Function
	plan   vsa.FunctionPlan
	live   program.Liveness
	// plain copies have no probes and never touch %gs.
	plain bool
	// quiet copies record only synchronisation.
	quiet bool
	ticks map[int32]tickKind // by block
	// redZone is how far rsp must drop before a probe may use the stack.
	redZone int64
	open    []bool // by block; nil if no loop is summarised

	part      *program.Part
	row       int // of the part's, the one in force
	stubs     []stub
	sites     []unwind.CallSite // LandingPad is a label plus one until the part ends
	pads      map[uint64]label
	jumpMaps  []jumpMap
	nextSpill int
}

// stub is rarely run code, which follows the part that it belongs to.
type stub struct {
	label label
	state unwind.State
	write func()
}

// copyFunction gives a function all the copies that it needs, or none.
func (m *module) copyFunction(f *program.Function) (err error) {
	e := emitter{module: m, layout: &m.runtime.Layout, f: f, plain: m.roles[f.Index].system}
	if !e.plain {
		e.plan = m.plan.Functions[f.Index]
		e.live = m.program.Liveness(f)
		e.keepPlannedRegisters()
		e.plan.Probes = e.hoisted(e.plan.Probes)
		e.redZone = redZoneOf(f)
		e.findOpenBlocks()
	}
	twin := e
	traced, err := e.copy()
	if err == nil && twin.hasTwin() {
		twin.quiet, twin.plan.Probes = true, nil
		twin.findTicks()
		m.quiet[f.Index], err = twin.copy()
	}
	if err == nil {
		m.units[f.Index] = traced
	}
	return err
}

func (e *emitter) copy() (*unit, error) {
	f := e.f
	e.labels = make([]int32, len(f.Blocks))
	e.entries = make([]entryOffsets, len(f.Entries))
	e.Code = make([]byte, 0, 16*len(f.Insts))
	for i := range f.Parts {
		if err := e.copyPart(&f.Parts[i]); err != nil {
			return nil, err
		}
	}
	e.writeJumpMaps()
	e.resolveLabels()
	copied := e.unit
	if e.hasTwin() {
		copied.blocks = slices.Clone(e.labels[:len(f.Blocks)])
	}
	return &copied, nil
}

// redZoneOf errs towards 128. Compilers use the red zone only in functions that
// make no call, and assembly that does both addresses it or steps over it.
func redZoneOf(f *program.Function) int64 {
	const size = 128
	calls := false
	for i := range f.Insts {
		inst := &f.Insts[i]
		calls = calls || inst.IsCall()
		stepsOver := inst.Operands[0].IsGPR() && inst.Operands[0].Reg == x86.RSP && (inst.Imm == size || inst.Imm == -size)
		if stepsOver || inst.Mem.Base == x86.RSP && inst.Mem.Disp < 0 {
			return size
		}
	}
	if calls {
		return 0
	}
	return size
}

func (e *emitter) copyPart(part *program.Part) error {
	if part.First == part.Limit {
		return nil
	}
	e.part, e.row, e.rows, e.sites, e.pads, e.stubs = part, -1, nil, nil, nil, nil
	start := e.here()
	for b := e.f.BlockOf(part.First); int(b) < len(e.f.Blocks) && int(e.f.Blocks[b].First) < part.Limit; b++ {
		e.copyBlock(b)
	}
	// A stub may add further stubs.
	for i := 0; i < len(e.stubs); i++ {
		e.bind(e.stubs[i].label)
		e.describe(e.stubs[i].state)
		e.stubs[i].write()
	}
	e.name(part, start)
	if part.FDE == nil {
		return nil
	}
	for i := range e.sites {
		if pad := &e.sites[i].LandingPad; *pad != 0 {
			*pad = uint64(e.labels[*pad-1])
		}
	}
	return e.endFrame(unwind.Copy{Start: start, Like: part.FDE, LSDA: part.LSDA, CallSites: e.sites})
}

// name gives a part the original's name, for debuggers and profilers.
func (e *emitter) name(part *program.Part, start uint64) {
	if name := e.module.partName(e.f, part); name != "" {
		e.symbols = append(e.symbols, symbolAt(name, start, e.here()-start))
	}
}

// later adds a stub that unwinds as the code here does.
func (e *emitter) later(write func()) label {
	l := e.newLabel()
	e.stubs = append(e.stubs, stub{l, e.state, write})
	return l
}

func (e *emitter) describeAsAt(addr uint64) {
	row := e.row
	for row+1 < len(e.part.Rows) && e.part.Rows[row+1].Addr <= addr {
		row++
	}
	for row > 0 && e.part.Rows[row].Addr > addr {
		row--
	}
	if row != e.row {
		e.row = row
		e.describe(e.part.Rows[row].State)
	}
}

func (e *emitter) copyBlock(b int32) {
	block := &e.f.Blocks[b]
	e.describeAsAt(e.f.Insts[block.First].Addr)
	e.enter(b)
	if e.isTightLoop(b) {
		e.alignment = cacheLine
		e.Align(cacheLine)
	}
	switch {
	case e.quiet:
		e.beginQuietBlock(b)
	case e.hasTwin():
		e.beginTracedBlock(b)
	default:
		e.bind(label(b))
		e.countTurn(b)
	}
	for i := block.First; i < block.Limit; i++ {
		inst := &e.f.Insts[i]
		e.describeAsAt(inst.Addr)
		start := e.here()
		if e.traces() && e.hasTwin() && i == block.Limit-1 {
			e.checkExit(b)
		}
		if e.traces() {
			e.probeBefore(i)
		}
		e.noteInstruction(inst)
		e.copyInstruction(b, i)
		e.cover(start, inst)
	}
	if last := e.f.Last(b); last.Continues() {
		e.runOn(b, last)
	}
}

func (e *emitter) probeBefore(i int32) {
	inst, live := &e.f.Insts[i], e.live.Before[i]
	for len(e.plan.Probes) > 0 && e.plan.Probes[0].Before == i {
		e.probe(live, e.plan.Probes[0])
		e.plan.Probes = e.plan.Probes[1:]
	}
	if isIrregular(inst, e.plan.Rules[i]) {
		e.probeIrregular(live, inst)
	}
	e.prefetchMark(live, inst)
	if e.plan.Offers[i] != 0 {
		e.probeOffer(live, inst, e.plan.Offers[i])
	}
}

// isTightLoop reports whether a block repeats by itself with no probe in it, and
// would be slowed by crossing a cache line here.
func (e *emitter) isTightLoop(b int32) bool {
	const growthOfBranch = 4
	block := &e.f.Blocks[b]
	size := e.f.Last(b).End() - e.f.Insts[block.First].Addr + growthOfBranch
	return slices.Contains(block.Succs, b) && size <= cacheLine && e.here()%cacheLine+size > cacheLine && (len(e.plan.Probes) == 0 || e.plan.Probes[0].Before >= block.Limit)
}

// runOn leads from the end of a block to the instruction after it.
func (e *emitter) runOn(b int32, last *x86.Inst) {
	if last.End() < e.part.End {
		e.describeAsAt(last.End())
	}
	next, inside := e.f.BlockAt(last.End())
	if !inside {
		e.Jump32()
		e.linkCode(last.End())
		return
	}
	e.takeSteps(b, next)
	if next != b+1 || int(e.f.Blocks[next].First) >= e.part.Limit || e.entryOf(next) >= 0 {
		e.jump(label(next))
	}
}

func isDropped(inst *x86.Inst) bool { return inst.Op == x86.NOP || inst.Op == x86.ENDBR64 }

func (e *emitter) copyInstruction(b, i int32) {
	inst := &e.f.Insts[i]
	switch {
	case isDropped(inst):
	case inst.IsCall():
		e.copyCall(b, i)
	case inst.Flow == x86.Jump || inst.Flow == x86.Branch:
		e.copyJump(b, inst)
	case inst.Flow == x86.IndirectJump && !e.plain:
		e.copyIndirectJump(b, inst)
	case e.quiet:
		e.copyQuietly(i)
	default:
		e.copyBytes(inst)
		if !e.plain && e.plan.Rules[i] == vsa.Traced {
			e.probeAfter(i)
		}
	}
}

func (e *emitter) bytesOf(inst *x86.Inst) []byte { return e.module.file.Bytes(inst.Addr)[:inst.Len] }

func (e *emitter) copyBytes(inst *x86.Inst) {
	at := int32(e.Len()) + int32(inst.DispOffset)
	e.Bytes(e.bytesOf(inst)...)
	if inst.Mem.Base == x86.RIP {
		e.fixups = append(e.fixups, fixup{target: uint64(inst.Mem.Disp), at: at, tail: inst.Len - inst.DispOffset - 4})
	}
}

func (e *emitter) copyJump(b int32, inst *x86.Inst) {
	to, inside := e.f.BlockAt(inst.Target())
	var detour func()
	switch {
	case inside && (len(e.edge(b, to).Steps) > 0 || e.crossesLoopBorder(b, to)):
		detour = func() {
			e.takeSteps(b, to)
			e.jump(label(to))
		}
	case !inside && e.isWrappedTailCall(inst):
		detour = func() { e.callAndReturn(inst) }
	}
	if detour != nil && inst.Flow == x86.Jump {
		detour()
		return
	}
	if inst.Flow == x86.Jump && e.skipStub(inst, x86.JumpThru, e.Jump32) {
		return
	}
	e.writeJumpLike(inst)
	switch {
	case detour != nil:
		e.refer(e.later(detour))
	case inside:
		e.refer(label(to))
	default:
		e.linkCode(inst.Target())
	}
}

// writeJumpLike encodes a direct jump or branch with room for a 32-bit distance.
func (e *emitter) writeJumpLike(inst *x86.Inst) {
	switch {
	case inst.Flow == x86.Jump:
		e.Jump32()
	case inst.Cond != x86.NoCond:
		e.Branch32(inst.Cond)
	case inst.Op == x86.XBEGIN:
		e.Bytes(e.bytesOf(inst)...)
	default: // jrcxz and loop have only a short form
		e.Bytes(e.bytesOf(inst)[:inst.Len-1]...)
		e.Bytes(shortJumpSize, shortJumpOpcode, jumpSize)
		e.Jump32()
	}
}

// linkCode fills in the target of a call or jump that leaves the function.
func (e *emitter) linkCode(addr uint64) {
	switch {
	case e.plain:
		e.link(toSystemCode, addr)
	case e.quiet:
		e.link(toQuietCode, addr)
	default:
		e.link(toTracedCode, addr)
	}
}

// cover gives the code written since start the exception handling of inst.
func (e *emitter) cover(start uint64, inst *x86.Inst) {
	site, ok := e.part.CallSiteOf(inst)
	if n := len(e.sites); n > 0 {
		start = max(start, e.sites[n-1].End)
	}
	if !ok || start == e.here() {
		return
	}
	if site.LandingPad != 0 {
		site.LandingPad = uint64(e.landingPad(site.LandingPad)) + 1
	}
	e.addSite(start, site)
}

func (e *emitter) addSite(start uint64, site unwind.CallSite) {
	site.Start, site.End = start, e.here()
	if n := len(e.sites) - 1; n >= 0 && e.sites[n].End == start && e.sites[n].LandingPad == site.LandingPad && e.sites[n].Action == site.Action {
		e.sites[n].End = site.End
	} else {
		e.sites = append(e.sites, site)
	}
}

// landingPad drops the frames that were unwound on the way to the original pad.
func (e *emitter) landingPad(addr uint64) label {
	if l, ok := e.pads[addr]; ok {
		return l
	}
	b, inside := e.f.BlockAt(addr)
	l := e.later(func() {
		if !inside {
			e.Jump32()
			e.link(toOriginal, addr)
			return
		}
		if state, ok := e.f.PartOf(int(e.f.Blocks[b].First)).StateAt(addr); ok {
			e.describe(state)
		}
		if e.quiet {
			e.goQuiet()
		} else if !e.plain {
			e.either(e.sendReturn, e.dropStaleFrames)
		}
		e.jump(label(b))
	})
	if e.pads == nil {
		e.pads = map[uint64]label{}
	}
	e.pads[addr] = l
	return l
}

func (e *emitter) entryOf(b int32) int {
	return slices.IndexFunc(e.f.Entries, func(entry *program.Entry) bool { return entry.Block == b })
}
