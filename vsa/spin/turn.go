package spin

import (
	"slices"

	"hardrace/internal/x86"
	"hardrace/vsa/semantics"
)

// outcome is what one step did in one turn.
type outcome struct {
	flags           comparison
	address, stored value
}

// pollsOf runs a way round a loop three times: what is the same in the last two
// is steady. If only steady branches can end the loop, each steady branch polls.
// Otherwise the wait is bounded, and only those do that would end it, if it rests.
func (m *Module) pollsOf(path []step) (polls []Place) {
	var loads []Place
	bits := make([]uint64, len(path))
	for n, s := range path {
		if m.mayPoll(s) && len(loads) < 64 {
			bits[n], loads = 1<<len(loads), append(loads, s.Place)
		}
	}
	if loads == nil {
		return nil
	}
	run := newMachine()
	first, second, third := run.turn(path, bits), run.turn(path, bits), run.turn(path, bits)
	var deciding, ending uint64
	rests, bounded, tests := slices.ContainsFunc(path, step.rests), false, 0
	facts := map[test]bool{}
	for n, s := range path {
		now, inst := third[n], s.inst()
		if inst.Accesses() && m.IsShared(s.Place) && !isIdle(inst, second[n], now) {
			return nil
		}
		// Where a switch may go is overestimated, which makes loops that do not exist.
		if inst.Flow == x86.IndirectJump && !rests && path[(n+1)%len(path)].Function == s.Function {
			return nil
		}
		if inst.Flow != x86.Branch {
			continue
		}
		holds, known := now.flags.decides(inst.Cond)
		if asked := now.flags.test(inst.Cond); !known {
			negated := inst.Cond&1 != 0
			if fact, repeated := facts[asked]; repeated && fact != (s.taken != negated) {
				return nil
			} else if !repeated && now.flags.loads() != 0 {
				tests++
			}
			facts[asked] = s.taken != negated
		}
		switch {
		case known && holds != s.taken:
			return nil
		case now.flags != second[n].flags:
			bounded = bounded || s.exits || !rests
		case !known && !rests && (now.flags.loads() == 0 || now.flags.hasSettledFrom(first[n].flags)):
			return nil // it hangs on the thread's own state, which would not let it be taken twice
		default:
			deciding |= now.flags.loads()
			if s.exits && known { // on what a function has returned
				ending |= deciding
			} else if s.exits {
				ending |= now.flags.loads()
			}
		}
	}
	if (bounded || tests > maxBusyTests) && !rests {
		return nil
	}
	if bounded {
		deciding = ending
	}
	for n, load := range loads {
		if deciding>>n&1 != 0 && !slices.Contains(polls, load) {
			polls = append(polls, load)
		}
	}
	return polls
}

// maxBusyTests bounds the tests of shared memory in a turn that does not rest. A
// longer one is far more likely a way through working code that cannot be taken.
const maxBusyTests = 3

func (s step) rests() bool { return s.opaque || s.inst().Op == x86.PAUSE }

func (m *Module) mayPoll(s step) bool {
	return !s.nested && MayBeAtomic(s.inst()) && !s.inst().Has(x86.Stores) && m.IsShared(s.Place)
}

// MayBeAtomic reports whether an instruction with no lock touches one integer or pointer.
func MayBeAtomic(inst *x86.Inst) bool {
	size := inst.Mem.Size
	return inst.Flow == x86.Next && inst.Accesses() && !inst.Has(x86.Locked|x86.Masked|x86.String) && size-1 < 8 && size&(size-1) == 0 &&
		inst.Op != x86.PUSH && inst.Op != x86.POP &&
		!slices.ContainsFunc(inst.Operands[:], func(o x86.Operand) bool { return o.Kind == x86.Register && !o.IsGPR() })
}

// isIdle reports whether a shared access gets nowhere from one turn to the next.
func isIdle(inst *x86.Inst, before, now outcome) bool {
	switch {
	case before.address != now.address:
		return false
	case !inst.Has(x86.Stores) || now.address.symbol == stackSymbol:
		return true
	}
	return before.stored == now.stored && now.stored.loads != 0
}

// comparison is the flags of an operation.
type comparison struct {
	op   semantics.Op
	a, b value
	size int
}

// test is a question that a branch asks, whichever answer makes it jump.
type test struct {
	operands uint64
	cond     x86.Cond
}

func (c comparison) test(cond x86.Cond) test {
	if c.op == semantics.And && c.a == c.b {
		c.op, c.b = semantics.Sub, value{}
	}
	return test{derived(uint64(c.op), c.a, c.b).symbol, cond &^ 1}
}

// hasSettledFrom reports whether an operand that no load made was different before.
func (c comparison) hasSettledFrom(before comparison) bool {
	return c.a.loads == 0 && c.a != before.a || c.b.loads == 0 && c.b != before.b
}

func (c comparison) loads() uint64 { return c.a.loads | c.b.loads }

func (c comparison) decides(cond x86.Cond) (holds, known bool) {
	switch {
	case c.a.symbol != 0 || c.b.symbol != 0 || c.size == 0 || c.op == semantics.Mix:
		return false, false
	case c.op == semantics.Sub:
		return semantics.Compares(cond, c.a.offset, c.b.offset, c.size)
	case cond&^1 == x86.Equal:
		return semantics.Compares(cond, semantics.Fold(c.op, c.a.offset, c.b.offset), 0, c.size)
	}
	return false, false
}
