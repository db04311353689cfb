package rewrite

import (
	"slices"

	"hardrace/internal/x86"
)

// closesCycle is true of at least one block of every cycle.
func (e *emitter) closesCycle(b int32) bool {
	return slices.ContainsFunc(e.f.Blocks[b].Preds, func(from int32) bool { return from >= b })
}

// countTurn lets the scheduler stop a loop that may be waiting for another thread, at the
// same turn in every run. A loop that is summarised waits for nothing.
func (e *emitter) countTurn(b int32) {
	if !e.module.options.Scheduled || e.plain || !e.closesCycle(b) || e.open != nil && e.open[b] {
		return
	}
	l, counted := e.borrowWithFlags(e.live.Before[e.f.Blocks[b].First], 0), e.newLabel()
	e.UnaryMem(x86.Dec, 4, context(e.layout.Countdown))
	e.branch(x86.Sign, e.later(func() {
		e.overRedZone(func() { e.UnaryMem(x86.CallThru, 4, context(e.layout.Turns)) })
		e.jump(counted)
	}))
	e.bind(counted)
	l.giveBack()
}
