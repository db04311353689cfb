// Package stuck ends a running process that has deadlocked. The trace says who waits for whom, and
// /proc whether they really sleep and what else could wake them. In any doubt the process is left alone.
package stuck

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

const (
	interval = 400 * time.Millisecond
	// patience is for a cycle or a spinlock, which another thread might yet unlock against the rules.
	patience = 3 * time.Second
	// longPatience applies while such a thread is in one long wait, and so has not shown what it does next.
	longPatience = 8 * time.Second
	// objectSize is at least that of any lock, condition, barrier or semaphore.
	objectSize, conditionSize = 56, 48
)

// Trace is what a detector knows of a process so far.
type Trace interface {
	Waits() []finding.Wait
	Deadlocks() []finding.Deadlock
}

// Watch follows one process. The zero value is ready to use.
type Watch struct {
	lookedAt time.Time
	// all is about every thread, and cycle about those of the first cycle.
	all, cycle       suspicion
	isStuck, isEnded bool
}

// suspicion is waits that have lasted, with the process as it was at their start.
type suspicion struct {
	waits  []finding.Wait
	first  *snapshot
	lasted time.Duration
}

// renew starts afresh unless these are the very same waits. Time in which
// this process was itself stopped does not count.
func (s *suspicion) renew(waits []finding.Wait, now *snapshot) {
	isSame := func(a, b finding.Wait) bool { return a.Thread.ID == b.Thread.ID && a.Serial == b.Serial }
	if s.lasted += interval; s.first == nil || !slices.EqualFunc(s.waits, waits, isSame) {
		*s = suspicion{waits: waits, first: now}
	}
}

// Look kills the process if it has deadlocked. It may be called at any rate.
func (w *Watch) Look(pid int, seen Trace) {
	if w.isEnded || time.Since(w.lookedAt) < interval {
		return
	}
	start := time.Now()
	if w.judge(pid, seen) && isDescendant(pid) {
		w.isEnded = unix.Kill(pid, unix.SIGKILL) == nil
	}
	// With very many threads, looking takes at most about a fiftieth of the time.
	w.lookedAt = time.Now().Add(max(50*time.Since(start)-interval, 0))
}

func (w *Watch) judge(pid int, seen Trace) bool {
	waits := seen.Waits()
	var now *snapshot
	if len(waits) > 0 {
		now = takeSnapshot(pid)
	}
	if now == nil {
		w.all, w.cycle = suspicion{}, suspicion{}
		return false
	}
	// A signal handler can wake any thread that is not in a cycle.
	w.isStuck = w.areAllStuck(waits, now) && !now.hasHandlers
	return w.isStuck || w.isCycleStuck(seen.Deadlocks(), now)
}

// areAllStuck needs two snapshots between which no sleeper has run: then at some moment all slept at once.
func (w *Watch) areAllStuck(waits []finding.Wait, now *snapshot) bool {
	spinners := 0
	for _, wait := range waits {
		if spins(wait) && !now.isShared(wait.Addr) {
			spinners++
		}
	}
	awake := slices.DeleteFunc(slices.Collect(maps.Values(now.tasks)), func(t task) bool { return t.futex != 0 })
	isIdle := func(t task) bool { return !t.isRunning }
	if len(awake) != spinners || slices.ContainsFunc(awake, isIdle) || !slices.ContainsFunc(waits, now.shows) ||
		w.all.first != nil && !maps.Equal(w.all.first.tasks, now.tasks) {
		w.all = suspicion{}
		return false
	}
	w.all.renew(waits, now)
	return w.all.lasted >= patience || w.all.lasted > 0 && spinners == 0
}

func (w *Watch) isCycleStuck(cycles []finding.Deadlock, now *snapshot) bool {
	index := slices.IndexFunc(cycles, func(cycle finding.Deadlock) bool {
		return !slices.ContainsFunc(cycle.Waits, func(wait finding.Wait) bool { return !now.shows(wait) })
	})
	if index < 0 {
		w.cycle = suspicion{}
		return false
	}
	w.cycle.renew(cycles[index].Waits, now)
	for id, t := range now.tasks {
		if before, isKnown := w.cycle.first.tasks[id]; isKnown && t.futex == 0 && !t.isRunning && t.sleeps < before.sleeps+2 {
			return w.cycle.lasted >= longPatience
		}
	}
	return w.cycle.lasted >= patience
}

func spins(wait finding.Wait) bool { return wait.Site != nil && wait.Site.Via == "pthread_spin_lock" }

// shows reports whether some thread is doing what the trace says. A joiner sleeps on a word that the
// trace does not name, and a thread that waited on a condition may by now be waiting for its mutex.
func (s *snapshot) shows(wait finding.Wait) bool {
	for _, t := range s.tasks {
		if spins(wait) && t.isRunning && !s.isShared(wait.Addr) ||
			t.futex != 0 && (wait.For == trace.Join || wait.For == trace.CondWake && t.futex == wait.Mutex || t.futex-wait.Addr < objectSize) {
			return true
		}
	}
	return false
}

// findWoken corrects the waits on conditions on which no thread sleeps: those are for the mutex.
func (s *snapshot) findWoken(waits []finding.Wait) {
	isSleptOn := map[uint64]bool{}
	for _, t := range s.tasks {
		isSleptOn[t.futex] = true
	}
	for i, wait := range waits {
		isWoken := wait.For == trace.CondWake && isSleptOn[wait.Mutex]
		for addr := wait.Addr; isWoken && addr < wait.Addr+conditionSize; addr++ {
			isWoken = !isSleptOn[addr]
		}
		if isWoken {
			waits[i].For, waits[i].Addr = trace.Lock, wait.Mutex
		}
	}
}

// Conclude adds to the findings of the process what was learnt from outside.
func (w *Watch) Conclude(found *finding.Process) {
	if !w.isEnded {
		return
	}
	if w.isStuck {
		w.all.first.findWoken(found.Waits)
	}
	if w.isStuck || len(found.Deadlocks) == 0 {
		found.MarkStuck()
		return
	}
	listed := map[trace.ThreadID]bool{}
	for _, cycle := range found.Deadlocks {
		for _, wait := range cycle.Waits {
			listed[wait.Thread.ID] = true
		}
	}
	others := slices.DeleteFunc(slices.Clone(found.Waits), func(wait finding.Wait) bool { return listed[wait.Thread.ID] })
	found.Deadlocks[0].Waits = append(found.Deadlocks[0].Waits, others...)
}
