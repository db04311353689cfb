package linear

import (
	"hardrace/internal/x86"
	"hardrace/vsa/cfg"
	"hardrace/vsa/semantics"
)

// Turns returns how often every run of a loop reaches its only exit, if that is
// one known number up to limit. It runs the loop's test on constants.
func (v *Values) Turns(loop *cfg.Loop, exit cfg.Edge, limit int) (int, bool) {
	branch := v.function.Last(exit.From)
	flags, _ := v.form(v.after[exit.From][flagsVariable]).Newest()
	size, cond := int(v.atoms[flags].compared), branch.Cond
	if size == 0 || branch.Flow != x86.Branch || v.graph.LoopOf[exit.From] != loop {
		return 0, false
	}
	for _, latch := range loop.Latches {
		if !v.graph.Dominates(exit.From, latch) {
			return 0, false
		}
	}
	if v.function.Insts[v.function.Blocks[exit.To].First].Addr != branch.Target() {
		cond ^= 1
	}
	left, right := v.form(v.atoms[flags].inputs[0]), v.form(v.atoms[flags].inputs[1])
	if difference, fits := left.Plus(right, -1); fits && (cond == x86.Equal || cond == x86.NotEqual) {
		left, right = difference, Form{}
	}
	a, aStep, aKnown := v.series(left, loop)
	b, bStep, bKnown := v.series(right, loop)
	for turn := 1; turn <= limit && aKnown && bKnown; turn, a, b = turn+1, a+aStep, b+bStep {
		if leaves, known := semantics.Compares(cond, a, b, size); leaves || !known {
			return turn, known
		}
	}
	return 0, false
}

// series returns the first value and the step of a form, if both are constants.
func (v *Values) series(f Form, loop *cfg.Loop) (first, step int64, ok bool) {
	p, ok := v.Progression(f, loop)
	if !ok || !p.Stride.IsConstant() {
		return 0, 0, false
	}
	for n, entrance := range v.graph.Entrances(loop) {
		moving, known := v.Initially(p.Moving, loop, entrance)
		start, fits := moving.Plus(p.Fixed, 1)
		if !known || !fits || !start.IsConstant() || n > 0 && start.Const != first {
			return 0, 0, false
		}
		first = start.Const
	}
	return first, p.Stride.Const, true
}

// RunsAlike reports whether a loop's only exit is likely to be taken after as
// many turns each time that an outer loop comes to it. It is a guess.
func (v *Values) RunsAlike(loop *cfg.Loop, exit cfg.Edge, outer *cfg.Loop) bool {
	flags, _ := v.form(v.after[exit.From][flagsVariable]).Newest()
	tested, other := v.form(v.atoms[flags].inputs[0]), v.form(v.atoms[flags].inputs[1])
	gap, fits := tested.Plus(other, -1)
	if v.atoms[flags].compared == 0 {
		gap, fits = tested, v.IsInvariant(other, outer) || other == tested
	}
	p, steady := v.Progression(v.Low32(gap), loop)
	if !steady {
		p, steady = v.Progression(gap, loop)
	}
	if !fits || !steady || !p.Advances() {
		return false
	}
	for _, entrance := range v.graph.Entrances(loop) {
		moving, known := v.Initially(p.Moving, loop, entrance)
		if start, fits := moving.Plus(p.Fixed, 1); !known || !fits || !v.IsInvariant(v.Low32(start), outer) {
			return false
		}
	}
	return true
}
