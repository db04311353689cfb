package finding

import (
	"slices"

	"hardrace/internal/trace"
)

// Wait is a thread that cannot go on until another does something.
type Wait struct {
	Thread Thread
	// For is what it waits to do: Lock, ReadLock, Acquire, Join, CondWake or BarrierLeave.
	// End stands for a thread that has ended with a lock that another waits for.
	For   trace.Kind
	Addr  uint64      // the object, or the number of the thread to be joined
	Site  *trace.Site // the call that blocks; nil for End
	Locks []Lock      // those that it holds, in the order they were taken
	// Mutex is that of a wait on a condition. A thread that has been woken may be waiting for this instead.
	Mutex uint64
	// Serial tells the waits of one thread apart.
	Serial uint64
}

// IsForLock reports whether Addr is a lock.
func (w Wait) IsForLock() bool { return w.For == trace.Lock || w.For == trace.ReadLock }

// Deadlock is threads of which none can go on.
type Deadlock struct {
	Waits []Wait
	// Each of the first Cycle waits is for the next, and the last of them for the first.
	Cycle int
	Evidence
}

// MarkStuck says that none of the process's Waits was going to end.
func (p *Process) MarkStuck() { p.Deadlocks = Diagnose(p.Waits) }

// Diagnose takes waits that never end. It returns a deadlock for each cycle among
// them, the first with all other waits as well, or else one that has no cycle.
func Diagnose(stuck []Wait) []Deadlock {
	deadlocks, others := Cycles(stuck)
	if len(deadlocks) == 0 && len(others) > 0 {
		return []Deadlock{{Waits: others}}
	}
	if len(deadlocks) > 0 {
		deadlocks[0].Waits = append(deadlocks[0].Waits, others...)
	}
	return deadlocks
}

// Cycles returns cycles that share no thread, and the waits that are in none of them.
func Cycles(waits []Wait) (cycles []Deadlock, others []Wait) {
	const unseen, onPath, done, inCycle = 0, 1, 2, 3
	awaited, states := awaitedBy(waits), make([]int, len(waits))
	var path []int
	var visit func(i int)
	visit = func(i int) {
		states[i], path = onPath, append(path, i)
		for _, next := range awaited[i] {
			switch states[next] {
			case unseen:
				visit(next)
			case onPath:
				start := slices.Index(path, next)
				cycle := Deadlock{Cycle: len(path) - start}
				for _, member := range path[start:] {
					states[member], cycle.Waits = inCycle, append(cycle.Waits, waits[member])
				}
				cycles, path = append(cycles, cycle), path[:start]
			}
			if states[i] == inCycle {
				return
			}
		}
		states[i], path = done, path[:len(path)-1]
	}
	for i, wait := range waits {
		if states[i] == unseen {
			visit(i)
		}
		if states[i] != inCycle {
			others = append(others, wait)
		}
	}
	return cycles, others
}

// awaitedBy returns, for each wait, the indices of those whose threads must go on before it can end.
func awaitedBy(waits []Wait) [][]int {
	holders, writers, threads := map[uint64][]int{}, map[uint64][]int{}, map[uint64][]int{}
	for i, wait := range waits {
		threads[uint64(wait.Thread.ID)] = []int{i}
		for _, lock := range wait.Locks {
			if holders[lock.Addr] = append(holders[lock.Addr], i); !lock.Shared {
				writers[lock.Addr] = append(writers[lock.Addr], i)
			}
		}
	}
	byKind := map[trace.Kind]map[uint64][]int{trace.Lock: holders, trace.ReadLock: writers, trace.Join: threads}
	awaited := make([][]int, len(waits))
	for i, wait := range waits {
		awaited[i] = byKind[wait.For][wait.Addr]
	}
	return awaited
}
