package schedule

import (
	"slices"
	"time"

	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

const (
	firstLook, longestLook = 100 * time.Microsecond, 5 * time.Millisecond
	// A cycle of waits is a deadlock once other threads have had this many turns to break it, as by unlocking for its holder.
	cyclePatience = 1024
	// timerPatience is how long a program with a real timer may stand still before that is a deadlock.
	timerPatience = 5 * time.Second
)

// scheduler hands out the turns of one run.
type scheduler struct {
	State
	process   *process
	policy    Policy
	turns     int
	surprises uint32
	// retriedAt is the last turn in which some thread did more than try again in vain, as of the last round of such tries.
	retriedAt, movedAt int
}

func newScheduler(p *process, policy Policy) *scheduler {
	s := &scheduler{process: p, policy: policy, retriedAt: -1}
	s.State = State{control: p.control, byNumber: map[trace.ThreadID]*Thread{}, objects: map[uint64]*object{}}
	s.Last = s.add(witness.MainThread, trace.MainThread, &p.control.seats[0])
	return s
}

func (s *scheduler) close() {
	for _, t := range s.Threads {
		t.kernel.close()
	}
}

func (s *scheduler) run() Ending {
	for s.awaitEndOfTurn(s.Last); !s.process.hasExited.Load(); {
		s.settle()
		s.offerLastTries()
		if s.turns%cyclePatience == 0 && s.findCycle(cyclePatience) {
			return Deadlocked
		}
		if !slices.ContainsFunc(s.Threads, s.IsReady) {
			if s.letTimePass() || s.process.hasExited.Load() {
				continue
			}
			return Deadlocked
		}
		switch grant := s.policy.Choose(&s.State); {
		case grant.Ends:
			return Ended
		case grant.Thread == nil:
			s.control.listen(s.control.doorbell.Load(), time.Millisecond)
		default:
			s.give(grant)
			s.awaitEndOfTurn(grant.Thread)
		}
	}
	return Exited
}

func (s *scheduler) give(grant Grant) {
	c := s.control
	c.steps, c.watchedOffset, c.watchedLeft, c.stopsAtSteps = int32(grant.Steps), grant.Offset, uint32(grant.Times), 0
	c.watchedKind = uint32(grant.Kind)
	if grant.StopsAtSteps {
		c.stopsAtSteps = 1
	}
	s.turns++
	s.Last = grant.Thread
	grant.Thread.seat.letGo(s.resume(grant.Thread))
}

// awaitEndOfTurn takes the turn away from a thread that has gone to sleep in the kernel.
func (s *scheduler) awaitEndOfTurn(t *Thread) {
	for look := firstLook; !s.process.hasExited.Load(); look = min(2*look, longestLook) {
		rings := s.control.doorbell.Load()
		if state := t.seat.state.Load(); state != running && state != holding {
			break
		}
		s.control.listen(rings, look)
		s.process.servePause()
		if t.seat.state.Load() == running && s.isAsleep(t) && t.seat.state.CompareAndSwap(running, outside) {
			break
		}
	}
	for _, op := range s.control.log[:min(int(s.control.logged), len(s.control.log))] {
		s.apply(t, op)
		s.policy.Observe(&s.State, t, op)
	}
	s.control.logged = 0
	switch t.seat.state.Load() {
	case gone:
		s.awaitDeath(t)
		s.remove(t)
		s.Last, s.movedAt = nil, s.turns
	case parked:
		if s.park(t, s.turns); t.blockedAt == s.turns {
			s.movedAt = s.turns
		}
	default:
		t.IsOutside, s.movedAt = true, s.turns
	}
}

// settle waits for threads that have woken in the kernel to ask for a turn, and finds those that came unannounced.
func (s *scheduler) settle() {
	for _, t := range s.Threads {
		if t.IsOutside && s.comesBack(t) {
			s.park(t, s.turns)
		}
	}
	if s.control.surprises.Load() == s.surprises {
		return
	}
	s.surprises = s.control.surprises.Load()
	for _, t := range s.Threads {
		t.mayRetry = t.mayRetry || !t.IsOutside && t.seat.wasSignalled.Load() != 0
	}
	for i := range min(int(s.control.seatCount.Load()), len(s.control.seats)) {
		seat := &s.control.seats[i]
		if seat.state.Load() == parked && seat.next.Kind == trace.Begin && s.byNumber[trace.ThreadID(seat.number)] == nil {
			s.strangers++
			s.add(witness.Stranger(s.strangers), trace.ThreadID(seat.number), seat)
		}
	}
}

// letTimePass is called when no thread is ready. It reports whether one ever may be.
func (s *scheduler) letTimePass() bool {
	deadline := int64(Never)
	for _, t := range s.Threads {
		if !t.IsOutside {
			deadline = min(deadline, t.Next.Deadline)
		}
	}
	if s.offerRetries(deadline == Never) {
		return true
	}
	// What comes from outside takes real time, and virtual time must not outrun it.
	awaitsOutside := len(s.Threads) == 0 || slices.ContainsFunc(s.Threads, s.awaitsOutside)
	if !awaitsOutside && s.control.hasTimer.Load() == 0 {
		if deadline != Never {
			s.control.now = deadline
		}
		return deadline != Never
	}
	start := time.Now()
	for s.Now() < deadline && !s.process.hasExited.Load() {
		rings, before := s.control.doorbell.Load(), time.Now()
		if s.control.surprises.Load() != s.surprises || slices.ContainsFunc(s.Threads, func(t *Thread) bool { return t.IsOutside && t.seat.state.Load() == parked }) {
			break
		}
		s.control.listen(rings, min(time.Duration(deadline-s.Now()), 10*longestLook))
		s.control.now += int64(time.Since(before))
		if awaitsOutside {
			break
		}
		if deadline == Never && time.Since(start) > timerPatience {
			return false
		}
	}
	return true
}

// offerRetries lets blocked threads look again, once after each real move. Futexes are often woken unseen; locks hardly ever.
func (s *scheduler) offerRetries(isLastChance bool) (offered bool) {
	if s.retriedAt == s.movedAt {
		return false
	}
	s.retriedAt = s.movedAt
	for _, t := range s.Threads {
		if !t.IsOutside && (t.Next.Kind == FutexWaits || isLastChance && t.retries()) {
			t.mayRetry, offered = true, true
		}
	}
	return offered
}

// offerLastTries has waits leave their word in the trace before the process ends, since they may form a cycle.
func (s *scheduler) offerLastTries() {
	if !slices.ContainsFunc(s.Threads, func(t *Thread) bool { return !t.IsOutside && t.Next.Kind == EndsProcess }) {
		return
	}
	for _, t := range s.Threads {
		t.mayRetry = t.mayRetry || !t.IsOutside && !t.Next.IsBlocked && t.retries()
	}
}

// findCycle looks for threads that have waited for one another for so many turns.
func (s *scheduler) findCycle(turns int) bool {
	var path []*Thread
	visited := map[*Thread]bool{}
	var visit func(t *Thread) bool
	visit = func(t *Thread) bool {
		if slices.Contains(path, t) {
			return true
		}
		if visited[t] || t.Next.Deadline != Never || s.turns-t.blockedAt < turns || s.IsReady(t) {
			return false
		}
		// One that has not tried yet has left no word of it in the trace.
		if visited[t] = true; !t.Next.IsBlocked {
			t.mayRetry = true
			return false
		}
		path = append(path, t)
		for blocker := range s.blockers(t) {
			if visit(blocker) {
				return true
			}
		}
		path = path[:len(path)-1]
		return false
	}
	return slices.ContainsFunc(s.Threads, visit)
}
