package vsa

import (
	"slices"

	"hardrace/vsa/cfg"
)

// The runs of an inner loop are often alike and evenly spaced, like the rows of a
// table. They are then held back and recorded together when the outer loop ends.
// Whether they really are is tested as the program runs, so what is worked out
// here about their shape is only a forecast.

// fewestRows is how many turns an outer loop needs for holding to pay.
const fewestRows = 4

// LongestRow is in turns. Longer runs are recorded one by one, so that the filter
// can see those of different accesses coincide.
const LongestRow = 128

// maxOffset keeps the distance between two accesses of a sweep within 32 bits.
const maxOffset = 1 << 30

// holdRuns makes a Nest of each inner loop that suits it. It reports whether any did.
func (w *loopWork) holdRuns(accesses []loopAccess) (held bool) {
	if _, few := w.values.Turns(w.loop, w.exits[0], fewestRows-1); few && len(w.exits) == 1 {
		return false
	}
	// No record is put off past a possible release.
	releasers := 0
	for _, inner := range w.loop.Inner {
		if w.works[inner.Index].releases {
			releasers++
		}
	}
	if releasers > 1 || slices.ContainsFunc(accesses, func(a loopAccess) bool { return a.sweep == nil && w.mayRelease(a.inst) }) {
		return false
	}
	for _, loop := range w.loop.Inner {
		if inner := w.works[loop.Index]; (releasers == 0 || inner.releases) && inner.formsRows(w.loop) {
			held = w.hold(inner) || held
		}
	}
	return held
}

// formsRows reports whether a loop's ranges may wait for the end of the loop
// around it, and are likely to be alike on each turn of that.
func (w *loopWork) formsRows(outer *cfg.Loop) bool {
	if len(w.swept) == 0 || len(w.exits) > 1 || w.releasesEarly || !w.graph.Contains(outer, w.exits[0].To) ||
		!w.values.RunsAlike(w.loop, w.exits[0], outer) {
		return false
	}
	const mostCounted = 1 << 14
	if turns, known := w.values.Turns(w.loop, w.exits[0], mostCounted); known && turns > LongestRow {
		return false
	}
	return !slices.ContainsFunc(w.swept, func(a loopAccess) bool {
		_, steady := w.values.Progression(a.sweep.start, outer)
		return !steady || w.mayAcquire(a.inst) || !w.values.IsInvariant(a.sweep.Stride, outer)
	})
}

// hold turns the ranges on an inner loop's exit into a Nest, if there are slots for one.
func (w *loopWork) hold(inner *loopWork) bool {
	type track struct {
		sweep    *sweep
		lastTurn bool
	}
	exit := inner.exits[0]
	nest := &Nest{Rows: uint8(w.slots), Steps: slices.Clone(w.leaving[exit][inner.firstRange:])}
	tracks, slots, swept := map[track]uint8{}, w.slots+1, inner.swept
	for n, step := range nest.Steps {
		if step.Kind == Save {
			continue
		}
		a := swept[0]
		swept = swept[1:]
		if offset := w.values.Address(a.inst).Const; offset <= -maxOffset || offset >= maxOffset {
			return false
		}
		key := track{a.sweep, w.graph.Dominates(a.block, exit.From)}
		if _, known := tracks[key]; !known {
			tracks[key] = uint8(slots)
			slots += step.TrackSlots()
		}
		nest.Steps[n].Slot = tracks[key]
	}
	if slots+w.reserved > loopSlots {
		return false
	}
	w.slots = slots
	w.leaving[exit] = append(w.leaving[exit][:inner.firstRange], Step{Kind: Hold, Nest: nest})
	for _, entrance := range w.entrances {
		w.entering[entrance] = append(w.entering[entrance], Step{Kind: Empty, Nest: nest})
	}
	for _, exit := range w.exits {
		w.leaving[exit] = append(w.leaving[exit], Step{Kind: Flush, Nest: nest})
	}
	return true
}
