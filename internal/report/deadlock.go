package report

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// Deadlock stands for every deadlock at the same places, and describes one.
type Deadlock struct {
	ID      string   `json:"id"`
	Aliases []string `json:"aliases"`
	// Threads starts with those of the cycle.
	Threads []Waiter `json:"threads"`
	// Cycle is empty, or has threads that each wait for the next, and the last for the first.
	Cycle     []trace.ThreadID `json:"cycle"`
	Processes int              `json:"processes"`
	Seen
	BuildIDs map[string]string `json:"build_ids"`
	Evidence
}

// PrunedDeadlock is one that a rule or else the baseline covers.
type PrunedDeadlock struct {
	Deadlock
	Rule     *Rule `json:"rule,omitempty"`
	Baseline bool  `json:"baseline,omitempty"`
}

// WaitKind says what a thread waits for.
type WaitKind string

// A thread that has Ended waits for nothing, but holds a lock that another wants.
const (
	ForLock      WaitKind = "lock"
	ForReadLock  WaitKind = "read-lock"
	ForThread    WaitKind = "thread"
	ForSemaphore WaitKind = "semaphore"
	ForFutex     WaitKind = "futex"
	ForCondition WaitKind = "condition"
	ForBarrier   WaitKind = "barrier"
	Ended        WaitKind = "ended"
)

var waitKinds = map[trace.Kind]WaitKind{
	trace.Lock: ForLock, trace.ReadLock: ForReadLock, trace.Join: ForThread, trace.Acquire: ForSemaphore,
	trace.CondWake: ForCondition, trace.BarrierLeave: ForBarrier, trace.End: Ended,
}

// Waiter is one thread of a deadlock.
type Waiter struct {
	Thread     trace.ThreadID `json:"thread"`
	ThreadName string         `json:"thread_name,omitempty"`
	WaitsFor   WaitKind       `json:"waits_for"`
	// Name, Field and Address are those of the object, as in a Lock.
	Name    string          `json:"name,omitempty"`
	Field   string          `json:"field,omitempty"`
	Address uint64          `json:"address,omitempty"`
	Joins   *trace.ThreadID `json:"joins,omitempty"`
	Place
	Locks   []Lock  `json:"locks"`
	Created *Origin `json:"created,omitempty"`
}

func (d Deadlock) ids() []string { return append([]string{d.ID}, d.Aliases...) }

func (n *namer) deadlock(found finding.Deadlock) Deadlock {
	ids := make(map[string]bool)
	for by := range namings {
		ids[n.deadlockID(found, by)] = true
	}
	named := Deadlock{
		ID: n.deadlockID(found, byOwnFiles), Cycle: []trace.ThreadID{}, Processes: 1, Seen: n.seen,
		BuildIDs: map[string]string{}, Evidence: Evidence(found.Evidence),
	}
	named.Aliases = aliasesOf(named.ID, ids)
	for i, wait := range found.Waits {
		if named.Threads = append(named.Threads, n.waiter(wait)); i < found.Cycle {
			named.Cycle = append(named.Cycle, wait.Thread.ID)
		}
	}
	builds := n.builds()
	named.changePlaces(func(place *Place) {
		for _, frame := range place.Stack {
			if id := builds[frame.Module]; id != "" {
				named.BuildIDs[frame.Module] = id
			}
		}
	})
	return named
}

func (n *namer) waiter(wait finding.Wait) Waiter {
	actor := n.actor(wait.Thread, wait.Locks)
	named := Waiter{
		Thread: wait.Thread.ID, ThreadName: actor.ThreadName, WaitsFor: waitKinds[wait.For],
		Place: n.place(wait.Site), Locks: actor.Locks, Created: actor.Created,
	}
	quoteSource(named.own().Stack)
	if wait.For == trace.Join {
		named.Joins, named.Name = new(trace.ThreadID(wait.Addr)), n.threadName(trace.ThreadID(wait.Addr))
	} else if wait.For != trace.End {
		object := n.lock(finding.Lock{Addr: wait.Addr, Taken: wait.Site})
		named.Name, named.Field, named.Address = object.Name, object.Field, object.Address
	}
	if named.Via == string(ForFutex) {
		named.WaitsFor = ForFutex
	}
	return named
}

// changePlaces gives change every place of a deadlock, after copying whatever holds it.
func (d *Deadlock) changePlaces(change func(*Place)) {
	d.Threads = append([]Waiter{}, d.Threads...)
	for i := range d.Threads {
		waiter := &d.Threads[i]
		change(&waiter.Place)
		changeOrigin(&waiter.Created, change)
		changeLocks(&waiter.Locks, change)
	}
}

// deadlockID goes by the set of places in the cycle. Without one, it goes by those of all
// waits but joins, which only follow from the others.
func (n *namer) deadlockID(found finding.Deadlock, by naming) string {
	waits := found.Waits[:found.Cycle]
	if found.Cycle == 0 {
		waits = slices.DeleteFunc(slices.Clone(found.Waits), func(wait finding.Wait) bool { return wait.For == trace.Join || wait.Site == nil })
	}
	if len(waits) == 0 {
		waits = found.Waits
	}
	places := map[string]bool{}
	for i, wait := range waits {
		var taken *trace.Site
		for _, lock := range wait.Locks {
			if found.Cycle > 0 && lock.Addr == waits[(i+len(waits)-1)%len(waits)].Addr {
				taken = lock.Taken
			}
		}
		places[n.waitPosition(wait.Site, taken, by)] = true
	}
	return digest(append(sortedKeys(places), "deadlock")...)
}

// waitPosition follows a stack out of the standard library, and out of any wrapper that
// also took the thread's own lock of the cycle, since all deadlocks would have those in common.
func (n *namer) waitPosition(site, taken *trace.Site, by naming) (text string) {
	const deepest = 16
	site, taken = locatedSite(site), locatedSite(taken)
	for depth := 0; site != nil && depth < deepest; depth++ {
		here := n.position(site, by).portable
		text += here
		if taken != nil && n.position(taken, by).portable == here {
			taken = locatedSite(taken.Caller)
		} else if taken = nil; n.isOwnCode(site, by) {
			break
		}
		site = locatedSite(site.Caller)
	}
	return text
}

// isOwnCode errs towards false, which costs only a finer id.
func (n *namer) isOwnCode(site *trace.Site, by naming) bool {
	binary := n.binaries[site.Module]
	if binary == nil || by == byNoFiles || by == byOwnFiles && binary.symbols().IsSeparate() {
		return false
	}
	return slices.ContainsFunc(n.frames(site), Frame.isOwn)
}

var standardSource = regexp.MustCompile(`^/usr/include/|/include/(.*/)?c\+\+/|^/rustc/|(^|/)library/(std|core|alloc)/src/`)

func (f Frame) isOwn() bool { return f.Line != 0 && !standardSource.MatchString(f.File) }

// own is the place without the frames of the C++ or Rust standard library that it starts with.
func (p Place) own() Place {
	p.Stack = p.Stack[max(slices.IndexFunc(p.Stack, Frame.isOwn), 0):]
	return p
}

// outline is that of a race, for the places of a cycle.
func (d Deadlock) outline() string {
	places := map[string]bool{}
	for _, waiter := range d.Threads[:min(len(d.Cycle), len(d.Threads))] {
		var text strings.Builder
		for _, frame := range waiter.own().Stack {
			fmt.Fprintf(&text, "%q %q %q ", path.Base(frame.File), frame.Function, strings.Join(strings.Fields(frame.Source), ""))
		}
		if stack := waiter.own().Stack; len(stack) == 0 || stack[0].Source == "" {
			return ""
		}
		places[text.String()] = true
	}
	if len(places) == 0 {
		return ""
	}
	return digest(sortedKeys(places)...)
}

// deadlockSet keeps one instance for each id: a confirmed one if there is any, and then one with source lines.
type deadlockSet map[string]PrunedDeadlock

func (s deadlockSet) add(entry PrunedDeadlock) {
	if known, isKnown := s[entry.ID]; isKnown {
		if order := cmp.Compare(known.standing(), entry.standing()); order < 0 {
			return
		} else if order == 0 {
			entry = known.joinedWith(entry)
		}
	}
	s[entry.ID] = entry
}

func (d PrunedDeadlock) standing() int {
	if d.Rule != nil || d.Baseline {
		return 1
	}
	return 0
}

func (d PrunedDeadlock) joinedWith(other PrunedDeadlock) PrunedDeadlock {
	var seen sightings
	seen.add(d.Seen)
	seen.add(other.Seen)
	aliases, processes := slices.Concat([]string{}, d.Aliases, other.Aliases), d.Processes+other.Processes
	if cmp.Or(other.compare(d.Evidence), cmp.Compare(other.fingerprint(), d.fingerprint())) < 0 {
		d = other
	}
	slices.Sort(aliases)
	d.Aliases, d.Processes, d.Seen = append([]string{}, slices.Compact(aliases)...), processes, seen.seen()
	return d
}

// fingerprint is the part that merging does not change. It sorts first with source lines.
func (d PrunedDeadlock) fingerprint() string {
	d.Aliases, d.Processes, d.Seen = nil, 0, Seen{}
	var text strings.Builder
	fmt.Fprint(&text, !slices.ContainsFunc(d.Threads, func(w Waiter) bool { return slices.ContainsFunc(w.Stack, Frame.isOwn) }))
	_ = writeJSON(&text, &d) // nothing in it can fail
	return text.String()
}

func mergeDeadlocks(namers []*namer, rules *Suppressions) deadlockSet {
	all := deadlockSet{}
	for _, n := range namers {
		own := deadlockSet{}
		for _, found := range n.process.Deadlocks {
			named := n.deadlock(found)
			own.add(PrunedDeadlock{Deadlock: named, Rule: rules.matchDeadlock(named)})
		}
		for _, entry := range own {
			entry.Processes = 1
			all.add(entry)
		}
	}
	return all
}

// split applies the baseline.
func (s deadlockSet) split(baseline outlines) (listed []Deadlock, pruned []PrunedDeadlock) {
	listed = []Deadlock{}
	var open []Deadlock
	for _, id := range slices.Sorted(maps.Keys(s)) {
		if s[id].standing() == 0 {
			open = append(open, s[id].Deadlock)
		} else {
			pruned = append(pruned, s[id])
		}
	}
	for i, isKnown := range areKnown(baseline, open) {
		if isKnown {
			pruned = append(pruned, PrunedDeadlock{Deadlock: open[i], Baseline: true})
		} else {
			listed = append(listed, open[i])
		}
	}
	return listed, pruned
}
