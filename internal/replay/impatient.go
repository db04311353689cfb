package replay

import (
	"context"

	"hardrace/detector/predict"
	"hardrace/internal/finding"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
	"hardrace/runtime/schedule"
)

// stepsPast is how many steps a thread takes after the order before its access is given up on. It is
// more than one, since in another order the thread may take another way there.
const stepsPast = 8

// impatient follows an order, and ends the run soon after it has left that or gone past the race.
type impatient struct {
	*schedule.Follower
	// stepsLeft has the threads that may yet come to their access. It is nil for a deadlock, which may take long to show.
	stepsLeft map[witness.Thread]int
	isPast    bool // the order
}

func newImpatient(order witness.Order, race *finding.Race, names map[trace.ThreadID]witness.Thread) *impatient {
	p := &impatient{Follower: schedule.Follow(order)}
	if race != nil {
		p.stepsLeft = map[witness.Thread]int{names[race.Accesses[0].Thread.ID]: stepsPast, names[race.Accesses[1].Thread.ID]: stepsPast}
	}
	return p
}

func (p *impatient) Observe(s *schedule.State, t *schedule.Thread, op schedule.Op) {
	p.Follower.Observe(s, t, op)
	if left, isRacer := p.stepsLeft[t.Name]; isRacer && p.isPast && witness.HasSteps(op.Kind) {
		if p.stepsLeft[t.Name]--; left == 1 || op.Kind == trace.End {
			delete(p.stepsLeft, t.Name)
		}
	}
}

func (p *impatient) Choose(s *schedule.State) schedule.Grant {
	_, p.isPast = p.Taken()
	p.IsBrief = !p.isPast || p.stepsLeft != nil && len(p.stepsLeft) == 0
	return p.Follower.Choose(s)
}

// screening ends a run as soon as it has left its order or, unless it awaits a deadlock, has taken it.
type screening struct {
	*schedule.Follower
	awaitsDeadlock bool
}

func (p screening) Choose(s *schedule.State) schedule.Grant {
	if _, all := p.Taken(); p.HasLeft() || all && !p.awaitsDeadlock {
		return schedule.Grant{Ends: true}
	}
	return p.Follower.Choose(s)
}

// isFutile finds out cheaply whether the program refuses an order, as it does most.
func (s *Search) isFutile(ctx context.Context, order witness.Order, c predict.Candidate) (bool, error) {
	if !s.isDear {
		return false, nil
	}
	policy := screening{schedule.Follow(order), c.Deadlock != nil}
	run, err := s.replay(ctx, Setting{Policy: policy, SkipsAccesses: true})
	if err != nil || run.Ending == schedule.Deadlocked || run.Ending == schedule.Cancelled || !policy.HasStarted() {
		return false, err
	}
	_, all := policy.Taken()
	return !all || policy.awaitsDeadlock, nil
}
