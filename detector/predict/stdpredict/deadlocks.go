package stdpredict

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"hardrace/decoder/std"
	"hardrace/internal/finding"
)

const (
	maxCycle     = 16      // threads
	maxInstances = 1 << 12 // combinations tried of one cycle
	// maxCycleWork leaves most of the budget to races.
	maxCycleWork = baseWork / 4
)

// resource is a lock, or the end of a thread, which that thread holds until then.
type resource struct {
	isThread bool
	number   int32
}

// demand is every time that one thread asked for one resource with one lockset.
type demand struct {
	number int
	wants  resource
	times  []moment // each just before the event that asks
}

func (d *demand) first() int32 { return d.times[0].time }

// deadlockFinder looks for cycles of demands, and then for times at which all can be made at once.
type deadlockFinder struct {
	*predictor
	demands []*demand
	byKey   map[demandKey]*demand
	holders map[resource][]*demand
	last    []int32 // each thread's last event
	joined  []bool
	found   map[string]bool
	tries   int // of this cycle
	floor   int // of workLeft
}

type demandKey struct {
	thread, lockset int32
	wants           resource
}

func newDeadlockFinder(p *predictor) *deadlockFinder {
	f := &deadlockFinder{
		predictor: p, byKey: map[demandKey]*demand{}, holders: map[resource][]*demand{}, found: map[string]bool{},
		last: make([]int32, len(p.Names.Threads)), joined: make([]bool, len(p.Names.Threads)), floor: p.workLeft - maxCycleWork,
	}
	for i, e := range p.Events {
		if f.last[e.Thread] = int32(i); e.Op == std.Join {
			f.joined[e.Operand] = true
		}
	}
	return f
}

func (f *deadlockFinder) visit(index int32, before moment) {
	e, held := f.Events[index], f.locksets[index]
	asks := e.Op == std.Acquire || e.Op == std.Request && index == f.last[e.Thread] || e.Op == std.Join && f.last[e.Operand] < index
	if !asks || len(held.acquires) == 0 && !f.joined[e.Thread] {
		return
	}
	key := demandKey{e.Thread, held.key, resource{e.Op == std.Join, e.Operand}}
	d := f.byKey[key]
	if d == nil {
		d = &demand{number: len(f.demands), wants: key.wants}
		f.byKey[key], f.demands = d, append(f.demands, d)
		own := resource{true, e.Thread}
		f.holders[own] = append(f.holders[own], d)
		for _, acquire := range held.acquires {
			lock := resource{false, f.Events[acquire].Operand}
			f.holders[lock] = append(f.holders[lock], d)
		}
	}
	d.times = append(d.times, before)
}

// search tries short cycles first, so that a limit costs only the longer ones.
func (f *deadlockFinder) search() {
	f.dropAcyclic()
	for length := 2; length <= maxCycle; length++ {
		hasLonger := false
		for _, d := range f.demands {
			hasLonger = f.extend([]*demand{d}, length) || hasLonger
		}
		if !hasLonger {
			return
		}
	}
	f.limits[reasonCycles] = true
}

// dropAcyclic forgets the demands that lead to no cycle. That is all of them in a
// program that takes its locks in one order.
func (f *deadlockFinder) dropAcyclic() {
	isCyclic := map[resource]bool{} // true while it is being visited, too
	var visit func(r resource) bool
	visit = func(r resource) bool {
		if _, isSeen := isCyclic[r]; !isSeen {
			isCyclic[r] = true
			f.holders[r] = slices.DeleteFunc(f.holders[r], func(d *demand) bool { return !visit(d.wants) })
			isCyclic[r] = len(f.holders[r]) > 0
		}
		return isCyclic[r]
	}
	f.demands = slices.DeleteFunc(f.demands, func(d *demand) bool { return !visit(d.wants) })
}

// extend follows a chain to cycles of a length, each from its first demand, and
// reports whether some chain grew that long.
func (f *deadlockFinder) extend(chain []*demand, length int) (isLong bool) {
	for _, next := range f.holders[chain[len(chain)-1].wants] {
		if f.workLeft -= len(chain); f.workLeft < f.floor {
			f.limits[reasonCycles] = true
			return false
		}
		switch {
		case len(chain) == length:
			if isLong = true; next == chain[0] {
				f.tryCycle(chain)
			}
		case next.number > chain[0].number && !slices.ContainsFunc(chain, func(d *demand) bool { return f.excludes(d, next) }):
			isLong = f.extend(append(chain, next), length) || isLong
		}
	}
	return isLong
}

// excludes reports whether two demands can never be made at once.
func (f *deadlockFinder) excludes(a, b *demand) bool {
	precedes := func(a, b *demand) bool {
		last := a.times[len(a.times)-1]
		return b.times[0].follows(last.thread, last.time)
	}
	return a.times[0].thread == b.times[0].thread || precedes(a, b) || precedes(b, a) || f.shareLock(a.first(), b.first())
}

// tryCycle passes over other threads that do what has been reported.
func (f *deadlockFinder) tryCycle(cycle []*demand) {
	var places []string
	for _, d := range cycle {
		places = append(places, fmt.Sprint(d.wants, f.Events[d.first()].Location))
	}
	slices.Sort(places)
	if key := strings.Join(places, ";"); !f.found[key] {
		f.tries = 0
		f.found[key] = f.tryTimes(cycle, nil)
	}
}

// tryTimes chooses for each remaining demand a time that is unordered with those chosen.
func (f *deadlockFinder) tryTimes(remaining []*demand, chosen []moment) bool {
	if len(remaining) == 0 {
		f.tries++
		return f.try(chosen)
	}
	times := remaining[0].times
	for _, other := range chosen {
		times = times[sort.Search(len(times), func(i int) bool { return !other.follows(times[i].thread, times[i].time) }):]
		times = times[:sort.Search(len(times), func(i int) bool { return times[i].follows(other.thread, other.time) })]
	}
	for _, time := range times {
		if f.workLeft -= len(chosen) + 1; f.tries >= maxInstances || f.workLeft < f.floor {
			f.limits[reasonRepeats] = true
			return false
		}
		if f.tryTimes(remaining[1:], append(chosen, time)) {
			return true
		}
	}
	return false
}

func (f *deadlockFinder) try(cycle []moment) bool {
	var events []int32
	for _, m := range cycle {
		events = append(events, m.time)
	}
	w, isFound := f.reach(events...)
	if !isFound {
		return false
	}
	deadlock := finding.Deadlock{Cycle: len(cycle), Evidence: finding.Evidence{Unconfirmed: true}}
	var blocked []string
	for _, index := range events {
		e, asking := f.Events[index], f.access(index)
		wait := finding.Wait{Thread: asking.Thread, For: asking.Site.Kind, Addr: finding.LockAddr(e.Operand), Site: asking.Site, Locks: asking.Locks}
		if e.Op == std.Join {
			wait.Addr = uint64(e.Operand)
		}
		deadlock.Waits, blocked = append(deadlock.Waits, wait), append(blocked, f.describe(index))
	}
	w.Description = "deadlock of " + strings.Join(blocked, " and ")
	f.result.Process.Deadlocks, f.result.Deadlocks = append(f.result.Process.Deadlocks, deadlock), append(f.result.Deadlocks, w)
	return true
}
