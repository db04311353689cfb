package schedule

import (
	"slices"

	"hardrace/internal/witness"
)

const (
	// patience is how many choices may pass with the awaited step no nearer, before the run has left its order.
	patience = 1000
	// aftermath is how many turns each thread gets after a brief order.
	aftermath = 8
)

// Follower is the Policy that keeps to an order, and is Fair before and after it.
// A run that cannot keep to it goes on fairly too.
type Follower struct {
	// IsBrief ends the run soon after the order has ended, or has been left.
	IsBrief bool

	order   witness.Order
	fair    Fair
	counts  map[tally]int
	started bool
	turn    int
	waited  int
	left    bool
	after   int
}

type tally struct {
	thread witness.Thread
	place  witness.Place
}

func tallyOf(step witness.Step) tally { return tally{step.Thread, step.Place} }

// Follow returns a policy for one run.
func Follow(order witness.Order) *Follower {
	return &Follower{order: order, counts: map[tally]int{}}
}

// Taken says how many turns of the order the run has taken, and whether that is all of it.
func (f *Follower) Taken() (turns int, all bool) {
	f.advance()
	return f.turn, f.started && f.turn == len(f.order.Turns)
}

// HasLeft reports whether the run could not keep to the order.
func (f *Follower) HasLeft() bool { return f.left }

// HasStarted reports whether the run has come to the start of the order, as one that is like the recorded run does.
func (f *Follower) HasStarted() bool {
	f.advance()
	return f.started
}

// Observe implements Policy.
func (f *Follower) Observe(s *State, t *Thread, op Op) {
	if !witness.HasSteps(op.Kind) || f.left || f.started && f.turn == len(f.order.Turns) {
		return
	}
	key := tally{t.Name, s.PlaceOf(op)}
	f.counts[key]++
	if f.started && key == tallyOf(f.order.Turns[f.turn]) {
		f.waited = 0
	}
}

func (f *Follower) remaining(step witness.Step) int {
	return step.Occurrence - f.counts[tallyOf(step)]
}

func (f *Follower) advance() {
	f.started = f.started || f.order.Start == nil || f.remaining(*f.order.Start) <= 0
	for f.started && !f.left && f.turn < len(f.order.Turns) && f.remaining(f.order.Turns[f.turn]) <= 0 {
		f.turn++
		f.waited = 0
	}
}

// Choose implements Policy.
func (f *Follower) Choose(s *State) Grant {
	if f.advance(); !f.started {
		return f.watching(f.fair.Choose(s), *f.order.Start)
	}
	if !f.left && f.turn < len(f.order.Turns) {
		if grant, ok := f.steer(s, f.order.Turns[f.turn]); ok {
			return grant
		}
		f.left = true
	}
	if f.after++; f.IsBrief && f.after > aftermath*len(s.Threads) {
		return Grant{Ends: true}
	}
	return f.fair.Choose(s)
}

// watching must not end a fair turn before the step, or the run would differ from the one that the order came from.
func (f *Follower) watching(grant Grant, step witness.Step) Grant {
	if grant.Thread.Name == step.Thread {
		grant.Offset, grant.Kind, grant.Times = step.Offset, step.Kind, f.remaining(step)
	}
	return grant
}

// steer runs the step's thread. While that waits, others may do whatever an order cannot name, such as raising a flag.
func (f *Follower) steer(s *State, step witness.Step) (Grant, bool) {
	if f.waited++; f.waited > patience {
		return Grant{}, false
	}
	var t *Thread
	if i := slices.IndexFunc(s.Threads, func(t *Thread) bool { return t.Name == step.Thread }); i >= 0 {
		t = s.Threads[i]
	}
	own := Grant{Thread: t, Steps: quantum}
	isSpinning := t != nil && t == s.Last && (t.Next.Kind == Yields || t.Next.Kind == Sleeps)
	if t != nil && s.IsReady(t) && !isSpinning {
		return f.watching(own, step), true
	}
	canHelp := func(other *Thread) bool {
		kind := other.Next.Kind
		return other != t && !witness.HasSteps(kind) && kind != Tries && kind != EndsProcess
	}
	if helper := f.fair.nextOf(s, canHelp); helper != nil && (t == nil || t.Next.Deadline == Never || s.Last == t) {
		return Grant{Thread: helper, Steps: quantum, StopsAtSteps: true}, true
	}
	if t != nil && !t.IsOutside && (s.IsReady(t) || t.Next.Deadline != Never) {
		return f.watching(own, step), true
	}
	if i := slices.IndexFunc(s.Threads, func(other *Thread) bool {
		return !other.IsOutside && other.Next.Kind == Sleeps && other.Next.Deadline != Never
	}); i >= 0 {
		return Grant{Thread: s.Threads[i], Steps: quantum, StopsAtSteps: true}, true
	}
	// Each such wait is a millisecond.
	f.waited += patience / 100
	return Grant{}, slices.ContainsFunc(s.Threads, func(other *Thread) bool { return other.IsOutside })
}
