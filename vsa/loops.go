package vsa

import (
	"cmp"
	"maps"
	"slices"

	"hardrace/internal/x86"
	"hardrace/vsa/cfg"
)

// maxLoopEdges bounds the ways into, and out of, a loop that is summarised.
const maxLoopEdges = 16

// conduct is what a loop and the loops within it do that limits how far the
// records of a loop around them may move.
type conduct struct {
	// opaque means that it may synchronise, spin, or leave by an unusual way.
	opaque bool
	// These speak of accesses that are recorded while the outer loop runs.
	records, releases bool
	slots             int // in use
}

func (c *conduct) add(other conduct) {
	*c = conduct{c.opaque || other.opaque, c.records || other.records, c.releases || other.releases, max(c.slots, other.slots)}
}

// loopWork is the summary of one loop.
type loopWork struct {
	*selection
	conduct
	loop             *cfg.Loop
	entrances, exits []cfg.Edge
	entering         map[cfg.Edge][]Step
	leaving          map[cfg.Edge][]Step
	opens            map[cfg.Edge]int32
	works            []*loopWork // by loop
	reserved         int         // slots that its sweeps may need

	// swept is the accesses that have ranges, in the order of those. On the first
	// exit, their steps start at firstRange.
	swept      []loopAccess
	firstRange int
	// releasesEarly means that a possible release is recorded before the loop ends.
	releasesEarly bool
}

// summariseLoops replaces the probes of accesses that are made on every turn of
// a loop by steps on the way in and out.
func (s *selection) summariseLoops() {
	entering, leaving := map[cfg.Edge][]Step{}, map[cfg.Edge][]Step{}
	opens := map[cfg.Edge]int32{}
	works := make([]*loopWork, len(s.graph.Loops))
	for _, loop := range s.graph.Loops {
		w := &loopWork{selection: s, loop: loop, entering: entering, leaving: leaving, opens: opens, works: works}
		for _, inner := range loop.Inner {
			w.add(works[inner.Index].conduct)
		}
		w.summarise()
		works[loop.Index] = w
	}
	// An edge may leave one loop and enter the next, which may use the same slots.
	for edge, steps := range entering {
		leaving[edge] = append(leaving[edge], steps...)
	}
	for _, edge := range slices.SortedFunc(maps.Keys(leaving), func(a, b cfg.Edge) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	}) {
		s.Edges = append(s.Edges, Edge{edge.From, edge.To, leaving[edge], opens[edge]})
	}
}

// loopAccess is an access of a loop's own blocks.
type loopAccess struct {
	inst, block int32
	sweep       *sweep // how it is recorded after the loop, if it is
	hoisted     bool
}

func (w *loopWork) summarise() {
	accesses := w.survey()
	if w.opaque || accesses == nil && !w.records {
		return
	}
	hasEdges := w.findEdges()
	if hasEdges {
		w.planSweeps(accesses)
		for n := range accesses {
			accesses[n].hoisted = w.hoisting(accesses[n]) != nil
		}
	}
	if w.keepOrder(accesses) {
		w.emitHoists(accesses)
		holds := hasEdges && w.holdRuns(accesses)
		if w.emitSweeps(accesses); holds || len(w.swept) > 0 {
			w.markOpen()
		}
	}
	w.releasesEarly = w.releases || slices.ContainsFunc(accesses, func(a loopAccess) bool { return a.sweep == nil && w.mayRelease(a.inst) })
	w.records = true
	w.releases = w.releases || slices.ContainsFunc(accesses, func(a loopAccess) bool { return w.mayRelease(a.inst) })
}

// survey lists the traced accesses, and notes whatever makes the loop opaque.
func (w *loopWork) survey() (accesses []loopAccess) {
	polls, advances := false, false
	for _, b := range w.loop.Blocks {
		_, leaves := w.program.Exit(w.function, b)
		w.opaque = w.opaque || leaves || w.graph.Tangled[b] || w.graph.IsEntry[b] || w.function.Blocks[b].Pad
		for i := range w.instructions(b) {
			if w.opaque = w.opaque || w.orders(i); w.opaque {
				return nil
			}
			if w.Rules[i] == Traced {
				accesses = append(accesses, loopAccess{inst: i, block: b})
				p, steady := w.values.Progression(w.values.Address(i), w.loop)
				advances = advances || steady && p.Advances()
				polls = polls || steady && !p.Advances() && w.steers(i) != 0
			}
		}
	}
	w.opaque = w.opaque || polls && !advances || w.raisesFlags(accesses)
	return accesses
}

// raisesFlags reports whether a loop writes something and then a constant that
// another thread may be polling for.
func (w *loopWork) raisesFlags(accesses []loopAccess) bool {
	first := slices.IndexFunc(accesses, func(a loopAccess) bool { return w.function.Insts[a.inst].Has(x86.Stores) })
	return slices.ContainsFunc(accesses[first+1:], func(a loopAccess) bool {
		return w.setsFlag(a.inst) && w.values.Stored(a.inst).Const != 0 && w.function.Insts[a.inst].Mem.Size&w.polledSizes != 0
	})
}

// findEdges reports whether every way in and out can carry steps.
func (w *loopWork) findEdges() bool {
	w.entrances, w.exits = w.graph.Entrances(w.loop), w.graph.Exits(w.loop)
	return len(w.exits) > 0 && max(len(w.entrances), len(w.exits)) <= maxLoopEdges &&
		!slices.ContainsFunc(slices.Concat(w.entrances, w.exits), func(edge cfg.Edge) bool {
			last := w.function.Last(edge.From)
			return last == nil || w.function.Blocks[edge.To].Pad || last.Flow == x86.IndirectJump || last.Flow == x86.Branch && last.Cond == x86.NoCond
		})
}

func (w *loopWork) runsEveryTurn(a loopAccess) bool {
	return w.isPlain(a.inst) && !slices.ContainsFunc(w.loop.Latches, func(latch int32) bool { return !w.graph.Dominates(a.block, latch) })
}

// hoisting returns the address, on each entrance, of an access that can be
// recorded there: it never moves, and the first turn is certain to make it.
func (w *loopWork) hoisting(a loopAccess) []computed {
	address := w.values.Address(a.inst)
	if !w.runsEveryTurn(a) || !w.values.IsInvariant(address, w.loop) || w.mayRelease(a.inst) || w.steers(a.inst) != 0 ||
		slices.ContainsFunc(w.exits, func(exit cfg.Edge) bool { return !w.graph.Dominates(a.block, exit.From) }) {
		return nil
	}
	var addresses []computed
	for _, entrance := range w.entrances {
		c, ok := w.express(address, entrance.From)
		if !ok {
			return nil
		}
		addresses = append(addresses, c)
	}
	return addresses
}

func (w *loopWork) emitHoists(accesses []loopAccess) {
	for _, a := range accesses {
		if !a.hoisted {
			continue
		}
		for n, address := range w.hoisting(a) {
			edge := w.entrances[n]
			w.entering[edge] = append(append(w.entering[edge], address.steps...), Step{Kind: Touch, Inst: a.inst, First: address.value})
		}
		w.Rules[a.inst] = Hoisted
	}
}

// keepOrder gives their probes back to accesses whose records would otherwise
// move past a possible release or acquire. It reports false, and makes the loop
// opaque, if a store that keeps its probe looks like a signal to another thread.
func (w *loopWork) keepOrder(accesses []loopAccess) bool {
	records, releases := w.records, w.releases
	for changed := true; changed; {
		changed = false
		for _, a := range accesses {
			if a.sweep == nil && !a.hoisted {
				w.opaque = w.opaque || w.signals(a.inst)
				records, releases = true, releases || w.mayRelease(a.inst)
			}
		}
		for n, a := range accesses {
			if a.sweep != nil && (records && w.mayAcquire(a.inst) || releases && w.function.Insts[a.inst].Has(x86.Stores)) {
				accesses[n].sweep, changed = nil, true
			}
		}
	}
	return !w.opaque
}

// signals reports whether a store may be a release that tells of the loop's
// progress: what it writes is not made from the data that the loop reads.
func (w *loopWork) signals(i int32) bool {
	return w.mayRelease(i) && !w.values.ComesFromMemory(w.values.Stored(i), w.loop)
}
