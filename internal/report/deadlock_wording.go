package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hardrace/internal/trace"
)

// maxThreadsNamed keeps a heading to one line.
const maxThreadsNamed = 8

// describe follows the word "Deadlock".
func (d Deadlock) describe() string {
	switch {
	case len(d.Cycle) == 1:
		return "of " + threadName(d.Cycle[0]) + " with itself"
	case len(d.Cycle) > 1:
		return "in a cycle of " + count(len(d.Cycle), "thread")
	}
	return "in which no thread can go on"
}

func (d Deadlock) who(thread trace.ThreadID) string {
	if i := slices.IndexFunc(d.Threads, func(w Waiter) bool { return w.Thread == thread }); i >= 0 && d.Threads[i].ThreadName != "" {
		return d.Threads[i].ThreadName
	}
	return threadName(thread)
}

func (d Deadlock) remarks(r *Report) []string {
	var remarks []string
	if len(d.Cycle) > 1 {
		var names []string
		for _, thread := range d.Cycle {
			names = append(names, d.who(thread))
		}
		remarks = append(remarks, "cycle: "+strings.Join(append(names, names[0]), " -> "))
	}
	return append(remarks, Race{Processes: d.Processes, Seen: d.Seen, Evidence: d.Evidence}.remarks(r)...)
}

func (w Waiter) action() string {
	object := func(noun string) string {
		return cmp.Or(w.Field, w.Name, fmt.Sprintf("%s %#x", noun, w.Address))
	}
	switch {
	case w.WaitsFor == Ended:
		return "has ended"
	case w.Joins != nil:
		return "waits for " + cmp.Or(w.Name, threadName(*w.Joins)) + " to end"
	case w.WaitsFor == ForLock:
		return "waits for " + object("lock")
	case w.WaitsFor == ForReadLock:
		return "waits for " + object("lock") + " (shared)"
	}
	return fmt.Sprintf("waits on %s %s", w.WaitsFor, cmp.Or(w.Field, w.Name, fmt.Sprintf("%#x", w.Address)))
}

// sentences has one for each thread.
func (d Deadlock) sentences() []string {
	holders := map[uint64][]trace.ThreadID{}
	for _, waiter := range d.Threads {
		for _, lock := range waiter.Locks {
			holders[lock.Address] = append(holders[lock.Address], waiter.Thread)
		}
	}
	var sentences []string
	for _, w := range d.Threads {
		text := cmp.Or(w.ThreadName, threadName(w.Thread)) + " " + w.action()
		if held := holders[w.Address]; len(held) > 0 && (w.WaitsFor == ForLock || w.WaitsFor == ForReadLock) {
			var names []string
			for _, holder := range held[:min(len(held), maxThreadsNamed)] {
				names = append(names, d.who(holder))
			}
			if len(held) > maxThreadsNamed {
				names = append(names, fmt.Sprint(len(held)-maxThreadsNamed, " more"))
			}
			text += " (held by " + strings.Join(names, ", ") + ")"
		}
		if w.WaitsFor != ForFutex {
			text += w.inFunction()
		}
		if len(w.Stack) > 0 {
			text += " at " + w.own().brief()
		}
		sentences = append(sentences, text+", holding "+describeLocks(w.Locks))
	}
	return sentences
}

// background is where the thread was created and took its locks.
func (w Waiter) background() []note {
	actor := Access{Thread: w.Thread, ThreadName: w.ThreadName, Locks: w.Locks, Created: w.Created}
	return slices.Concat(actor.creation(), actor.lockings())
}

func (d PrunedDeadlock) asPruned() Pruned {
	return Pruned{Reason: Suppressed, Rule: d.Rule, Baseline: d.Baseline}
}

func (r *Report) shownPrunedDeadlocks() []PrunedDeadlock {
	if !r.showPruned {
		return nil
	}
	return r.PrunedDeadlocks
}
