package finding

import (
	"math/rand/v2"
	"slices"
	"testing"

	"hardrace/internal/trace"
)

func waitsFor(a, b Wait) bool {
	if a.For == trace.Join {
		return a.Addr == uint64(b.Thread.ID)
	}
	return a.IsForLock() && slices.ContainsFunc(b.Locks, func(lock Lock) bool { return lock.Addr == a.Addr && (a.For == trace.Lock || !lock.Shared) })
}

// hasCycle strips the waits that are for none of the others, until only cycles and their tails are left.
func hasCycle(waits []Wait) bool {
	for i, wait := range waits {
		if !slices.ContainsFunc(waits, func(other Wait) bool { return waitsFor(wait, other) }) {
			return hasCycle(slices.Concat(waits[:i], waits[i+1:]))
		}
	}
	return len(waits) > 0
}

func TestCyclesAreRealAndNoneIsLeft(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	kinds := []trace.Kind{trace.Lock, trace.Lock, trace.ReadLock, trace.Join, trace.Acquire}
	for range 5000 {
		waits := make([]Wait, 1+random.IntN(7))
		for i := range waits {
			waits[i] = Wait{Thread: Thread{ID: trace.ThreadID(i)}, For: kinds[random.IntN(len(kinds))], Addr: random.Uint64N(8)}
			for range random.IntN(3) {
				waits[i].Locks = append(waits[i].Locks, Lock{Addr: random.Uint64N(8), Shared: random.IntN(3) == 0})
			}
		}
		cycles, others := Cycles(waits)
		listed := len(others)
		for _, cycle := range cycles {
			listed += cycle.Cycle
			for i, wait := range cycle.Waits {
				if !waitsFor(wait, cycle.Waits[(i+1)%cycle.Cycle]) {
					t.Fatalf("%+v is no cycle", cycle)
				}
			}
		}
		if listed != len(waits) || hasCycle(others) {
			t.Fatalf("%+v gives %+v and leaves %+v", waits, cycles, others)
		}
	}
}
