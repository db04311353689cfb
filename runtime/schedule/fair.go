package schedule

import "slices"

const (
	// quantum is how many steps a turn has: about a millisecond of virtual time.
	quantum = 2048
	// lastTurns is how many turns each other thread may still take when one is about to end the process.
	lastTurns = 16
)

// Fair lets threads take turns in order of creation. Stored witnesses rely on exactly this order.
type Fair struct {
	next       int // a thread's number
	turnsAtEnd int
}

// Observe implements Policy.
func (*Fair) Observe(*State, *Thread, Op) {}

// Choose implements Policy.
func (f *Fair) Choose(s *State) Grant {
	t := f.nextOf(s, func(t *Thread) bool { return t.Next.Kind != EndsProcess })
	if ending := slices.IndexFunc(s.Threads, func(t *Thread) bool { return !t.IsOutside && t.Next.Kind == EndsProcess }); ending >= 0 {
		if f.turnsAtEnd++; t == nil || f.turnsAtEnd > lastTurns*len(s.Threads) {
			t = s.Threads[ending]
		}
	}
	return Grant{Thread: t, Steps: quantum}
}

// nextOf returns the next thread in the round that is ready and may run, or nil.
func (f *Fair) nextOf(s *State, mayRun func(*Thread) bool) *Thread {
	start, _ := slices.BinarySearchFunc(s.Threads, f.next, func(t *Thread, number int) int { return int(t.Number) - number })
	for i := range s.Threads {
		if t := s.Threads[(start+i)%len(s.Threads)]; s.IsReady(t) && mayRun(t) {
			f.next = int(t.Number) + 1
			return t
		}
	}
	return nil
}
