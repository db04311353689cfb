package stdpredict

import (
	"slices"
	"sort"
	"strings"

	"hardrace/decoder/std"
	"hardrace/internal/finding"
)

const (
	maxCycle     = 16      // threads
	maxInstances = 1 << 12 // combinations tried of one cycle
	// These leave most of the budget to races. A step along a chain costs as much as visiting so many events.
	cycleShare, stepWork = 4, 8
)

// resource is a lock, or the end of a thread, which that thread holds until then.
type resource struct {
	isThread bool
	number   int32
}

// demand is every time that one thread asked for one resource with one lockset.
type demand struct {
	*lockset
	number int
	wants  resource
	times  []moment // each just before the event that asks
}

// deadlockFinder looks for cycles of demands, and then for times at which all can be made at once.
type deadlockFinder struct {
	*predictor
	demands  []*demand
	byKey    map[demandKey]*demand
	holders  map[resource][]*holding
	holdings map[holdingKey]*holding
	last     []int32 // each thread's last event
	joined   []bool
	found    map[[maxCycle]int32]bool
	tries    int // of this cycle
	floor    int // of workLeft
}

// holding is the demands of those who hold a resource with one lockset.
type holding struct{ demands []*demand }

type holdingKey struct {
	resource
	lockset *lockset
}

type demandKey struct {
	thread  int32
	lockset *lockset
	wants   resource
}

func newDeadlockFinder(p *predictor) *deadlockFinder {
	f := &deadlockFinder{
		predictor: p, byKey: map[demandKey]*demand{}, holders: map[resource][]*holding{}, holdings: map[holdingKey]*holding{},
		found: map[[maxCycle]int32]bool{},
		last:  make([]int32, len(p.Names.Threads)), joined: make([]bool, len(p.Names.Threads)), floor: p.workLeft - p.workLeft/cycleShare,
	}
	for i, e := range p.Events {
		if f.last[e.Thread] = int32(i); e.Op == std.Join {
			f.joined[e.Operand] = true
		}
	}
	return f
}

func (f *deadlockFinder) visit(index int32, before moment) {
	e, held := f.Events[index], f.held[index]
	asks := e.Op == std.Acquire || e.Op == std.Request && index == f.last[e.Thread] || e.Op == std.Join && f.last[e.Operand] < index
	if !asks || len(held.acquires) == 0 && !f.joined[e.Thread] {
		return
	}
	key := demandKey{e.Thread, held.lockset, resource{e.Op == std.Join, e.Operand}}
	d := f.byKey[key]
	if d == nil {
		d = &demand{lockset: held.lockset, number: len(f.demands), wants: key.wants}
		f.byKey[key], f.demands = d, append(f.demands, d)
		f.hold(resource{true, e.Thread}, d)
		for _, lock := range held.locks {
			f.hold(resource{false, lock}, d)
		}
	}
	d.times = append(d.times, before)
}

func (f *deadlockFinder) hold(r resource, d *demand) {
	key := holdingKey{r, d.lockset}
	if f.holdings[key] == nil {
		f.holdings[key] = new(holding)
		f.holders[r] = append(f.holders[r], f.holdings[key])
	}
	f.holdings[key].demands = append(f.holdings[key].demands, d)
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
			f.holders[r] = slices.DeleteFunc(f.holders[r], func(h *holding) bool {
				h.demands = slices.DeleteFunc(h.demands, func(d *demand) bool { return !visit(d.wants) })
				return len(h.demands) == 0
			})
			isCyclic[r] = len(f.holders[r]) > 0
		}
		return isCyclic[r]
	}
	f.demands = slices.DeleteFunc(f.demands, func(d *demand) bool { return !visit(d.wants) })
}

// extend follows a chain to cycles of a length, each from its first demand, and
// reports whether some chain grew that long.
func (f *deadlockFinder) extend(chain []*demand, length int) (isLong bool) {
	wanted := chain[len(chain)-1].wants
	if len(chain) == length {
		if chain[0].holds(wanted) {
			f.tryCycle(chain)
		}
		return true
	}
	for _, h := range f.holders[wanted] {
		if !f.step(len(chain)) {
			return false
		}
		if slices.ContainsFunc(chain, func(d *demand) bool { return d.meets(h.demands[0].lockset) }) {
			continue
		}
		for _, next := range h.demands {
			if f.step(len(chain)) && next.number > chain[0].number && !slices.ContainsFunc(chain, next.isOrderedWith) {
				isLong = f.extend(append(chain, next), length) || isLong
			}
		}
	}
	return isLong
}

// step reports whether the share of the budget allows so many.
func (f *deadlockFinder) step(count int) bool {
	if f.workLeft < f.floor {
		f.limits[reasonCycles] = true
		return false
	}
	f.workLeft -= count * stepWork
	return true
}

func (d *demand) holds(r resource) bool {
	if r.isThread {
		return d.times[0].thread == r.number
	}
	return slices.Contains(d.locks, r.number)
}

// isOrderedWith reports whether two demands can never be made at once.
func (d *demand) isOrderedWith(other *demand) bool {
	precedes := func(a, b *demand) bool {
		last := a.times[len(a.times)-1]
		return b.times[0].follows(last.thread, last.time)
	}
	return d.times[0].thread == other.times[0].thread || precedes(d, other) || precedes(other, d)
}

// tryCycle passes over the sets of locations that have been found, as a report would merge them.
func (f *deadlockFinder) tryCycle(cycle []*demand) {
	var locations [maxCycle]int32 // each 1 more, and padded with zeros
	for i, d := range cycle {
		locations[i] = f.Events[d.times[0].time].Location + 1
	}
	slices.Sort(locations[:len(cycle)])
	_ = slices.Compact(locations[:len(cycle)])
	if !f.found[locations] {
		f.tries = 0
		if f.tryTimes(cycle, nil) {
			f.found[locations] = true
		}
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
		if f.tries >= maxInstances {
			f.limits[reasonRepeats] = true
			return false
		}
		if !f.step(len(chosen) + 1) {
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
